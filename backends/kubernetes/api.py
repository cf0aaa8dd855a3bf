"""Calls to the API server, with every failure turned into one of the contract's errors."""

import asyncio
import contextlib
import importlib
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, Any

from aiohttp import ClientResponse

from backends.client import Answer, NoAnswer
from backends.contract import BackendError, Host, Json, Refused, Unclear, Unreachable
from backends.kubernetes.api_versions import API_VERSIONS
from backends.kubernetes.objects import Ref, dig, one_line
from backends.kubernetes.settings import ClusterSettings

if TYPE_CHECKING:
    from backends.kubernetes.session import Session

MANAGER = "handrail"
SILENCE_SECONDS = 15
PAGE = 250
CALLS_AT_ONCE = 16
RELOGIN_SECONDS = 30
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


class _Unauthorized(Refused):
    pass


class Api:
    def __init__(self, settings: ClusterSettings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._session: Session | None = None
        self._since = 0.0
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
        for last_try in (False, True):
            session = await self.session()
            options: Json = {"params": params, "headers": {"Accept": accept}}
            async with self._send(session, "GET", ref, part, silence=silence, **options) as response:
                if response.status < 300:
                    yield response.content.iter_any()
                    return
                answer = await Answer.of(response)
            if answer.status_code != 401 or last_try:
                raise _failure(answer, "GET", ref, writes=False)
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
        session = await self.session()
        try:
            return await self._once(session, method, ref, writes, options)
        except _Unauthorized:  # exec credentials and projected tokens expire
            self._retire(session)
        except Unreachable as error:
            if not isinstance(cause := error.__cause__, NoAnswer) or cause.timed_out:
                raise
            if not cause.sent:
                if time.monotonic() - self._since > RELOGIN_SECONDS:
                    self._retire(session)  # the kubeconfig may have a new address or certificate by now
                raise
        # What is left is how a connection looks that died while it was idle.
        return await self._once(await self.session(), method, ref, writes, options)

    async def _once(self, session: "Session", method: str, ref: Ref, writes: bool, options: Json) -> Answer:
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
            raise _failure(answer, method, ref, writes)
        return answer

    @contextlib.asynccontextmanager
    async def _send(
        self,
        session: "Session",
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
        headers = {**session.headers, **options.pop("headers", {})}
        try:
            async with session.client.stream(
                method, path, silence, headers, server_hostname=session.server_name, **options
            ) as response:
                yield response
        except NoAnswer as error:
            if writes and error.sent:
                raise Unclear(f"A change of {ref} was sent, but its answer was lost ({error}).") from error
            raise Unreachable(
                f"The Kubernetes API at {session.server} could not be reached ({error}). "
                "Check the cluster and the network, then try again."
            ) from error

    async def session(self) -> "Session":
        if self._session is None:
            async with self._opening:
                if self._session is None:
                    module = await asyncio.to_thread(importlib.import_module, "backends.kubernetes.session")
                    self._session = await module.log_in(self._settings, self._host)
                    self._since = time.monotonic()
        return self._session

    def _retire(self, session: "Session") -> None:
        async def close_later() -> None:
            await asyncio.sleep(60)  # calls in flight finish first
            await session.client.close()
            self._retired.pop(task, None)

        if self._session is session:
            self._session = None
            task = asyncio.create_task(close_later())
            self._retired[task] = session


def missing(ref: Ref) -> NotFound:
    return NotFound(
        f"There is no {ref} in namespace {ref.namespace}. Check `namespace` and `workload` in the config."
    )


def _body(response: Answer) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(body := json.loads(response.content), dict) and "metadata" in body:
            return body
    raise Unreachable("The server did not answer as Kubernetes does. Check its address.")


def _failure(response: Answer, method: str, ref: Ref, writes: bool) -> BackendError:
    status = response.status_code
    try:
        said = str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        said = response.reason
    said = " ".join(said.split())[:600].rstrip(".")
    if status == 401:
        return _Unauthorized("Kubernetes rejected Handrail's credentials. Renew its kubeconfig or token.")
    if status == 403 and " cannot " in said and " resource " in said:
        return Forbidden(f"Handrail lacks a permission: {said}. Run `handrail doctor` for the rule to add.")
    if status == 404:
        return missing(ref)
    if status == 409:
        return Conflict(f"{ref} kept changing while Handrail tried to write it. Try again.")
    if status == 410:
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
    if status == 429 or status >= 500:
        return Unreachable(f"The Kubernetes API answered {status} ({said}). Try again shortly.")
    if method == "GET":
        return Refused(f"Kubernetes would not show {ref}: {said}.")
    return Refused(f"Kubernetes refused the change: {said}. Fix that cause, then ask again.")
