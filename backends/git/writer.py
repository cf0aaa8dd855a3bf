"""Commits a planned edit and follows it into the cluster. What Git cannot do goes to the cluster's writer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal

from backends.contract import (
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
    Refused,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    Stale,
    Step,
    Undo,
    Unreachable,
)
from backends.git.formats import DesiredState
from backends.git.github import PullRequest
from backends.git.planner import CommitPlanner, shows
from backends.git.service import GitService
from backends.oci import Registries

POLL_SECONDS = 5.0  # between looks at the repository or the pull request
MOST_TRIES = 8
HISTORY = 1000  # commits searched for one whose answer was lost


def _message(title: str, attempt: Attempt) -> str:
    trailers = [("Requested-by", attempt.requester), *(("Approved-by", name) for name in attempt.approvers)]
    trailers.append(("Handrail-Operation", attempt.operation))
    return f"{title}\n\n" + "".join(f"{key}: {' '.join(value.split())}\n" for key, value in trailers)


class GitWriter:
    def __init__(self, service: GitService, registries: Registries, clock: Clock) -> None:
        self._service = service
        self._cluster = service.cluster.writer
        self._planner = CommitPlanner(service, registries)
        self._clock = clock
        self._looked: dict[str, tuple[datetime, ChangeStatus]] = {}
        self._merged: dict[str, PullRequest] = {}
        self._synced: set[str] = set()

    @property
    def changes(self) -> Mapping[type[Change], Planner]:
        """Listed one by one: a change that the cluster gains would otherwise be written behind Git's back."""
        table: dict[type[Change], Planner] = {
            Deploy: partial(self._commit_or_pause, self._planner.deploy),
            Restore: partial(self._commit_or_pause, self._planner.restore),
            Scale: partial(self._commit_or_pause, self._planner.scale),
            Undo: self._undo,
            Restart: self._on_cluster,
            RemoveCanary: self._on_cluster,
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
            warning = f"Git is not changed. Put this in {service.path} before resuming, or it is undone."
            return plan.model_copy(update={"warnings": (*plan.warnings, warning)})
        seen = await service.cluster.observer.observe()
        try:
            return await commit(change, seen)
        except Unreachable as error:
            if service.placement.emergency_pause:
                raise Owned(str(error), can_pause=True) from error  # the cluster can still be patched
            raise

    async def _undo(self, change: Undo, pause_sync: bool) -> Prepared:
        if "git" not in change.record:
            return await self._on_cluster(change, pause_sync)
        return await self._planner.undo(change, await self._service.cluster.observer.observe())

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        if "git" not in step.payload:
            return await self._cluster.apply(step, attempt)
        service, source, payload = self._service, self._service.source, step.payload
        if payload["place"] != {"url": source.url, "branch": source.branch, "path": service.path}:
            raise Stale(
                f"The `git` block of {service.target.service} has changed since the preview. Ask again."
            )
        message, own = _message(payload["title"], attempt), f"handrail/{attempt.operation}"
        if payload["git"] == "pull-request":
            await attempt.record({})
            body = (
                "```\n" + message.partition("\n\n")[2].replace("`", "'") + "```"
            )  # fenced, so it mentions nobody
            return _receipt(await service.github.open(own, source.branch, payload["title"], body))

        async with self._turn():
            for number in range(MOST_TRIES):
                seen, tip = (
                    await service.cluster.observer.observe(),
                    await service.repository.tip(source.branch),
                )
                file = await service.repository.file(tip, service.path)
                if file is None or file.blob != step.precondition["blob"]:
                    raise Stale(
                        f"{service.path} has changed on {source.branch} since the preview. Ask again."
                    )
                if (seen.identity, seen.live.version.rollout) != tuple(
                    map(step.precondition.get, ("identity", "rollout"))
                ):
                    raise Stale(
                        f"{service.target.service} has changed in the cluster since the preview. Ask again."
                    )
                commit = await service.repository.commit(
                    tip, message, (service.path, file.mode, payload["text"])
                )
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
        if "git" not in goal:
            return await self._cluster.change_status(goal, receipts, seen)
        service, desired = self._service, DesiredState(**goal["git"])
        receipt = {key: value for each in receipts for key, value in each.items()}
        commit, link = receipt.get("commit", ""), receipt.get("link")
        if seen.identity != goal["identity"]:
            return ChangeStatus(
                state="superseded", detail=f"{service.target.service} was deleted and made again."
            )
        if "pull_request" in receipt and commit not in self._merged:
            waiting = await self._look(commit, desired, receipt)
            if commit not in self._merged:
                return waiting
        if shows(desired, seen):
            self._synced.add(commit)
            return ChangeStatus(state="live", detail=f"{self._done(commit)}." if commit else "", link=link)
        if commit in self._synced or not commit:
            now = seen.live.version.revision if desired.image else f"{seen.live.desired} replicas"
            return ChangeStatus(
                state="superseded", detail=f"Someone else has since set it to {now}.", link=link
            )
        return await self._look(commit, desired, receipt)

    def _done(self, commit: str) -> str:
        if merged := self._merged.get(commit):
            return f"Pull request #{merged.number} was merged as {str(merged.merged_as)[:7]}"
        return f"Committed as {commit[:7]}"

    async def _look(self, commit: str, desired: DesiredState, receipt: Json) -> ChangeStatus:
        now = self._clock.now()
        self._looked = {k: v for k, v in self._looked.items() if (now - v[0]).total_seconds() < POLL_SECONDS}
        if commit not in self._looked:
            self._looked[commit] = now, await self._in_git(commit, desired, receipt)
        return self._looked[commit][1]

    async def _in_git(self, commit: str, desired: DesiredState, receipt: Json) -> ChangeStatus:
        service, link = self._service, receipt.get("link")
        if (number := receipt.get("pull_request")) and commit not in self._merged:
            try:
                request = await service.github.get(number)
            except BackendError as error:
                return ChangeStatus(
                    state="pending", detail=f"Pull request #{number} cannot be read. {error}", link=link
                )
            if request.open:
                detail = f"Pull request #{number} is open, and takes effect whenever it is merged."
                return ChangeStatus(state="pending", detail=detail, link=link)
            if not request.merged_as:
                return ChangeStatus(
                    state="failed", detail=f"Pull request #{number} was closed unmerged.", link=link
                )
            self._merged[commit] = request
        with contextlib.suppress(BackendError):  # the cluster is still worth waiting for
            file = await service.file()
            if await service.edited(file, desired) != file.text:
                detail = f"{self._done(commit)}, but a later commit changed that value in {service.path}."
                return ChangeStatus(state="superseded", detail=detail, link=link)
        return ChangeStatus(
            state="pending", detail=f"{self._done(commit)}, but nothing synced it.", link=link
        )


def _receipt(request: PullRequest) -> Json:
    return {"pull_request": request.number, "link": request.link}
