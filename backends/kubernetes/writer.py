"""The contract's Writer: picks the plan for a change, and says whether a written one stands."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from backends.cancellation import gather
from backends.contract import (
    Attempt,
    Change,
    ChangeStatus,
    Deploy,
    Json,
    Observation,
    Planner,
    Prepared,
    PromoteCanary,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    SetFields,
    StartCanary,
    Step,
    Undo,
)
from backends.fields import changed_since
from backends.kubernetes import canary, fields, rollouts, scaling, steps
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref, counted
from backends.kubernetes.plans import Draft, Goal
from backends.kubernetes.reader import Reader
from backends.kubernetes.restore import restore
from backends.kubernetes.rollouts import PlanBuilder
from backends.oci import Registries

LIVE, PENDING = ChangeStatus(state="live"), ChangeStatus(state="pending")


async def _undo(builder: PlanBuilder, change: Undo) -> Prepared:
    if fields.UNDO_KEY in change.record:
        return await fields.put_back(builder, change.record)
    return await scaling.undo(builder, change)


_Plan = Callable[[PlanBuilder, Any], Awaitable[Prepared]]
_PLANS: Mapping[type[Change], _Plan] = {
    Deploy: rollouts.deploy,
    Restore: restore,
    Restart: rollouts.restart,
    Scale: scaling.scale,
    SetFields: fields.set_fields,
    Undo: _undo,
    StartCanary: canary.start,
    RemoveCanary: canary.remove,
    PromoteCanary: canary.promote,
}


def refusals(location: Location) -> dict[type[Change], str]:
    """The changes that this workload cannot have, and why."""
    found: dict[type[Change], str] = {}
    if why := location.kind.why_unscalable:
        found[Scale] = f"{location.workload} {why}, so it cannot be scaled."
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

    @cached_property
    def changes(self) -> Mapping[type[Change], Planner]:
        lacking = refusals(self.reader.location)
        return {kind: partial(self._prepare, plan) for kind, plan in _PLANS.items() if kind not in lacking}

    async def _prepare(self, plan: _Plan, change: Change, pause_sync: bool) -> Prepared:
        state = await self.reader.state()
        builder = PlanBuilder(self.reader, self.registries, self.gitops, state, Draft(pause_sync))
        return await plan(builder, change)

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        return await steps.apply(self.reader.api, step, attempt)

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        return await steps.landed(self.reader.api, step, operation, intent)

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        wanted, location = Goal.model_validate(goal), self.reader.location
        for receipt in receipts:
            if not receipt.get("tidy", True):  # the connection broke between the two patches
                await steps.release_fields(self.reader.api, Ref(*receipt["ref"]))
        written = {Ref(*receipt["ref"]): receipt for receipt in receipts if "generation" in receipt}
        if seen.identity != wanted.uid:
            return _superseded(f"{location.workload} was deleted and made again.")
        if seen.generation < written.get(location.workload, {}).get("generation", 0):
            return PENDING  # read before our write
        if wanted.kind == "edits":
            return await self._edits(wanted, seen)
        # Admission may have stored something other than the dry run showed.
        subject = location.canary if wanted.kind == "canary" and location.canary else location.workload
        ours = written.get(subject, {}).get("rollout", wanted.rollout)
        if wanted.kind == "rollout":
            live = seen.live.version
            if live.rollout == ours:
                return await self._edits(wanted, seen) if wanted.edits else LIVE
            by = f" with {live.tool}" if live.tool else ""
            return _superseded(f"Someone changed {location.workload}{by}, and it now runs {live.revision}.")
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


def _canary_matches(wanted: Goal, ours: str, seen: Observation) -> bool:
    if wanted.kind == "no canary":
        return seen.canary is None
    return seen.canary is not None and (seen.canary.version.rollout, seen.canary.desired) == (
        ours,
        wanted.count,
    )


def _superseded(detail: str) -> ChangeStatus:
    return ChangeStatus(state="superseded", detail=detail)
