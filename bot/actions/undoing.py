"""Plans that undo some of one service's changes, and keep the rest."""

import re
from collections.abc import Sequence
from itertools import islice
from math import inf

from backends.contract import REPLICAS, SUSPENDED, Change, Scale, Suspend, Undo
from bot.actions import restoring
from bot.actions.view import CoreView
from bot.domain import afterwards, going_back, schedules, traits
from bot.domain.going_back import Entry, Wanted
from bot.domain.history import GOOD, History, Period
from bot.domain.ledger import IMAGE, UNWELL, Overtaken, Write, change_sets, decisions
from bot.domain.plans import Plan
from bot.domain.quantities import counted, span
from bot.domain.replies import NothingToDo, Refusal, code

MOST_NAMED = 5  # change sets
MOST_FIELDS = 8


async def plan(
    chosen: Sequence[Write],
    history: History,
    view: CoreView,
    *,
    kind: str | None = None,
    routine: bool = False,
    past_barriers: bool = True,
) -> Plan:
    """`chosen` is newest first, and of one aspect. `kind` narrows it to the fields of that kind."""
    writes, sets = await view.changes(), change_sets(chosen)
    notes = [
        f"Undoes this, from {span(history.now - each.lead.at)} ago: {each.in_plain_text}."
        for each in change_sets(write for whole in sets for write in whole.undoable)
    ]
    if rest := notes[MOST_NAMED:]:
        notes[MOST_NAMED:] = [f"And {counted(len(rest), 'earlier change')}."]
    if all(each.why_final for each in chosen):
        raise Refusal(sets[0].lead.why_final or "")
    title = f"Undo {'a change' if len(sets) == 1 else 'changes'} to {view.service.name}"
    if chosen[0].kind == "silence":
        lifting = await view.prepare(Undo(record=chosen[0].undo or {}))
        return Plan(
            title=title, prepared=lifting, traits=traits.silence(lifting, lift=True), notes=tuple(notes)
        )
    going, staying = _going(chosen, writes, kind, view)
    wanted, ended = going_back.wanted(going, writes), restoring.ended_overrides(going, writes)
    staying += ended
    last = next((each for each in writes if each.kind != "restart"), chosen[0])
    if last.life == "lift" and last.user and last.change_set != chosen[0].change_set:
        staying.append("The last undo only ended a timed change, which I do not bring back. This is older.")
    staying += _later_changes(going, writes)
    try:
        if REPLICAS in wanted:
            undo = await _count(title, wanted[REPLICAS], writes, view)
        elif SUSPENDED in wanted:
            undo = await _schedule(title, wanted[SUSPENDED], view)
        else:
            undo = await _state(title, going, history, view, routine=routine, past_barriers=past_barriers)
    except NothingToDo:
        if ended:  # it has its lasting values, but is not as it was
            raise NothingToDo(" ".join([f"There is nothing to write to {view.service}.", *ended])) from None
        raise
    words = {"notes": (*notes, *undo.notes), "warnings": (*staying, *undo.warnings)}
    return restoring.finished(undo.titled(title, noun="Undo").model_copy(update=words), going, writes)


def crossing(barriers: Sequence[str]) -> str | None:
    words = f"This crosses a rollback barrier ({', '.join(barriers)}). Databases are not rolled back."
    return words if barriers else None


def _going(
    chosen: Sequence[Write], writes: Sequence[Write], kind: str | None, view: CoreView
) -> tuple[list[Entry], list[str]]:
    """The entries that can be taken back, and a warning of each that stays."""
    ids, going = {each.id for each in chosen}, list[Entry]()
    staying = [
        f"This stays: {e.in_plain_text}. {e.why_final}" for e in chosen if e.why_final and e.kind != "restart"
    ]
    overtakers: list[Write] = []
    for entry in going_back.entries(each for each in chosen if each.kind == "restart" or not each.why_final):
        address = entry[1]
        if kind not in (None, "image", address.kind) and (kind, address.kind) != ("config", "stamp"):
            continue
        if not (later := going_back.overtaker(entry, ids, writes)):
            going.append(entry)
        elif address == IMAGE:  # the rest of a release never ran with another image
            raise Overtaken(later, ids)
        elif address.kind != "stamp":
            overtakers.append(later)
            staying.append(f"{address.path} stays, since it was changed again: {later.in_plain_text}.")
    if any(address.kind != "stamp" for _, address in going):
        return going, list(dict.fromkeys(staying))
    fields = {address for each in chosen for address in each.addresses}
    overtakers += [e for e in decisions(writes) if e.id > chosen[0].id and fields & set(e.addresses)]
    overtakers += [each for each in writes if ids & set(each.undoes)]
    if overtakers:
        raise Overtaken(overtakers[0], ids)
    raise NothingToDo(f"That change to {view.service} was for a set time, and it has ended already.")


def _later_changes(going: Sequence[Entry], writes: Sequence[Write]) -> list[str]:
    """The service may never have run with those and the earlier values together."""
    taken = [each for each, _ in going if each.aspect == "state"]
    oldest, sets = min((each.id for each in taken), default=inf), {each.change_set for each in taken}
    later = (
        e for e in decisions(writes) if e.id > oldest and e.aspect == "state" and e.change_set not in sets
    )
    back = {address for _, address in going}
    fields = dict.fromkeys(
        a.path for _, a in going_back.entries(later) if a.kind != "stamp" and a not in back
    )
    names = ", ".join(islice(fields, MOST_FIELDS)) + (" and more" if len(fields) > MOST_FIELDS else "")
    return [f"This keeps the later changes to {names}."] if fields else []


async def _state(
    title: str,
    going: Sequence[Entry],
    history: History,
    view: CoreView,
    *,
    routine: bool,
    past_barriers: bool,
) -> Plan:
    service, writes, seen = view.service, await view.changes(), await view.observe()
    warnings, base = _was_unwell(going, history, writes, view), _release_before(going, history, view)
    barriers = history.barriers_after(base.release) if base else []
    if base and barriers and not past_barriers:
        raise Refusal(
            f"Going back to {(old := base.version.revision)} crosses a rollback barrier "
            f"({', '.join(barriers)}). To do that anyway: ",
            code(f"rollback {service.name} to {old} in {service.environment}"),
        )  # fmt: skip
    usual, one_set = history.default_target(seen), len({each.change_set for each, _ in going}) == 1
    if routine and not base:  # the very template that ran, so that any of its pods that still serve are kept
        base = next((history.period(each.left) for each, _ in reversed(going) if each.left), None)
    routine = routine or bool(one_set and base and usual and usual.id == base.release)
    restore, lost = await restoring.restore(going, base, history, writes, view)
    prepared = await view.prepare(restore)
    if not prepared.steps:
        raise Refusal(lost[0]) if lost else NothingToDo(f"{service} is already as it was before that change.")
    if restore.only and prepared.version and prepared.version.revision != prepared.before:
        raise Refusal(f"{service} is on a platform that cannot undo that alone. Roll it back instead.")
    prepared = restoring.labelled(await restoring.with_values(prepared, restore, view), view)
    undo = Plan(
        title=title,
        prepared=prepared,
        traits=traits.undo(prepared, routine=routine),
        confirm=crossing(barriers),
        warnings=(*warnings, *lost),
    )
    return afterwards.of_restore(undo, seen)


def _was_unwell(
    going: Sequence[Entry], history: History, writes: Sequence[Write], view: CoreView
) -> list[str]:
    service, newest, oldest = view.service, going[0][0], going[-1][0]
    if any(address == IMAGE for _, address in going):
        return []
    edited = (each.left for each, address in reversed(going) if address.is_in_template)
    before = history.period(next(edited, None))
    if oldest.state_before in UNWELL:
        was = f"{service} was {oldest.state_before} before that change too"
    elif not before or before.health in GOOD:
        return []
    else:  # old instances keep a stuck rollout from counting as failing
        fate = "failed" if before.failure else "was never seen healthy"
        was = f"{service} {fate} as it was before that change"
        if not before.left:
            return [f"{was}."]
    if not any(each.id > newest.id and each.aspect == "state" for each in decisions(writes)):
        raise Refusal(
            f"{was}, so undoing it is no way back to health. To go back further, try ",
            code(f"rollback {service.name}"), ".",
        )  # fmt: skip
    return [f"{was}."]


def _release_before(going: Sequence[Entry], history: History, view: CoreView) -> Period | None:
    """The period that the oldest of the releases replaced, unless its release is live again."""
    if not (releases := [each for each, address in going if address == IMAGE]):
        return None
    if not (left := history.period(releases[-1].left)):
        raise restoring.too_old(view)
    if left.release == history.periods[-1].release:
        return None
    release = next(each for each in history.releases if each.id == left.release)
    if release.health not in GOOD or left.health == "failed":
        why = left.failure or release.failure
        raise Refusal(
            f"That would return {view.service} to {left.version.revision}, which ",
            f"failed: {why}" if why else "was never seen healthy.",
        )
    return left


async def _schedule(title: str, wanted: Wanted, view: CoreView) -> Plan:
    resume, schedule = wanted.source.after == "suspended", (await view.observe()).schedule
    if not schedule or not (prepared := await view.prepare(Suspend(suspended=not resume))).steps:
        raise NothingToDo(f"{view.service} is already as it was before that change.")
    notes = tuple(schedules.effects(schedule, view.now, resume=resume, lasts=None))
    return Plan(
        title=title, prepared=prepared, traits=traits.suspension(prepared, resume=resume), notes=notes
    )


async def _count(title: str, wanted: Wanted, writes: Sequence[Write], view: CoreView) -> Plan:
    service, seen, source = view.service, await view.observe(), wanted.source
    # A timed count that has ended and its put-back cancel out. Reversing only the second would revive it.
    latest = next(each for each in writes if each.stands_on(REPLICAS))
    now, by_record = seen.live.desired, source.undo and latest.undo
    if (seen.autoscaler or source.autoscaled) and not by_record:
        who = seen.autoscaler or "An autoscaler"
        raise Refusal(f"{who} sets the count of {service}. Scale it to the count that you want.")
    first = re.match(r"\d+", source.before)
    count = int(first[0]) if first else now
    service.check_replicas(count)
    change: Change = Undo(record=by_record, back_to=source.undo) if by_record else Scale(replicas=count)
    prepared = await view.prepare(change)
    if not prepared.steps:
        raise NothingToDo(f"{service} has {counted(count, 'replica')} again already.")
    scale = Plan(
        title=title,
        prepared=prepared,
        traits=traits.scale(prepared, up=count >= now),
        confirm=afterwards.risk_of_scale(now, count, canary=bool(seen.canary)),
        replicas=None if by_record else count,
    )
    if seen.autoscaler and prepared.verify == "write":
        note = (
            f"This changes only the autoscaler, which then decides whether to keep {counted(now, seen.noun)}."
        )
        return scale.model_copy(update={"notes": (note,)})
    return afterwards.of_scale_down(scale, seen, count) if count < now else scale
