"""Calls to the API server, with every failure turned into one of the contract's errors."""

import asyncio
import contextlib
import random
import re
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from aiohttp import ClientResponse
from multidict import CIMultiDict

from backends.client import Answer, NoAnswer, keep_probing, retry_after
from backends.contract import BackendError, Host, Json, Refused, Unclear, Unreachable
from backends.kubernetes.api_versions import API_VERSIONS
from backends.kubernetes.objects import Ref, dig, one_line
from backends.kubernetes.session import Session, log_in
from backends.kubernetes.settings import ClusterSettings
from backends.redaction import shortened

MANAGER = "handrail"
SILENCE_SECONDS = 15
PAGE = 250
CALLS_AT_ONCE = 16
RELOGIN_SECONDS = 30
PATIENCE_SECONDS = (
    10  # A call waits this long for a server that asks it to, since a person may be waiting too.
)
LONGEST_WAIT = 300
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class NotFound(Refused):
    pass


class Forbidden(Refused):
    """By RBAC, not by an admission rule."""


class Conflict(Unreachable):
    """The object moved since it was read, or exists already."""


class Expired(Unreachable):
    """A watch or a paged list must start again."""


class Throttled(Unreachable):
    """The API server is shedding load. `seconds` is how long it asked us to stay away, if it said."""

    def __init__(self, seconds: float | None) -> None:
        when = f"in {max(seconds, 1):.0f} s" if seconds else "shortly"
        super().__init__(f"The Kubernetes API is overloaded, and turned the request away. Try again {when}.")
        self.seconds = seconds


class _Unauthorized(Refused):
    pass


class Api:
    def __init__(self, settings: ClusterSettings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._session: Session | None = None
        self._since = self._not_before = 0.0
        self._opening = asyncio.Lock()
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._retired: dict[asyncio.Task[None], Session] = {}

    async def get(self, ref: Ref, *, accept: str = "application/json") -> Json:
        return _body(await self._call("GET", ref, headers={"Accept": accept}))

    async def find(self, ref: Ref) -> Json | None:
        try:
            return await self.get(ref)
        except NotFound:
            return None

    async def items(self, ref: Ref, *, labels: str = "", fields: str = "") -> list[Json]:
        return (await self.listing(ref, labels=labels, fields=fields))[0]

    async def listing(
        self,
        ref: Ref,
        *,
        labels: str = "",
        fields: str = "",
        trim: Callable[[Json], Json | None] | None = None,
        cached: bool = False,
        metadata_only: bool = False,
    ) -> tuple[list[Json], str]:
        """Every page's items, and the version to watch from. `trim` bounds the memory that it takes.

        `cached` accepts the API server's cache, which may lag but spares etcd a scan of the namespace.
        """
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(PAGE)}
        if cached:
            params |= {"resourceVersion": "0", "limit": ""}
        items: list[Json] = []
        headers = {"Accept": METADATA_ONLY.replace("Metadata;", "MetadataList;")} if metadata_only else {}
        while True:
            asked = {key: value for key, value in params.items() if value}
            page = _body(await self._call("GET", ref, params=asked, headers=headers))
            found = page.get("items") or []
            items += filter(None, map(trim, found)) if trim else found
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return items, page["metadata"]["resourceVersion"]

    async def write(
        self, method: str, ref: Ref, body: Any, content_type: str = "application/json", part: str = ""
    ) -> Json:
        params = {} if method == "DELETE" else {"fieldManager": MANAGER}
        headers = {
            "Content-Type": MERGE_PATCH if method == "PATCH" and isinstance(body, dict) else content_type
        }
        response = await self._call(
            method, ref, writes=True, part=part, params=params, json=body, headers=headers
        )
        try:
            return _body(response)
        except Unreachable as error:
            raise Unclear(f"The answer to a change of {ref} could not be read.") from error

    async def write_status(self, ref: Ref, body: Json) -> Json:
        try:
            return await self.write("PATCH", ref, body, part="/status")
        except NotFound:  # a definition without that subresource keeps the status in the object itself
            return await self.write("PATCH", ref, body)

    async def dry_run(self, method: str, ref: Ref, body: Json) -> tuple[Json, list[str]]:
        """What the write would store, and the warnings that admission gave."""
        headers = {"Content-Type": MERGE_PATCH if method == "PATCH" else "application/json"}
        params = {"dryRun": "All", "fieldManager": MANAGER}
        response = await self._call(method, ref, params=params, json=body, headers=headers)
        warnings = [text.partition('"')[2][:-1] for text in response.headers.getall("Warning", ())]
        return _body(response), ["Kubernetes warns: " + text.replace('\\"', '"') for text in warnings if text]

    async def evict(self, pod: Ref, uid: str, *, dry_run: bool = False) -> None:
        body: Json = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        body["deleteOptions"] = {"preconditions": {"uid": uid}}
        params = {"dryRun": "All"} if dry_run else {}
        await self._call("POST", pod, writes=not dry_run, part="/eviction", params=params, json=body)

    async def takes_patches(self, ref: Ref) -> bool:
        """Whether RBAC and admission let us patch it at all."""
        try:
            await self.dry_run("PATCH", ref, {})
        except Refused:
            return False
        return True

    async def may(self, attributes: Json) -> bool:
        ref = Ref("SelfSubjectAccessReview", "")
        review = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind}
        response = await self._call("POST", ref, json=review | {"spec": {"resourceAttributes": attributes}})
        return bool(_body(response)["status"]["allowed"])

    @contextlib.asynccontextmanager
    async def stream(
        self, ref: Ref, params: Mapping[str, str], *, part: str = "", silence: float = 15, accept: str = "*/*"
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """`silence` applies to the body. The headers are never waited for longer than those of a call."""
        options: Json = {"params": params, "headers": {"Accept": accept}}
        for last_try in (False, True):
            await self._stay_away(_now() + PATIENCE_SECONDS)
            session = await self.session()
            async with contextlib.AsyncExitStack() as stack:
                sending = self._send(session, "GET", ref, part, silence=silence, **options)
                try:
                    async with asyncio.timeout(SILENCE_SECONDS):
                        response = await stack.enter_async_context(sending)
                        answer = await Answer.of(response) if response.status >= 300 else None
                except TimeoutError as error:
                    raise self._unanswered(session, lost := NoAnswer(error)) from lost
                if answer is None:
                    keep_probing(response)
                    yield response.content.iter_any()
                    return
            if answer.status_code != 401 or last_try:
                raise self._noted(_failure(answer, "GET", ref, writes=False))
            self._retire(session)

    async def server(self) -> str:
        return (await self.session()).server

    async def close(self) -> None:
        if self._session:
            self._retire(self._session)
        retired, self._retired = self._retired, {}
        for task in retired:
            task.cancel()
        await asyncio.gather(*retired, return_exceptions=True)
        for session in retired.values():
            await session.client.close()

    async def _call(self, method: str, ref: Ref, *, writes: bool = False, **options: Any) -> Answer:
        deadline = _now() + PATIENCE_SECONDS
        while True:
            await self._stay_away(deadline)
            try:
                return await self._logged_in(method, ref, writes, options)
            except Throttled as error:  # The server turned it away unread, so a write can be repeated too.
                if error.seconds is None:
                    raise

    async def _stay_away(self, deadline: float) -> None:
        """One Retry-After holds back every request, since the server counts them all as one client's."""
        while (left := self._not_before - _now()) > 0:
            if self._not_before > deadline:
                raise Throttled(left)
            await asyncio.sleep(left * random.uniform(1, 1.2))

    def _noted(self, error: BackendError) -> BackendError:
        if isinstance(error, Throttled) and error.seconds is not None:
            self._not_before = max(self._not_before, _now() + min(max(error.seconds, 1), LONGEST_WAIT))
        return error

    async def _logged_in(self, method: str, ref: Ref, writes: bool, options: Json) -> Answer:
        session = await self.session()
        try:
            return await self._once(session, method, ref, writes, options)
        except _Unauthorized:  # exec credentials and projected tokens expire
            self._retire(session)
        except Unreachable as error:
            if not isinstance(cause := error.__cause__, NoAnswer) or cause.timed_out or not cause.sent:
                raise
        # What is left is how a connection looks that died while it was idle.
        return await self._once(await self.session(), method, ref, writes, options)

    async def _once(self, session: Session, method: str, ref: Ref, writes: bool, options: Json) -> Answer:
        async with contextlib.AsyncExitStack() as stack:
            try:  # a cluster that hangs must not keep a long queue waiting in turn
                async with asyncio.timeout(SILENCE_SECONDS):
                    await stack.enter_async_context(self._turns)
            except TimeoutError:
                raise Unreachable("The Kubernetes API is too slow to keep up. Try again shortly.") from None
            async with self._send(
                session, method, ref, writes=writes, silence=SILENCE_SECONDS, **options
            ) as response:
                answer = await Answer.of(response)
        if not answer.is_success:
            raise self._noted(_failure(answer, method, ref, writes))
        return answer

    @contextlib.asynccontextmanager
    async def _send(
        self,
        session: Session,
        method: str,
        ref: Ref,
        part: str = "",
        *,
        silence: float,
        writes: bool = False,
        **options: Any,
    ) -> AsyncIterator[ClientResponse]:
        version = API_VERSIONS[ref.kind]
        path = f"/{'apis' if '/' in version else 'api'}/{version}/{ref.path}{part}"
        headers = CIMultiDict([*session.headers, *options.pop("headers", {}).items()])
        try:
            async with session.client.stream(
                method, path, silence, headers, server_hostname=session.server_name, **options
            ) as response:
                yield response
        except NoAnswer as error:
            unanswered = self._unanswered(session, error)
            if writes and error.sent:
                raise Unclear(f"A change of {ref} was sent, but its answer was lost ({error}).") from error
            raise unanswered from error

    def _unanswered(self, session: Session, error: NoAnswer) -> Unreachable:
        if (error.timed_out or not error.sent) and _now() - self._since > RELOGIN_SECONDS:
            # Its idle connections may all be dead, or the kubeconfig may have a new address by now.
            self._retire(session)
        return Unreachable(
            f"The Kubernetes API at {session.server} could not be reached ({error}). "
            "Check the cluster and the network, then try again."
        )

    async def session(self) -> Session:
        old = self._session
        # A plugin that gives credentials which have expired already is not run again for every call.
        if old and old.expires and old.expires <= self._host.clock.now() and _now() - self._since > 1:
            self._retire(old)
        if self._session is None:
            async with self._opening:
                if self._session is None:
                    self._session = await log_in(self._settings, self._host)
                    self._since = _now()
        return self._session

    def _retire(self, session: Session) -> None:
        async def close_later() -> None:
            await asyncio.sleep(60)
            while session.client.in_flight:  # noqa: ASYNC110 (A watch runs to its end on the old login.)
                await asyncio.sleep(60)
            await session.client.close()
            self._retired.pop(task, None)

        if self._session is session:
            self._session = None
            task = asyncio.create_task(close_later())
            self._retired[task] = session


def _now() -> float:
    return asyncio.get_running_loop().time()


def missing(ref: Ref) -> NotFound:
    return NotFound(
        f"There is no {ref} in namespace {ref.namespace}. Check `namespace` and `workload` in the config."
    )


def _body(response: Answer) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(body := response.json(), dict) and "metadata" in body:
            return body
    raise Unreachable("The server did not answer as Kubernetes does. Check its address.")


def _failure(response: Answer, method: str, ref: Ref, writes: bool) -> BackendError:
    status = response.status_code
    try:
        said = str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        said = response.reason
    said = shortened(said, 600).rstrip(".")
    if status == 401:
        return _Unauthorized("Kubernetes rejected Handrail's credentials. Renew its kubeconfig or token.")
    if status == 403 and " cannot impersonate " in said:
        return Refused(
            f"Kubernetes refused the `as` in Handrail's kubeconfig: {said}. Grant it, or remove it."
        )
    if status == 403 and " cannot " in said and " resource " in said:
        return Forbidden(f"Handrail lacks a permission: {said}. Run `handrail doctor` for the rule to add.")
    if status == 404:
        return missing(ref)
    if status == 409:
        return Conflict(f"{ref} kept changing while Handrail tried to write it. Try again.")
    if status == 410 or "too large resource version" in said.lower():
        return Expired(f"The list of {ref} expired while it was read. Try again.")
    if ref.kind == "Pod" and re.search("disruption ?budget", said, re.IGNORECASE):
        causes = dig(response.json(), "details", "causes") or [{"message": said}]
        return Refused(
            f"A disruption budget forbids evicting pod {ref.name} now: {one_line(causes[0].get('message'))}. "
            "Scale up or loosen the budget, then ask again."
        )
    if status >= 500 and writes and "failed calling webhook" not in said:
        return Unclear(
            f"Kubernetes answered a change of {ref} with {status} ({said}), so it may have landed."
        )
    wait = retry_after(response.headers)
    if status == 429 or (status >= 500 and wait is not None):
        return Throttled(wait)
    if status >= 500:
        return Unreachable(f"The Kubernetes API answered {status} ({said}). Try again shortly.")
    if method == "GET":
        return Refused(f"Kubernetes would not show {ref}: {said}.")
    return Refused(f"Kubernetes refused the change: {said}. Fix that cause, then ask again.")
