"""Follows a commit into the cluster, by what Git, the controller and the workloads each say."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from backends.cancellation import gather
from backends.contract import (
    PULL_REQUEST,
    BackendError,
    ChangeStatus,
    Clock,
    Json,
    Observation,
    Refused,
    Unreachable,
)
from backends.git.controllers import controller_of
from backends.git.controllers.base import Controller, Sync
from backends.git.formats import DesiredState
from backends.git.github import PullRequest
from backends.git.planner import shows
from backends.git.service import GitService
from backends.kubernetes import promises
from backends.kubernetes.differences import fields_of
from backends.kubernetes.objects import Ref, fingerprint
from backends.kubernetes.plans import Edit, Goal
from backends.kubernetes.writer import has_images

POLL = timedelta(seconds=5)  # between looks at the repository or the pull request, and between refreshes
MOST_FOLLOWED = 20
STILL_IN_GIT = "The workload is as it was, but Git still has the commit, so a later sync would ship it."
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass
class _Followed:
    """What is known of one commit. A restart loses it, and it is found out again."""

    commit: str
    link: str | None = None
    number: int | None = None  # of its pull request
    request: PullRequest | None = None
    controller: Controller | None = None
    arrived: bool = False
    replaced: bool = False  # by a later commit
    has_ours: dict[str, bool] = field(default_factory=dict)  # by revision
    last: dict[str, datetime] = field(default_factory=dict)

    @property
    def landed_as(self) -> str:
        return str(self.request.merged_as) if self.request else self.commit

    def __str__(self) -> str:
        if self.request:
            return f"Pull request #{self.request.number} was merged as {self.landed_as[:7]}"
        return f"Committed as {self.commit[:7]}"


class Follower:
    def __init__(self, service: GitService, clock: Clock) -> None:
        self._service, self._clock = service, clock
        self._followed: dict[str, _Followed] = {}

    async def status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        """Whatever the goal, a change that made a commit is not done until its controller is."""
        service, ours = self._service, self._ours(goal, receipts)
        if "git" in goal or "fields" in goal or goal.get("kind") == "images":
            status = await self._arrival(ours, goal, seen)
            if goal.get(promises.PROMISED):
                return await promises.checked(service.access.writer.reader, goal, seen, status)
            return status
        status = await service.cluster.writer.change_status(goal, receipts, seen)
        if not ours.commit or status.state != "live":
            return status
        return await self._unmerged(ours) or await self._with_sync(
            status, ours, goal, seen, await self._sync(ours, goal.get("mark", {}), seen)
        )

    async def await_edits(self, payload: Json, receipts: Sequence[Json]) -> Json:
        """The step between a commit and a restart. It writes nothing, and is tried until the deadline."""
        service, ours = self._service, self._ours(payload, receipts)
        sync, unmerged = None, await self._unmerged(ours)
        if not unmerged:
            sync = await self._sync(ours, payload.get("mark", {}), await service.cluster.observer.observe())
        if not (waiting := await self.unreached(payload)):
            return {}
        if unmerged and unmerged.state == "failed":
            raise Refused(unmerged.detail)
        then = " Pods need a restart once it has." if waiting[0].kind == "ConfigMap" else ""
        absent = f"The commit has not reached {waiting[0]}.{then} {payload.get('way_back', '')}".strip()
        if sync and sync.state == "failed":
            raise Refused(f"{ours}. {sync.detail} {STILL_IN_GIT} {absent}", evidence=sync.evidence)
        why = unmerged or (sync if sync and sync.state in ("unseen", "waiting") else None)
        raise Unreachable(f"{why.detail} {absent}" if why else absent)

    async def unreached(self, payload: Json) -> list[Ref]:
        """The objects that do not yet have what that step waits for."""
        edits, api = map(Edit.model_validate, payload["edits"]), self._service.access.api
        return [edit.ref for edit in edits if not edit.stands(await api.find(edit.ref))]

    def _ours(self, goal: Json, receipts: Sequence[Json]) -> _Followed:
        receipt = {key: value for each in receipts for key, value in each.items()}
        commit, known = receipt.get("commit", ""), {goal.get("base", ""): False}
        self._followed = dict(list(self._followed.items())[-MOST_FOLLOWED:])
        ours = self._followed.setdefault(commit, _Followed(commit, has_ours=known))
        ours.link, ours.number = receipt.get("link"), receipt.get(PULL_REQUEST)
        return ours

    async def _arrival(self, ours: _Followed, goal: Json, seen: Observation) -> ChangeStatus:
        """`goal` is a commit's own, or that of a service which another's commit moves."""
        service, commit = self._service, ours.commit
        if seen.identity != goal.get("identity", seen.identity):
            return ChangeStatus(
                state="superseded", detail=f"{service.target.service} was deleted and made again."
            )
        if waiting := await self._unmerged(ours):
            return waiting
        sync = await self._sync(ours, goal.get("mark", {}), seen) if commit else None
        if _shows(goal, seen):
            ours.arrived = True
            return await self._live(ours, goal, seen, sync)
        if ours.arrived or not commit:
            counts = "git" in goal and not goal["git"]["image"]
            now = f"{seen.live.desired} replicas" if counts else seen.live.version.revision
            return ChangeStatus(
                state="superseded", detail=f"Someone else has since set it to {now}.", link=ours.link
            )
        if "git" in goal and await self._is_replaced(ours, DesiredState(**goal["git"])):
            detail = f"{ours}, but a later commit changed that value in {service.path}."
            return ChangeStatus(state="superseded", detail=detail, link=ours.link)
        if sync and sync.state == "failed" and not _shows(goal, await service.cluster.observer.observe()):
            detail = f"{ours}. {sync.detail} {self._way_back(goal, seen)}"
            return ChangeStatus(
                state="failed", detail=detail, link=ours.link, evidence=sync.evidence, may_arrive=True
            )
        if sync and sync.state == "done":
            detail = f"{ours}. {sync.detail} But the workload does not show the change."
        elif sync and sync.state != "unknown":
            detail = f"{ours}. {sync.detail}"
        else:
            detail = f"{ours}, but nothing synced it."
        return ChangeStatus(state="pending", detail=detail, link=ours.link)

    def _way_back(self, goal: Json, seen: Observation) -> str:
        if "fields" in goal:
            return f"{STILL_IN_GIT} {goal.get('way_back', '')}".strip()
        target, counts = self._service.target, "git" in goal and not goal["git"]["image"]
        verb, value = (
            ("scale", f"to {seen.live.desired} in")
            if counts
            else ("deploy", f"{seen.live.version.revision} to")
        )
        return f"{STILL_IN_GIT} To take it back: `{verb} {target.service} {value} {target.environment}`."

    def _is_due(self, ours: _Followed, what: str) -> bool:
        now = self._clock.now()
        if due := what not in ours.last or now - ours.last[what] >= POLL:
            ours.last[what] = now
        return due

    async def _unmerged(self, ours: _Followed) -> ChangeStatus | None:
        if (number := ours.number) is None:
            return None
        if not (ours.request and ours.request.merged_as) and self._is_due(ours, "request"):
            try:
                ours.request = await self._service.github.get(number)
            except BackendError as error:
                detail = f"Pull request #{number} cannot be read. {error}"
                return ChangeStatus(state="pending", detail=detail, link=ours.link)
        if not ours.request or ours.request.open:
            detail = f"Pull request #{number} is open, and takes effect whenever it is merged."
            return ChangeStatus(state="pending", detail=detail, link=ours.link)
        if not ours.request.merged_as:
            return ChangeStatus(
                state="failed", detail=f"Pull request #{number} was closed unmerged.", link=ours.link
            )
        return None

    async def _is_replaced(self, ours: _Followed, desired: DesiredState) -> bool:
        if self._is_due(ours, "file"):
            with contextlib.suppress(BackendError):  # the cluster is still worth waiting for
                file = await self._service.file()
                ours.replaced = await self._service.edited(file, desired) != file.text
        return ours.replaced

    async def _sync(self, ours: _Followed, mark: Json, seen: Observation) -> Sync | None:
        if not seen.owner:
            return None
        ours.controller = ours.controller or controller_of(
            self._service, (await self._service.access.live()).owner
        )
        if not (controller := ours.controller):
            return None
        try:
            if "refresh" not in ours.last:
                await self._refresh(ours, controller)
            sync = await controller.progress(mark, partial(self._has_ours, ours), self._clock.now())
        except Refused:
            return Sync("unknown", f"I cannot read {seen.owner}, so only the pods were checked.")
        if sync.state == "unseen":  # a refresh that was under way may have swallowed ours
            await self._refresh(ours, controller)
        return sync

    async def _refresh(self, ours: _Followed, controller: Controller) -> None:
        if self._is_due(ours, "refresh"):
            with contextlib.suppress(BackendError):  # it then finds the commit at its own pace
                await controller.refresh(self._clock.now())

    async def _has_ours(self, ours: _Followed, revision: str) -> bool:
        if revision == ours.landed_as or not _COMMIT.fullmatch(revision):
            return revision == ours.landed_as
        if revision not in ours.has_ours:
            later = {ours.landed_as}
            for commit, parents, _ in await self._service.repository.recent(self._service.source.branch):
                later |= {commit} if later.intersection(parents) else set()
            ours.has_ours[revision] = revision in later
        return ours.has_ours[revision]

    async def _live(self, ours: _Followed, goal: Json, seen: Observation, sync: Sync | None) -> ChangeStatus:
        status = ChangeStatus(state="live")
        if seen.stage:
            staged = Goal(kind="images", uid="", unnoticed=goal.get("unnoticed")).model_dump(mode="json")
            status = await self._service.cluster.writer.change_status(staged, (), seen)
            if status.state != "live":
                return status
        status = status.model_copy(update={"detail": f"{ours}." if ours.commit else ""})
        return await self._with_sync(status, ours, goal, seen, sync)

    async def _with_sync(
        self, status: ChangeStatus, ours: _Followed, goal: Json, seen: Observation, sync: Sync | None
    ) -> ChangeStatus:
        """A live change, with what its controller and the other workloads that it moves have left to do."""
        live = status.model_copy(update={"link": ours.link})
        if sync and sync.state == "failed":
            return live.model_copy(update={"failure": sync.detail, "evidence": sync.evidence})
        others = await gather(*map(self._other, goal.get("watched", ())))
        if failed := next((each for each in others if each.state == "failed"), None):
            return live.model_copy(update={"failure": failed.detail, "evidence": failed.evidence})
        unfinished = [each.detail for each in (sync, *others) if each and each.state in ("unseen", "waiting")]
        running = seen.live.version.release
        if running and goal.get("release") not in (None, running):
            unfinished.append(f"The pods run {running[:19]}, not the {goal['release'][:19]} of the card.")
        said = sync.detail if sync and sync.state in ("done", "unknown") else ""
        result = " ".join(filter(None, (said, status.result)))
        return live.model_copy(update={"unfinished": " ".join(unfinished) or None, "result": result})

    async def _other(self, watched: Json) -> Sync:
        """Another workload that the commit moves, which may have no service to verify it."""
        ref = Ref(*watched["ref"])
        reader = self._service.access.reader(ref)
        try:
            seen = await reader.observe()
        except Refused:
            return Sync("unknown")
        if not has_images(seen, watched["images"]):
            return Sync("waiting" if watched["certain"] else "done", f"{ref} does not have the change yet.")
        sick = next((each for each in seen.live.instances if each.trouble and each.trouble.hopeless), None)
        if sick and sick.trouble:
            words = f"{ref} moved with it, and its pod {sick.name} {sick.trouble.message.rstrip('.')}."
            return Sync("failed", words, await reader.explain(sick))
        return Sync("done" if seen.settled else "waiting", f"{ref} moved with it, and is not ready yet.")


def _shows(goal: Json, seen: Observation) -> bool:
    if "fields" in goal:
        snapshot = seen.live.version.snapshot
        live = fields_of(snapshot["template"], snapshot["container"])
        return all(fingerprint(live.get(name)) == wanted for name, wanted in goal["fields"].items())
    return shows(DesiredState(**goal["git"]), seen) if "git" in goal else has_images(seen, goal["images"])
