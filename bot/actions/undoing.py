"""Plans that undo some recorded changes of one service, and keep the rest."""

from collections.abc import Sequence

from backends.contract import Change, ConfigEdit, Restore, Scale, Suspend, Undo
from bot.actions.slots.revisions import LAST_OF_KIND
from bot.actions.view import CoreView
from bot.domain import afterwards, schedules, traits
from bot.domain.calls import Options, call_on
from bot.domain.changes import BY_RECORD, UNWELL, Noted, lasting
from bot.domain.history import GOOD, History
from bot.domain.plans import Plan
from bot.domain.quantities import counted, span
from bot.domain.replies import NothingToDo, Refusal, call_button, code

MOST_NAMED = 5


def last(changes: Sequence[Noted], target: str) -> Noted | None:
    """Of changes newest first, the one that a target such as `last-change` means."""
    kind = LAST_OF_KIND.get(target)
    return next((each for each in lasting(changes) if not kind or each.is_of(kind)), None)


async def of_last(target: str, history: History, view: CoreView) -> Plan:
    service, kind = view.service, LAST_OF_KIND.get(target)
    changes = [each for each in await view.changes() if each.kind != "replicas" or view.handles(Scale)]
    changes = [each for each in changes if not each.has_ended(view.now)]
    if not (change := last(changes, target)):
        what = f"change of {kind}" if kind else "change"
        raise Refusal(f"I have seen no {what} to {service}, so there is nothing to undo.")
    if change.why_final:
        other = next((each for each in changes if not each.why_final), None)
        undo = other and call_on(service.target, "rollback", Options(changes=(other.id,)))
        raise Refusal(
            f"The last change to {service} is this: ", change.happening, f". {change.why_final}",
            buttons=[call_button("undo", "Undo the change before it", undo)] if undo else [],
        )  # fmt: skip
    return await plan([change], history, view, kind=kind)


async def plan(
    chosen: Sequence[Noted],
    history: History,
    view: CoreView,
    *,
    kind: str | None = None,
    routine: bool = False,
    past_barriers: bool = True,
) -> Plan:
    """`chosen` is newest first, and all of one kind if that is in BY_RECORD."""
    service = view.service
    if why := next(filter(None, (each.why_final for each in chosen)), None):
        raise Refusal(why)
    notes = [f"Undoes this, from {span(history.now - c.at)} ago: {c.in_plain_text}." for c in chosen]
    if rest := notes[MOST_NAMED:]:
        notes[MOST_NAMED:] = [f"And {counted(len(rest), 'earlier change')}."]
    if chosen[0].kind == "replicas":
        return await _count(chosen, tuple(notes), view)
    if chosen[0].kind in BY_RECORD:
        return await _beside_the_template(chosen, tuple(notes), view)
    changes, seen = await view.changes(), await view.observe()
    restore, warnings, barriers = _restore(chosen, changes, history, view, kind)
    if barriers and not past_barriers:
        raise Refusal(
            f"Going back to {(old := restore.version.revision)} crosses a rollback barrier "
            f"({', '.join(barriers)}). To do that anyway: ",
            code(f"rollback {service.name} to {old} in {service.environment}"),
        )  # fmt: skip
    prepared = await view.prepare(restore)
    if not prepared.steps:
        raise NothingToDo(f"{service} is as it was before that, or a later change has replaced it.")
    if restore.only and prepared.version and prepared.version.revision != prepared.before:
        raise Refusal(f"{service} is on a platform that cannot undo that alone. Roll it back instead.")
    if prepared.before == prepared.after:
        what = "config" if all(each.kind == "config" for each in chosen) else "edit"
        live = prepared.before
        labels = {
            "config": (f"{live}, changed config", f"{live}, earlier config"),
            "edit": (f"{live}, edited", f"{live}, before the edit"),
        }
        prepared = prepared.model_copy(update=dict(zip(("before", "after"), labels[what], strict=True)))
    usual = history.default_target(seen)
    only_the_release = [each.kind for each in chosen] == ["image"] and not restore.only
    routine = routine or bool(
        only_the_release and usual and usual.version.artifact == restore.version.artifact
    )
    undo = Plan(
        title=f"Undo {'a change' if len(chosen) == 1 else 'changes'} to {service.name}",
        prepared=prepared,
        traits=traits.undo(prepared, routine=routine),
        confirm=crossing(barriers),
        notes=tuple(notes),
        warnings=warnings,
    )
    return afterwards.of_restore(undo, seen)


def crossing(barriers: Sequence[str]) -> str | None:
    words = f"This crosses a rollback barrier ({', '.join(barriers)}). Databases are not rolled back."
    return words if barriers else None


def net_config(changes: Sequence[Noted]) -> tuple[ConfigEdit, ...]:
    """Of changes newest first, what they came to for each key."""
    found: dict[tuple[str, str], ConfigEdit] = {}
    for edit in (edit for change in changes for edit in change.config):
        later = found.get((edit.source, edit.key), edit)
        found[edit.source, edit.key] = later.model_copy(update={"before": edit.before})
    return tuple(edit for edit in found.values() if edit.before != edit.after)


def _restore(
    chosen: Sequence[Noted], changes: Sequence[Noted], history: History, view: CoreView, kind: str | None
) -> tuple[Restore, tuple[str, ...], list[str]]:
    service, config, oldest = view.service, net_config(chosen), chosen[-1]
    later = [each for each in lasting(changes) if each.id > chosen[0].id and each.kind not in BY_RECORD]
    warnings: tuple[str, ...] = ()
    if oldest.kind != "image" and oldest.state_before in UNWELL:
        was = f"{service} was {oldest.state_before} before that change too"
        if not later:
            raise Refusal(
                f"{was}, so undoing it is no way back to health. Try ", code(f"rollback {service.name}"), "."
            )
        warnings = (f"{was}.",)
    templates = [each for each in chosen if each.left]
    if not (templates and (left := templates[-1].left)):
        return Restore(version=history.periods[-1].version, only="edits", config=config), warnings, []
    left, since = history.as_now(left), templates[0].entered
    moves_image = any(each.kind == "image" for each in templates) and kind not in ("env", "resources")
    overtaken = any(each.kind == "image" for each in later)
    if not moves_image:
        only = kind if kind in ("env", "resources") else "edits"
        restore = Restore.model_validate(
            {"version": left.version, "keep_edits_since": since, "only": only, "config": config}
        )
        return restore, warnings, []
    release = next((each for each in history.releases if each.id == left.release), None)
    if overtaken:
        way = code(f"rollback {service.name} to {left.version.revision} in {service.environment}")
        raise Refusal(
            f"{service} has had another release since, so that one cannot be undone alone. Try ", way, "."
        )
    if left.release != history.periods[-1].release and (
        not release or release.health not in GOOD or left.health == "failed"
    ):
        why = left.failure or (release and release.failure)
        raise Refusal(
            f"That would return {service} to {left.version.revision}, which ",
            f"failed: {why}" if why else "was never seen healthy.",
        )
    keep = since if any(each.left for each in later) else None
    restore = Restore(version=left.version, keep_edits_since=keep, config=config)
    return restore, warnings, history.barriers_after(left.release)


async def _beside_the_template(chosen: Sequence[Noted], notes: tuple[str, ...], view: CoreView) -> Plan:
    service, title = view.service, f"Undo a change to {view.service.name}"
    if chosen[0].kind == "silence":
        lifting = await view.prepare(Undo(record=chosen[0].undo or {}))
        return Plan(title=title, prepared=lifting, traits=traits.silence(lifting, lift=True), notes=notes)
    resume, schedule = chosen[-1].after == "suspended", (await view.observe()).schedule
    if not schedule or schedule.suspended != resume:
        raise NothingToDo(f"{service} is as it was before that.")
    prepared = await view.prepare(Suspend(suspended=not resume))
    notes += tuple(schedules.effects(schedule, view.now, resume=resume, lasts=None))
    return Plan(
        title=title, prepared=prepared, traits=traits.suspension(prepared, resume=resume), notes=notes
    )


async def _count(chosen: Sequence[Noted], notes: tuple[str, ...], view: CoreView) -> Plan:
    service, seen, wanted = view.service, await view.observe(), int(chosen[-1].before)
    if seen.autoscaler and (len(chosen) > 1 or not chosen[0].undo):
        raise Refusal(f"{seen.autoscaler} sets the count of {service}. Scale it to the count that you want.")
    if not seen.autoscaler and wanted != seen.live.desired != int(chosen[0].after):
        raise Refusal(f"{service} was scaled again since, to {seen.live.desired}. Undo that, or scale it.")
    service.check_replicas(wanted)
    change: Change = Undo(record=chosen[0].undo) if chosen[0].undo else Scale(replicas=wanted)
    prepared = await view.prepare(change)
    if not prepared.steps:
        raise NothingToDo(f"{service} has {counted(wanted, 'replica')} again already.")
    scale = Plan(
        title=f"Undo a change to {service.name}",
        prepared=prepared,
        traits=traits.scale(prepared, up=wanted >= seen.live.desired),
        confirm=afterwards.risk_of_scale(seen.live.desired, wanted, canary=bool(seen.canary)),
        replicas=None if chosen[0].undo else wanted,
        notes=notes,
    )
    return afterwards.of_scale_down(scale, seen, wanted) if wanted < seen.live.desired else scale
