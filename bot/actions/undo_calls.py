"""Which operations a `rollback`, an `undo` or a `rollback since` comes to, chosen for the whole card."""

from collections.abc import Iterable, Mapping, Sequence
from zoneinfo import ZoneInfo

from backends.cancellation import gather
from backends.contract import Scale
from bot.actions.base import Spread
from bot.actions.moments import moment_of
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND, LAST_STABLE
from bot.actions.view import CardView
from bot.config.resolved import Service
from bot.domain import going_back, together
from bot.domain.calls import Call, Options, call_on
from bot.domain.history import History
from bot.domain.ledger import ASPECTS, Overtaken, Write, change_sets, decided_since, decisions
from bot.domain.replies import NotApplicable, NothingToDo, Refusal, call_button, code, when

MOST_UNDONE = 500  # writes in one period
Calls = Sequence[tuple[Service, Call]]
Past = Mapping[str, Sequence[Write]]  # by service


async def expand(calls: Calls, view: CardView) -> Spread:
    call = calls[0][1]
    target, calls = call.arguments.get("target", LAST_STABLE), calls[::-1] if view.group else calls
    if call.arguments.get("since") and not call.options.changes:
        return await _since(calls, view)
    undoes = call.options.changes or target in (LAST_CHANGE, *LAST_OF_KIND)
    if not (undoes or (view.group and target == LAST_STABLE)):
        return Spread(list(calls))
    services = [each for each, _ in calls]
    histories = dict(
        zip((each.name for each in services), await gather(*map(view.catch_up, services)), strict=True)
    )
    past = {each.name: await view.changes(each) for each in services}
    if call.options.changes:
        named = [each for some in past.values() for each in some if each.id in call.options.changes]
        return Spread(_undoing(calls, past, named) or list(calls))
    if undoes:
        return Spread(_undoing(calls, past, _last(services, past, target, view)))
    return _group(calls, histories, past, view)


def _undoing(calls: Calls, past: Past, chosen: Sequence[Write]) -> list[tuple[Service, Call]]:
    """Each change set goes whole. A count goes first, since its plan may be bound to the template."""
    found = []
    for service, call in calls:
        own = going_back.with_their_sets(chosen, past[service.name])
        kind = LAST_OF_KIND.get(call.arguments.get("target", ""), "image")
        only = call.options.aspect or {"image": None, "replicas": "replicas"}.get(kind, "state")
        for aspect in (each for each in ASPECTS if only in (None, each)):
            some = [each for each in own if each.aspect == aspect]
            if any(each.kind != "restart" for each in some):
                found.append((service, call.with_options(changes=tuple(e.id for e in some), aspect=aspect)))
    return found


def _last(services: Sequence[Service], past: Past, target: str, view: CardView) -> list[Write]:
    """The change that a target such as `last-change` means, on each service that it reached."""
    kind, where = LAST_OF_KIND.get(target), f"{view.group or services[0].name} in {services[0].environment}"

    def candidates(service: Service) -> Iterable[Write]:
        for each in decisions(past[service.name]):
            if not each.has_ended(view.now) and (each.kind != "replicas" or view.handles(service, Scale)):
                yield each

    found = [[e for e in candidates(service) if not kind or e.is_of(kind)] for service in services]
    if not (last := [each[0] for each in found if each]):
        what = f"change of {kind}" if kind else "change"
        raise NothingToDo(f"I have seen no {what} to {where} that still stands, so there is nothing to undo.")
    newest = max(last, key=lambda each: each.id)
    if not (whole := change_sets(going_back.with_their_sets([newest], past[newest.service]))[0]).undoable:
        service = next(each for each in services if each.name == newest.service)
        other = next((each for each in candidates(service) if not each.why_final), None)
        undo = other and call_on(other, "rollback", Options(changes=(other.id,)))
        raise Refusal(
            f"The last change to {where} is this: ", whole.happening, f". {newest.why_final}",
            buttons=[call_button("undo", "Undo the change before it", undo)] if undo else [],
        )  # fmt: skip
    return together.alongside(newest, last)


def _group(calls: Calls, histories: Mapping[str, History], past: Past, view: CardView) -> Spread:
    """A field that several members share gets one value, since they all take back the same change sets."""
    place, everything = calls[0][0].environment, [each for some in past.values() for each in some]
    released = max((each.id for each in everything if each.kind == "image"), default=0)
    suspects = [
        each
        for service, _ in calls
        for each in going_back.suspects(
            past[service.name],
            histories[service.name],
            view.state(service),
            service.rules.verify.stable_after,
        )
    ]
    if edited := {each.service for each in suspects if each.id > released}:
        shared = [each for each in suspects if each.service in edited and each.kind == "config"]
        return Spread(
            [
                pair
                for service, call in calls
                for pair in (
                    [(service, call)] if service.name in edited else _following(service, call, past, shared)
                )
            ]
        )
    settled = min(each.rules.verify.stable_after for each, _ in calls)
    if not (way := together.way_back(histories, together.releases(everything, settled))):
        raise (Refusal if released else NotApplicable)(
            f"I know no earlier versions of {view.group} that ran well together in {place}. ",
            "Roll back one service, or choose: ", code(f"rollback {view.group} to REVISION in {place}"),
        )  # fmt: skip
    going = [
        write
        for name, release in way.items()
        for write, _ in going_back.to_period(release.period, histories[name], past[name], None).going
        if write.kind in ("image", "config")
    ]
    found = Spread(notes=[f"These versions ran together in {place}."])
    for service, call in calls:
        if release := way.get(service.name):
            sets = tuple(dict.fromkeys(each.change_set for each in going))
            found.calls.append((service, call.with_arguments(target=release.id).with_options(sets=sets)))
            continue
        found.calls += (own := _following(service, call, past, going))
        if not own:
            found.left_out.append(
                f"{service} stays on {histories[service.name].periods[-1].version.revision}."
            )
    return found


def _following(
    service: Service, call: Call, past: Past, going: Sequence[Write]
) -> list[tuple[Service, Call]]:
    """A member that has nothing of its own to go back from may have been changed by the same change sets."""
    return _undoing([(service, call.with_options(aspect="state"))], past, going)


async def _since(calls: Calls, view: CardView) -> Spread:
    asked, places = calls[0][1], {each.environment for each, _ in calls}
    if asked.arguments.get("target", LAST_STABLE) != LAST_STABLE:
        raise Refusal("Give a time to go back to or a revision, not both.")
    moment = moment_of(asked, view.now, view.timezone)
    writes = await view.changes_since([each for each, _ in calls], moment, MOST_UNDONE + 1)
    if len(writes) > MOST_UNDONE:
        raise Refusal(f"That is over {MOST_UNDONE} changes. Give a later time, or name a service or a group.")
    if asked.options.as_of and (later := decided_since(asked.options.as_of, writes)):
        raise Overtaken(later[0], ())
    # A silence changed no service, and ends by itself.
    silences = {e.service for e in writes if e.kind == "silence" and not (e.revert or e.has_ended(view.now))}
    left = [
        f"No silence of {name} is lifted. The handover lists those in force." for name in sorted(silences)
    ]
    if not (decided := [each for each in decisions(writes) if each.kind != "silence"]):
        where = f" in {places.pop()}" if len(places) == 1 else ""
        opening = f"There is nothing to undo{where}" if writes else f"I have seen no change{where}"
        raise NothingToDo(f"{opening} since ", when(moment), ".", *(f" {each}" for each in left[:3]))
    since = f"{moment.astimezone(ZoneInfo(view.timezone)):%a %H:%M %Z}"
    found = Spread(subject=f"the changes since {since}", left_out=left)
    found.left_out += [
        f"{each.service} in {each.environment}: {each.in_plain_text}. {each.why_final}"
        for each in decided
        if each.why_final
    ]
    by_name = {(service.name, service.environment): (service, call) for service, call in calls}
    for key in dict.fromkeys((each.service, each.environment) for each in decided):
        own = [
            e
            for e in writes
            if (e.service, e.environment) == key and (e.kind == "restart" or not e.why_final)
        ]
        found.calls += _undoing([by_name[key]], {key[0]: own}, [each for each in own if each in decided])
    return found
