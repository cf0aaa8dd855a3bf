"""Plans a resize, a setting or a suspension as a commit."""

from dataclasses import dataclass
from typing import Any

from backends.contract import Change, Observation, Owned, Prepared, Undo
from backends.git import editing, reverting
from backends.git.planner import CommitPlanner
from backends.git.reverting import NotFoundInGit
from backends.git.service import GitService
from backends.git.undoing import commit_of, moved_fields
from backends.kubernetes.plans import Goal

UNDO_KEY = "commit"  # holds the cluster's own record


@dataclass(frozen=True)
class Fixing:
    service: GitService
    planner: CommitPlanner

    async def put_back(self, change: Undo, seen: Observation) -> Prepared:
        inner = {"record": change.record[UNDO_KEY], "back_to": (change.back_to or {}).get(UNDO_KEY)}
        return await self.plan(change.model_copy(update=inner), seen)

    async def plan(self, change: Change, seen: Observation) -> Prepared:
        service, direct = self.service, await self.service.access.writer.rehearse(change)
        if not direct.steps:
            return direct
        start = await self.planner.start(seen)
        survey, outlook, by_pull_request = await self.planner.survey(start)
        edits, fields = (
            Goal.model_validate(direct.goal).edits,
            moved_fields(seen.live.version, direct.version),
        )
        config = [str(each.ref) for each in edits if each.ref.kind == "ConfigMap"]
        if config and survey.own and not reverting.holds(survey, config[0]):  # Git does not have it
            return await service.cluster.prepare(change)
        values: dict[editing.Key, Any] = {("", name): value for name, value in fields.items()}
        for each in edits:
            suspends = each.path[-1] == editing.SUSPEND and each.ref.kind != "ConfigMap"
            values[str(each.ref), each.path[-1]] = bool(each.after) if suspends else each.after
        try:
            found = await editing.edit(survey, values)
        except NotFoundInGit as why:
            raise Owned(
                f"I can't make that {direct.after} by a commit, since {why}. Change it in "
                f"{service.source.slug}.",
                can_pause=service.placement.emergency_pause,
            ) from None
        # The cluster respells a size, and the verdict goes by the cluster.
        found.fields |= fields
        title = f"Set {service.target.service} to {direct.after}"
        plan = await commit_of(self.planner, direct, found, start, survey, outlook, by_pull_request, title)
        return plan.model_copy(update={"undo": direct.undo and {UNDO_KEY: direct.undo}})
