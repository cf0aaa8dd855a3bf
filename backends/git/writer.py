"""Commits a planned edit, once. What Git cannot do goes to the cluster's writer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from backends.contract import (
    PULL_REQUEST,
    Abort,
    Attempt,
    BackendError,
    Change,
    ChangeStatus,
    Clock,
    Deploy,
    Json,
    Observation,
    Owned,
    Planner,
    Prepared,
    Promote,
    Refused,
    RemoveCanary,
    Resize,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    SetValue,
    Stale,
    Step,
    Suspend,
    Undo,
    Unreachable,
)
from backends.git import fixing, resuming
from backends.git.controllers import manual_sync
from backends.git.follower import Follower
from backends.git.github import PullRequest
from backends.git.planner import CommitPlanner
from backends.git.service import GitService
from backends.git.undoing import Undoing
from backends.kubernetes.foresight import Foreseen
from backends.oci import Image, Registries

MOST_TRIES = 8
HISTORY = 1000  # commits searched for one whose answer was lost


def _message(payload: Json, attempt: Attempt) -> str:
    title = "\n\n".join(filter(None, (payload["title"], "\n".join(payload.get("titles", ())))))
    trailers = [("Requested-by", attempt.requester), *(("Approved-by", name) for name in attempt.approvers)]
    trailers.append(("Handrail-Operation", attempt.operation))
    return f"{title}\n\n" + "".join(f"{key}: {' '.join(value.split())}\n" for key, value in trailers)


class GitWriter:
    def __init__(self, service: GitService, registries: Registries, clock: Clock) -> None:
        self._service = service
        self._cluster = service.cluster.writer
        self._registries = registries
        self._planner = CommitPlanner(service, registries, clock)
        self._fixing = fixing.Fixing(service, self._planner)
        self._follower = Follower(service, clock)
        self._clock = clock

    @property
    def changes(self) -> Mapping[type[Change], Planner]:
        """Listed one by one: a change that the cluster gains would otherwise be written behind Git's back."""
        table: dict[type[Change], Planner] = {
            Deploy: partial(self._commit_or_pause, self._planner.deploy),
            Restore: partial(self._commit_or_pause, Undoing(self._service, self._planner).restore),
            Scale: partial(self._commit_or_pause, self._planner.scale),
            **dict.fromkeys((Resize, SetValue, Suspend), partial(self._commit_or_pause, self._fixing.plan)),
            Undo: self._undo,
            RestartInstance: self._on_cluster,
            RunNow: self._on_cluster,
            Restart: self._on_cluster,
            RemoveCanary: self._on_cluster,
            Promote: self._on_cluster,
            Abort: self._on_cluster,
        }
        return {kind: planner for kind, planner in table.items() if self._service.cluster.handles(kind)}

    async def _on_cluster(self, change: Change, pause_sync: bool) -> Prepared:
        return await self._service.cluster.prepare(change, pause_sync=pause_sync)

    async def _commit_or_pause(
        self, commit: Callable[[Any, Observation], Awaitable[Prepared]], change: Change, pause_sync: bool
    ) -> Prepared:
        service = self._service
        if pause_sync:
            plan = await self._on_cluster(change, True)
            warning = (
                f"Git is not changed. Commit this to {service.source.slug} before resuming, or it is undone."
            )
            return plan.model_copy(update={"warnings": (*plan.warnings, warning)})
        seen = await service.cluster.observer.observe()
        if isinstance(change, Scale) and seen.stage and not (await service.access.live()).counted:
            return await self._on_cluster(change, False)
        try:
            return await commit(change, seen)
        except Unreachable as error:
            if service.placement.emergency_pause:
                raise Owned(str(error), can_pause=True) from error  # the cluster can still be patched
            raise

    async def _undo(self, change: Undo, pause_sync: bool) -> Prepared:
        if fixing.UNDO_KEY in change.record:
            return await self._fixing.put_back(change, await self._service.cluster.observer.observe())
        if "git" not in change.record:
            plan = await self._on_cluster(change, pause_sync)
            if plan.steps and plan.goal.get("resumes"):
                return await resuming.compared_with_git(self._planner, plan)
            return await self._adopted(change) or plan
        return await self._planner.undo(change, await self._service.cluster.observer.observe())

    async def _adopted(self, change: Undo) -> Prepared | None:
        """A commit, if Git has since taken in a direct change. A sync would then undo a direct put-back."""
        cluster, records = self._service.cluster, (change.record, change.back_to)
        seen = await cluster.observer.observe()
        if not (seen.owner and cluster.sync_is_off) or await cluster.sync_is_off():
            return None
        record, back_to = (each and fixing.as_commit(each) for each in records)
        with contextlib.suppress(Stale, Owned):
            return (
                await self._undo(Undo(record=record, back_to=back_to, only=change.only), False)
                if record
                else None
            )
        return None

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        if "git" not in step.payload:
            return await self._cluster.apply(step, attempt)
        service, source, payload = self._service, self._service.source, step.payload
        if payload["git"] == "sync":
            return await manual_sync.apply(service, step, attempt)
        if payload["git"] == "await":
            return await self._follower.await_edits(payload, attempt.receipts)
        if payload["place"] != {"url": source.url, "branch": source.branch, "path": service.path}:
            raise Stale(f"The `git` block of {service.target.service} has changed since the preview.")
        message, own = _message(payload, attempt), f"handrail/{attempt.operation}"
        if payload["git"] == "pull-request":
            await attempt.record({})
            body = (
                "```\n" + message.partition("\n\n")[2].replace("`", "'") + "```"
            )  # fenced, so it mentions nobody
            try:
                return _receipt(await service.github.open(own, source.branch, payload["title"], body))
            except Refused:
                with contextlib.suppress(BackendError):
                    await service.repository.delete(own)
                raise

        async with self._turn():
            for number in range(MOST_TRIES):
                seen, tip = (
                    await service.cluster.observer.observe(),
                    await service.repository.tip(source.branch),
                )
                files = await self._files(step, tip)
                await self._planner.check_workload(step.precondition, seen)
                if tip != step.precondition.get("tip", tip):
                    await self._planner.recheck(step.precondition, seen, tip)
                if resolves := step.precondition.get("resolves"):
                    await self._check_tag(**resolves)
                await self._check_pods(step)
                commit = await service.repository.commit(tip, message, *files)
                await attempt.record({"commit": commit, "parent": tip})
                if await service.repository.push(
                    commit, own if payload["git"] == "branch" else source.branch
                ):
                    return {"commit": commit}
                if payload["git"] == "branch" and (earlier := await service.repository.remote_tip(own)):
                    return {"commit": earlier}
                await self._clock.sleep(0.1 * number)
        raise Unreachable(
            f"{source.branch} of {source.slug} moved on each of {MOST_TRIES} tries. Try again shortly."
        )

    async def _check_pods(self, step: Step) -> None:
        """A shared commit may move workloads of other clusters too, which this service cannot read."""
        access = self._service.access
        for each in Foreseen.of(step):
            if each.cluster == access.cluster:
                own = each.workload == access.writer.reader.location.workload
                await each.check(access.writer.reader if own else access.reader(each.workload))

    async def _files(self, step: Step, tip: str) -> list[tuple[str, str, str]]:
        service, files = self._service, []
        own = {"path": service.path, "blob": step.precondition["blob"], "text": step.payload.get("text")}
        for each in step.payload.get("files", [own]):
            file = await service.repository.file(tip, each["path"])
            text = each["text"] if file and file.blob == each["blob"] else None
            # `recheck` then builds it again. It could not judge the other parts of a joint commit.
            if file and text is None and each is own and "lines" in step.precondition:
                text = await self._planner.edited_again(step.precondition, file)
            if file is None or text is None:
                raise Stale(f"{each['path']} has changed on {service.source.branch} since the preview.")
            files.append((each["path"], file.mode, text))
        return files

    async def _check_tag(self, image: str, digest: str, lenient: bool) -> None:
        try:
            now = await self._registries.digest(Image.parse(image))
        except Unreachable:
            if lenient:  # a registry that is down never blocks a rollback
                return
            raise
        if now != digest:
            fate = f"has moved to {now[:19]}" if now else "is gone"
            raise Stale(f"{image} was {digest[:19]} at the preview, and {fate}.")

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Only to save retries, so a worker that is stuck holds nobody up for long."""
        turn, held = self._service.repository.turn, False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(15):
                held = await turn.acquire()
        try:
            yield
        finally:
            if held:
                turn.release()

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        if "git" not in step.payload:
            return await self._cluster.landed(step, operation, intent)
        if step.payload["git"] == "sync":
            return await manual_sync.landed(self._service, step, operation)
        if step.payload["git"] == "await":
            return "no" if await self._follower.unreached(step.payload) else {}
        repository, branch, own = (
            self._service.repository,
            self._service.source.branch,
            f"handrail/{operation}",
        )
        # The branch is named for the operation and can have one pull request, so neither can be made twice.
        if step.payload["git"] == "pull-request":
            found = await self._service.github.find(own)
            return _receipt(found) if found else "no"
        if step.payload["git"] == "branch":
            commit = await repository.remote_tip(own)
            return {"commit": commit} if commit else "no"
        for _ in range(MOST_TRIES):
            tip = await repository.tip(branch, HISTORY)
            history = await repository.history(tip)
            if intent["commit"] in history:
                return {"commit": intent["commit"]}
            if tip != intent["parent"]:
                return "no" if intent["parent"] in history else "unknown"
            # A push still in flight needs the branch where it was. An empty commit moves it.
            why = f"Fence off an unfinished push\n\nThis changes no file.\n\nHandrail-Fence: {operation}\n"
            try:
                if await repository.push(await repository.commit(tip, why), branch):
                    return "no"
            except Refused:
                break
            except BackendError:
                continue
        return "unknown"

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        return await self._follower.status(goal, receipts, seen)


def _receipt(request: PullRequest) -> Json:
    return {PULL_REQUEST: request.number, "link": request.link}
