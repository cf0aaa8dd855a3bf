"""A real bare repository behind Git's own HTTP server, with a stand-in for GitHub's pull requests.

async with Remote(tmp_path, {"kustomization.yaml": "..."}) as remote:
    placement = {"git": {**remote.source, "path": "kustomization.yaml"}}   # with remote.environ
"""

import asyncio
import base64
import os
from collections import deque
from pathlib import Path

from aiohttp import web

TOKEN = "stand-in-" + "git-token"
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Dana" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "dana@example.com" for role in ("AUTHOR", "COMMITTER")},
}


async def run(*command, stdin=b"", cwd=None, env=None):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=ENVIRONMENT | (env or {})
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert not process.returncode, f"{command}: {err.decode()}"
    return out


class Remote:
    refuses_pulls = False

    def __init__(self, folder, files, owner="acme"):
        self.root, self._files, self._path = folder, files, f"{owner}/ops.git"
        self.bare, self._work = folder / self._path, folder / "work"
        self.pulls, self.protected, self.rules = [], False, []
        self.moved_to = None  # where the old name, former/old, redirects
        self.mishaps = deque()  # for the next pushes: "lose" (lands, no answer) or "drop" (neither)

    async def __aenter__(self):
        await run("git", "init", "--quiet", "--bare", "--initial-branch=main", self.bare)
        await run("git", "clone", "--quiet", self.bare, self._work)
        await self._commit(self._files)
        app = web.Application(client_max_size=10_000_000)
        api = f"/api/repos/{self._path.removesuffix('.git')}"
        app.add_routes(
            [
                web.get(api + "/branches/main", self._branch),
                web.get(api, self._repository),
                web.get(api + "/rules/branches/main", self._rules),
                web.route("*", "/api/repos/former/old{rest:.*}", self._redirect),
                web.route("*", "/former/old.git/{rest:.*}", self._redirect),
                web.get(api + "/pulls", self._list),
                web.post(api + "/pulls", self._open),
                web.get(api + "/pulls/{number}", self._get),
                web.patch(api + "/pulls/{number}", self._update),
                web.route("*", f"/{self._path}/{{rest:.*}}", self._smart_http),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        base = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.moved_to = base
        self.source = {"url": f"{base}/{self._path}", "github_api": f"{base}/api", "token_env": "GIT_TOKEN"}
        self.environ = {"GIT_TOKEN": TOKEN}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def git(self, *arguments):
        return (await run("git", "--git-dir", self.bare, *arguments)).decode()

    async def read(self, path):
        return await self.git("show", f"main:{path}")

    async def subjects(self):
        return (await self.git("log", "--format=%s", "main")).splitlines()

    async def commit(self, files):
        """As a colleague."""
        await run("git", "pull", "--quiet", "--ff-only", "origin", "main", cwd=self._work)
        await self._commit(files)

    async def _commit(self, files):
        for name, text in files.items():
            (self._work / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, Path):
                (self._work / name).symlink_to(text)
            else:
                (self._work / name).write_bytes(text.encode())
        await run("git", "add", "--all", cwd=self._work)
        await run("git", "commit", "--quiet", "--message", "By a colleague", cwd=self._work)
        await run("git", "push", "--quiet", "origin", "HEAD:main", cwd=self._work)

    def protect(self):
        self.protected = True
        self.reject("GH006: Protected branch update failed")

    def reject(self, words):
        hook = self.bare / "hooks/update"
        hook.parent.mkdir(exist_ok=True)
        refuse = f"echo '{words}' >&2; exit 1"
        hook.write_text(
            f'#!/bin/sh\nif [ "$1" = refs/heads/main ] && [ -n "$REMOTE_USER" ]; then {refuse}; fi\n'
        )
        hook.chmod(0o755)

    async def merge(self, number):
        """Squashed, so the merged commit is not the one that was pushed."""
        pull = self.pulls[number - 1]
        tree = pull["head"]["ref"] + "^{tree}"
        commit = (await self.git("commit-tree", tree, "-p", "main", "-m", pull["title"])).strip()
        await self.git("update-ref", "refs/heads/main", commit)
        pull.update(state="closed", merged_at="2026-01-01T00:00:00Z", merge_commit_sha=commit)

    async def _smart_http(self, request):
        login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        body, push = await request.read(), request.path.endswith("git-receive-pack")
        mishap = self.mishaps.popleft() if push and self.mishaps else None
        if mishap == "drop":
            return web.Response(status=502)
        cgi = {
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "handrail",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        head, _, body = (await run("git", "http-backend", stdin=body, env=cgi)).partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=502) if mishap else web.Response(body=body, headers=headers)

    def _authorise(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized(text='{"message": "Bad credentials"}')

    async def _branch(self, request):
        self._authorise(request)
        protected, protection = self.protected or bool(self.rules), {"enabled": self.protected}
        return web.json_response({"name": "main", "protected": protected, "protection": protection})

    async def _rules(self, request):
        self._authorise(request)
        return web.json_response([{"type": rule, "ruleset_id": 1} for rule in self.rules])

    async def _repository(self, request):
        return web.json_response({"full_name": "acme/ops", "owner": {"login": "acme"}})

    async def _redirect(self, request):
        there = self.moved_to + request.path_qs.replace("former/old", "acme/ops")
        status = 301 if request.method == "GET" else 307
        return web.json_response({"message": "Moved Permanently"}, status=status, headers={"Location": there})

    async def _list(self, request):
        self._authorise(request)
        return web.json_response(
            [p for p in self.pulls if request.query["head"] == f"acme:{p['head']['ref']}"]
        )

    async def _get(self, request):
        self._authorise(request)
        return web.json_response(self.pulls[int(request.match_info["number"]) - 1])

    async def _update(self, request):
        self._authorise(request)
        pull = self.pulls[int(request.match_info["number"]) - 1]
        pull.update(await request.json())
        return web.json_response(pull)

    async def _open(self, request):
        self._authorise(request)
        asked, number = await request.json(), len(self.pulls) + 1
        exists = await self.git("branch", "--list", asked["head"])
        if self.refuses_pulls:
            return web.json_response({"message": "Resource not accessible by integration"}, status=403)
        if not exists or any(pull["head"]["ref"] == asked["head"] for pull in self.pulls):
            return web.json_response({"message": "Validation Failed"}, status=422)
        self.pulls.append(
            {
                **asked,
                "head": {"ref": asked["head"]},
                "base": {"ref": asked["base"]},
                "number": number,
                "html_url": f"https://github.example/acme/ops/pull/{number}",
                "state": "open",
                "merged_at": None,
                "merge_commit_sha": "f" * 40,
            }
        )
        return web.json_response(self.pulls[-1], status=201)
