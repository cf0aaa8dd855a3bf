"""The contract's Writer: picks the plan for a change, and says whether a written one stands."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from backends.cancellation import gather
from backends.contract import (
    Abort,
    Attempt,
    Change,
    ChangeStatus,
    Deploy,
    Json,
    Observation,
    Planner,
    Prepared,
    Promote,
    PromoteCanary,
    RemoveCanary,
    Resize,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    SetFields,
    SetValue,
    StartCanary,
    Step,
    Suspend,
    Undo,
)
from backends.fields import changed_since
from backends.kubernetes import (
    canary,
    eviction,
    fields,
    jobs,
    promises,
    resizing,
    rollouts,
    scaling,
    staged,
    steps,
    values,
)
from backends.kubernetes.foresight import Foreseen, foreseen
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref, counted
from backends.kubernetes.plans import Draft, Goal
from backends.kubernetes.reader import Reader
from backends.kubernetes.restore import restore
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import containers
from backends.oci import Image, Registries

LIVE, PENDING = ChangeStatus(state="live"), ChangeStatus(state="pending")


async def _undo(builder: PlanBuilder, change: Undo) -> Prepared:
    for module in (fields, resizing, values):
        if module.UNDO_KEY in change.record:
            prepared: Prepared = await module.put_back(builder, change)
            return prepared
    return await scaling.undo(builder, change)


async def _abort(builder: PlanBuilder, change: Abort) -> Prepared:
    return await (jobs.clear if builder.state.main.kind.scheduled else staged.abort)(builder, change)


_Plan = Callable[[PlanBuilder, Any], Awaitable[Prepared]]
_PLANS: Mapping[type[Change], _Plan] = {
    Deploy: rollouts.deploy,
    Restore: restore,
    Restart: rollouts.restart,
    RestartInstance: eviction.restart_instance,
    Scale: scaling.scale,
    Resize: resizing.resize,
    SetValue: values.set_value,
    RunNow: jobs.run,
    Suspend: jobs.suspend,
    SetFields: fields.set_fields,
    Undo: _undo,
    StartCanary: canary.start,
    RemoveCanary: canary.remove,
    PromoteCanary: canary.promote,
    Promote: staged.promote,
    Abort: _abort,
}


def refusals(location: Location) -> dict[type[Change], str]:
    """The changes that this workload cannot have, and why."""
    found: dict[type[Change], str] = {}
    if why := location.kind.why_unscalable:
        found[Scale] = f"{location.workload} {why}, so it cannot be scaled."
    if location.kind.scheduled:
        found[Restart] = f"{location.workload} starts fresh pods for each run, so it cannot be restarted."
        found[RestartInstance] = found[Restart]
    else:
        found[RunNow] = found[Suspend] = (
            f"{location.workload} is no CronJob, so it has no runs to start or stop."
        )
    if location.canary is None:
        found[RemoveCanary] = found[PromoteCanary] = canary.none_running(location)
        found[StartCanary] = (
            f"{location.workload} cannot have a canary. Name a {DEFAULT_KIND.name} of yours in `canary`, "
            "or deploy it whole."
        )
    return found


@dataclass(frozen=True)
class KubernetesWriter:
    reader: Reader
    registries: Registries
    gitops: GitOps
    cluster: str = ""  # as in `address_of`

    @cached_property
    def changes(self) -> Mapping[type[Change], Planner]:
        lacking = refusals(self.reader.location)
        return {kind: partial(self._prepare, plan) for kind, plan in _PLANS.items() if kind not in lacking}

    async def rehearse(self, change: Change) -> Prepared:
        """The plan that a direct change would have if nothing owned the workload. Never to be applied.

        An `Undo` of a size or a setting starts from whatever runs, since Git says whether our value stands.
        """
        return await self._prepare(_PLANS[type(change)], change, False, rehearsal=True)

    async def _prepare(
        self, plan: _Plan, change: Change, pause_sync: bool, rehearsal: bool = False
    ) -> Prepared:
        state = await self.reader.state()
        draft = Draft(pause_sync, state.main.ref, rehearsal)
        builder = PlanBuilder(self.reader, self.registries, self.gitops, state, draft, self.cluster)
        return await foreseen(builder, await plan(builder, change))

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        for each in Foreseen.of(step):
            await each.check(self.reader)
        return await steps.apply(self.reader.api, step, attempt)

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        return await steps.landed(self.reader.api, step, operation, intent)

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        return await promises.checked(self.reader, goal, seen, await self._status(goal, receipts, seen))

    async def _status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        wanted, location = Goal.model_validate(goal), self.reader.location
        for receipt in receipts:
            if not receipt.get("tidy", True):  # the connection broke between the two patches
                await steps.release_fields(self.reader.api, Ref(*receipt["ref"]))
        written = {Ref(*receipt["ref"]): receipt for receipt in receipts if "generation" in receipt}
        main = wanted.subject or location.workload
        if wanted.uid and seen.identity != wanted.uid:
            return _superseded(f"{main} was deleted and made again.")
        if wanted.kind == "job" and wanted.made:
            return await jobs.status(self.reader, wanted.made)
        if wanted.kind == "cleared" and wanted.made:
            return await jobs.clear_status(self.reader, wanted.made)
        if wanted.kind == "evicted" and wanted.rollout in ("", seen.live.version.rollout):
            return await eviction.status(self.reader.api, wanted)
        if wanted.kind == "images":
            if has_images(seen, wanted.images):
                return await self._taken_up(wanted, seen)
            return ChangeStatus(state="pending", detail=f"The commit has not reached {main}.")
        if seen.generation < written.get(main, {}).get("generation", 0):
            return PENDING  # read before our write
        if wanted.kind == "edits":
            return await self._edits(wanted, seen)
        # Admission may have stored something other than the dry run showed.
        subject = location.canary if wanted.kind == "canary" and location.canary else main
        ours = written.get(subject, {}).get("rollout", wanted.rollout)
        if wanted.kind in ("rollout", "aborted", "evicted"):
            live = seen.live.version
            if live.rollout == ours and wanted.kind == "aborted":
                return staged.abort_status(seen)
            if live.rollout == ours:
                return await (self._edits if wanted.edits else self._taken_up)(wanted, seen)
            by = f" with {live.tool}" if live.tool else ""
            return _superseded(f"Someone changed {main}{by}, and it now runs {live.revision}.")
        if _canary_matches(wanted, ours, seen):
            return LIVE
        # The main workload's generation says nothing of how old this view of the canary is.
        fresh = await self.reader.observe()
        if _canary_matches(wanted, ours, fresh):
            return PENDING
        if fresh.canary is None:
            return _superseded("Someone removed the canary.")
        running = f"{counted(fresh.canary.desired, 'pod')} of {fresh.canary.version.revision}"
        return _superseded(f"Someone changed the canary, and it now runs {running}.")

    async def _taken_up(self, wanted: Goal, seen: Observation) -> ChangeStatus:
        if not seen.stage:
            return LIVE
        if (mark := wanted.unnoticed) and mark.stands(await self.reader.api.find(mark.ref)):
            return ChangeStatus(
                state="pending", detail=f"{seen.stage.controller} has not carried it out yet."
            )
        if mark and (await self.reader.observe()).stage != seen.stage:
            return PENDING  # `seen` is from before it did
        return ChangeStatus(state="live", result=await staged.report(self.reader, seen))

    async def _edits(self, wanted: Goal, seen: Observation) -> ChangeStatus:
        workload = self.reader.location.workload
        refs = list(dict.fromkeys([workload, *(edit.ref for edit in wanted.edits)]))
        items = dict(zip(refs, await gather(*map(self.reader.api.find, refs)), strict=True))
        for edit in wanted.edits:
            if not edit.stands(items[edit.ref]):
                return _superseded(changed_since(str(edit.ref), edit.path))
        if wanted.count is None:
            return LIVE
        total = seen.live.desired
        if self.reader.location.kind.partition(items[workload] or {}):
            total += sum(cohort.desired for cohort in seen.previous)
        reached = {
            "at least": total >= wanted.count,
            "at most": total <= wanted.count,
            None: total == wanted.count,
        }
        if reached[wanted.bound]:
            return LIVE
        return ChangeStatus(
            state="pending", detail=f"The autoscaler has not set the count to {wanted.count} yet."
        )


def has_images(seen: Observation, images: Mapping[str, str]) -> bool:
    """As in `Goal.images`."""
    live = {
        each["name"]: each.get("image", "") for each in containers(seen.live.version.snapshot["template"])
    }
    tags = {Image.parse(image).revision for image in live.values()}
    return all(live.get(name) == image if name else image in tags for name, image in images.items())


def _canary_matches(wanted: Goal, ours: str, seen: Observation) -> bool:
    if wanted.kind == "no canary":
        return seen.canary is None
    return seen.canary is not None and (seen.canary.version.rollout, seen.canary.desired) == (
        ours,
        wanted.count,
    )


def _superseded(detail: str) -> ChangeStatus:
    return ChangeStatus(state="superseded", detail=detail)
