"""Plans a resize, a setting or a suspension as a commit. Git's value is the one that it replaces."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

from backends.contract import Change, Json, Observation, Owned, Prepared, Stale, Undo
from backends.git import editing, reverting
from backends.git.fixed import Fixed, command_for_before, fixed_in, words_before
from backends.git.planner import CommitPlanner, replaces_unsynced
from backends.git.reverting import Facts, NotFoundInGit, same
from backends.git.service import GitService
from backends.git.undoing import commit_of
from backends.kubernetes import fields, resizing, values
from backends.kubernetes.plans import REPLICAS, UndoRecord

UNDO_KEY = "commit"  # holds the cluster's own record, with the old values that Git had


def as_commit(record: Json) -> Json | None:
    """The undo record that a direct change would have if it had been a commit."""
    if record.keys() & {values.UNDO_KEY, resizing.UNDO_KEY, fields.UNDO_KEY}:
        return {UNDO_KEY: record}
    edits = UndoRecord.model_validate(record).edits if "edits" in record else ()
    if [each.path for each in edits] == [REPLICAS]:
        return {"git": {"ours": edits[0].after, "replicas": edits[0].before}}
    return None


@dataclass(frozen=True)
class Fixing:
    service: GitService
    planner: CommitPlanner

    async def put_back(self, change: Undo, seen: Observation) -> Prepared:
        record, back_to = change.record[UNDO_KEY], (change.back_to or {}).get(UNDO_KEY)
        ours = list(fixed_in(record))
        if ours[1:]:  # Only a resize has several fields, and not all of them need be due.
            due = change.only or [each.path for each in ours if each.before != each.after]
            ours = [each for each in ours if each.path in due]
        undo = Undo(record=record, back_to=back_to, only=tuple(each.path for each in ours))
        return await self.plan(undo, seen, ours)

    async def plan(self, change: Change, seen: Observation, ours: Sequence[Fixed] = ()) -> Prepared:
        """A put-back needs Git to have the values of `ours` still, whatever the cluster runs."""
        service, direct = self.service, await self.service.access.writer.rehearse(change)
        start, live = await self.planner.start(seen), list(fixed_in(direct.undo or {}))
        survey, outlook, by_pull_request = await self.planner.survey(start)
        if live[0].is_config and survey.own and not reverting.holds(survey, live[0].key[0]):
            return await service.cluster.prepare(change)  # Git does not have that ConfigMap
        try:
            held = editing.held(survey, [each.key for each in (*ours, *live)])
        except NotFoundInGit as why:
            if direct.steps or ours:
                raise self._refusal(direct, why) from None
            return direct
        if gone := next((each for each in ours if not same(each.key, held[each.key], each.after)), None):
            raise Stale(f"Git has {gone.words(held[gone.key])}, not {gone.words(gone.after)}.")
        live = [e for e in live if e.path in {o.path for o in ours}] if ours else _asked(live, held)
        if not direct.steps and all(same(each.key, held[each.key], each.after) for each in live):
            return direct
        try:
            found = await editing.edit(survey, {each.key: each.after for each in live})
        except NotFoundInGit as why:
            raise self._refusal(direct, why) from None
        # The cluster respells a size, and the verdict goes by the cluster.
        asked = {each.path: each.after for each in live if not each.key[0]}
        found = replace(found, fields=(found.fields if direct.steps else {}) | asked)
        command = None if ours else command_for_before(live, service.target.service)
        found.way_back = command and f"{command} in {service.target.environment}"
        title = f"Set {service.target.service} to {direct.after}"
        direct = _against_git(direct, live, held)
        return await commit_of(self.planner, direct, found, start, survey, outlook, by_pull_request, title)

    def _refusal(self, direct: Prepared, why: NotFoundInGit) -> Owned:
        return Owned(
            f"I can't make that {direct.after} by a commit, since {why}. Change it in "
            f"{self.service.source.slug}.",
            can_pause=self.service.placement.emergency_pause,
        )


def _asked(live: Sequence[Fixed], held: Facts) -> list[Fixed]:
    """A request that stays as it runs is written only if Git has another limit, which it may not fit."""
    apart = {e.label for e in live if e.verb and e.after and not same(e.key, held[e.key], e.before)}
    return [
        each
        for each in live
        if each.verb or each.before != each.after or each.label.removesuffix("request ") in apart
    ]


def _against_git(direct: Prepared, live: Sequence[Fixed], held: Facts) -> Prepared:
    """The cluster's plan, with the words and the undo record of what the commit replaces."""
    record = copy.deepcopy(direct.undo or {})
    update: dict[str, object] = {"undo": {UNDO_KEY: record}}
    if not (apart := [each for each in live if not same(each.key, held[each.key], each.before)]):
        return direct.model_copy(update=update)
    in_git = [each for each in fixed_in(record) if each.key in {other.key for other in apart}]
    for each in in_git:
        each.replaces(held[each.key])
    unmoved = {each.name for each in apart if same(each.key, each.before, each.after)}
    undone = words_before(each for each in fixed_in(record) if each.verb)
    update |= {
        "before": direct.before if direct.steps else undone,
        "undone": undone,
        "differences": (
            *(each for each in direct.differences if each.field not in unmoved),
            *(each.difference() for each in in_git if each.name in unmoved),
        ),
        "warnings": (*direct.warnings, replaces_unsynced(words_before(in_git), words_before(apart))),
    }
    return direct.model_copy(update=update)
