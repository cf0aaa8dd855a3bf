"""The contract's Writer: picks the plan for a change, and says whether a written one stands."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from backends.contract import (
    Attempt,
    Change,
    Deploy,
    Json,
    Observation,
    Prepared,
    PromoteCanary,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    Standing,
    Step,
    Undo,
)
from backends.kubernetes import canary, rollouts, scaling, steps
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.objects import Ref, counted
from backends.kubernetes.plans import Draft, Goal
from backends.kubernetes.reader import Reader
from backends.kubernetes.restore import restore
from backends.oci import Registries

LIVE, PENDING = Standing(state="live"), Standing(state="pending")


@dataclass(frozen=True)
class KubernetesWriter:
    reader: Reader
    registries: Registries
    gitops: GitOps

    async def prepare(self, change: Change, *, pause_sync: bool = False) -> Prepared:
        state = await self.reader.state()
        builder = rollouts.PlanBuilder(self.reader, self.registries, self.gitops, state, Draft(pause_sync))
        match change:
            case Deploy(canary=int(count)):
                return await canary.start(builder, change, count)
            case Deploy():
                return await rollouts.deploy(builder, change)
            case Restore():
                return await restore(builder, change)
            case Restart():
                return await rollouts.restart(builder)
            case Scale():
                return await scaling.scale(builder, change)
            case Undo():
                return await scaling.undo(builder, change)
            case RemoveCanary():
                return await canary.remove(builder)
            case PromoteCanary():
                return await canary.promote(builder)

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        return await steps.apply(self.reader.api, step, attempt)

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        return await steps.landed(self.reader.api, step, operation, intent)

    async def standing(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> Standing:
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
                return LIVE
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

    async def _edits(self, wanted: Goal, seen: Observation) -> Standing:
        workload = self.reader.location.workload
        refs = list(dict.fromkeys([workload, *(edit.ref for edit in wanted.edits)]))
        items = dict(zip(refs, await asyncio.gather(*map(self.reader.api.find, refs)), strict=True))
        for edit in wanted.edits:
            if not edit.stands(items[edit.ref]):
                return _superseded(
                    f"Someone changed the {edit.path[-1]} of {edit.ref} after Handrail set it."
                )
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
        return Standing(
            state="pending", detail=f"The autoscaler has not set the count to {wanted.count} yet."
        )


def _canary_matches(wanted: Goal, ours: str, seen: Observation) -> bool:
    if wanted.kind == "no canary":
        return seen.canary is None
    return seen.canary is not None and (seen.canary.version.rollout, seen.canary.desired) == (
        ours,
        wanted.count,
    )


def _superseded(detail: str) -> Standing:
    return Standing(state="superseded", detail=detail)
