"""The little of GitHub's REST API that a pull request takes."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.client import retry_after
from backends.contract import Host, Json, Refused, Unclear, Unreachable
from backends.git.repository import token_of
from backends.git.settings import GitSource
from backends.proxies import Oversized, Routing
from backends.redaction import shortened

MOST_REDIRECTS = 3
# A secondary limit may come as a 403 with only its message to tell it by. GitHub asks for a minute's rest.
_LIMITED = re.compile(r"rate limit|abuse detection|temporarily blocked|submitted too quickly", re.IGNORECASE)
LEAST_REST, MOST_REST = 60, 3600
# A ruleset's other rules, such as those against deletion and force pushes, let our commit through.
_STOP_A_PUSH = {
    "pull_request", "required_status_checks", "merge_queue", "update", "required_deployments",
    "required_signatures", "workflows", "code_scanning",
}  # fmt: skip


@dataclass(frozen=True)
class PullRequest:
    number: int
    link: str
    open: bool
    merged_as: str | None


class GitHub:
    def __init__(self, source: GitSource, host: Host) -> None:
        self._source = source
        self._host = host
        self._http: httpx.AsyncClient | None = None
        self._has_moved = False
        self._rest_until: datetime | None = None

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def refuses_pushes(self, branch: str) -> bool:
        found = await self._call("GET", f"branches/{quote(branch)}")
        if not (isinstance(found, dict) and found.get("protected")):
            return False
        # `protected` is true under any ruleset too. The older kind of protection is for admins to read.
        if (found.get("protection") or {}).get("enabled"):
            return True
        try:
            rules = await self._call("GET", f"rules/branches/{quote(branch)}", params={"per_page": 100})
        except Refused:  # a server without rulesets
            return True
        return not rules or any(rule.get("type") in _STOP_A_PUSH for rule in rules)

    async def find(self, branch: str) -> PullRequest | None:
        pull = await self._find(self._source.slug.partition("/")[0], branch)
        if pull is None and self._has_moved:  # perhaps to another owner
            return await self._find((await self._call("GET", ""))["owner"]["login"], branch)
        return pull

    async def _find(self, owner: str, branch: str) -> PullRequest | None:
        found = await self._call("GET", "pulls", params={"head": f"{owner}:{branch}", "state": "all"})
        return _pull_request(found[0]) if isinstance(found, list) and found else None

    async def get(self, number: int) -> PullRequest:
        return _pull_request(await self._call("GET", f"pulls/{number}"))

    async def close_unmerged(self, number: int, why: str) -> PullRequest:
        """The reason goes in the body, which needs no more rights, and is fenced to mention nobody."""
        body = (await self._call("GET", f"pulls/{number}")).get("body") or ""
        reason = why.replace("`", "'")
        closing = {"state": "closed", "body": f"{body}\n\nClosed by Handrail:\n```\n{reason}\n```"}
        return _pull_request(await self._call("PATCH", f"pulls/{number}", json=closing))

    async def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        try:
            made = await self._call(
                "POST", "pulls", json={"head": branch, "base": base, "title": title, "body": body}
            )
        except Refused:
            if existing := await self.find(branch):  # GitHub allows a branch only one
                return existing
            raise
        return _pull_request(made)

    async def _call(self, method: str, path: str, **content: Any) -> Any:
        source = self._source
        self._check_rest()
        headers = {
            "Authorization": f"Bearer {token_of(source, self._host)}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        self._http = self._http or httpx.AsyncClient(
            transport=Routing(), event_hooks=CLIENT_HOOKS, timeout=15
        )
        lost = Unreachable if method == "GET" else Unclear
        try:
            url = httpx.URL(f"{source.api}/repos/{source.slug}/{path}".rstrip("/"))
            response = await self._http.request(method, url, headers=headers, **content)
            for _ in range(MOST_REDIRECTS):  # by hand, as httpx would turn a POST into a GET
                onward = response.next_request
                if not onward or (onward.url.scheme, onward.url.netloc) != (url.scheme, url.netloc):
                    break
                self._has_moved = True
                response = await self._http.request(method, onward.url, headers=headers, **content)
            if response.is_redirect:
                raise Refused(
                    f"GitHub says that {source.slug} has moved to another server. Correct `git.url`."
                )
            if (seconds := self._rest_asked_for(response)) is not None:
                self._rest_until = self._host.clock.now() + timedelta(seconds=min(max(seconds, 1), MOST_REST))
                self._check_rest()
            if response.is_server_error:
                raise lost(f"GitHub is having trouble ({response.status_code}). Try again shortly.")
            answer = {} if response.status_code == 404 else response.json()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL):
            raise Unreachable(f"GitHub cannot be reached at {source.api}. Try again shortly.") from None
        except Oversized as error:
            raise lost(f"GitHub could not be read: {error}. Check the server at {source.api}.") from None
        except (httpx.HTTPError, ValueError) as error:
            raise lost(f"GitHub's answer was lost ({type(error).__name__}). Try again shortly.") from None
        if response.is_success:
            return answer
        said = shortened(str(answer.get("message", "")), 200) if isinstance(answer, dict) else ""
        raise Refused(
            f"GitHub refused the request ({response.status_code} {said}). Check that the token in "
            f"{source.token_env} may write contents and pull requests in {source.slug}."
        )

    def _rest_asked_for(self, response: httpx.Response) -> float | None:
        if response.status_code not in (403, 422, 429):
            return None
        headers = response.headers
        if (seconds := retry_after(headers)) is not None:
            return seconds
        if response.status_code != 422 and headers.get("X-RateLimit-Remaining") == "0":
            reset = headers.get("X-RateLimit-Reset", "")
            return float(reset) - self._host.clock.now().timestamp() if reset.isdecimal() else LEAST_REST
        return LEAST_REST if response.status_code == 429 or _LIMITED.search(response.text) else None

    def _check_rest(self) -> None:
        """GitHub may ban a client that goes on asking while it is limited."""
        if self._rest_until and (left := (self._rest_until - self._host.clock.now()).total_seconds()) > 0:
            raise Unreachable(f"GitHub's rate limit is used up. Try again in {max(left, 1):.0f} s.")


def _pull_request(found: Json) -> PullRequest:
    try:
        # An open one has a `merge_commit_sha` too: that of a trial merge.
        merged = (found.get("merge_commit_sha") or "a merge") if found.get("merged_at") else None
        return PullRequest(found["number"], found["html_url"], found["state"] == "open", merged)
    except (LookupError, AttributeError):
        raise Unreachable("GitHub's answer was not a pull request. Check `git.github_api`.") from None
