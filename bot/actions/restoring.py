"""Has a backend plan the state that `going_back` has chosen, and puts that plan into a card's words."""

from collections.abc import Mapping, Sequence
from typing import Any

from backends.contract import SUSPENDED, Address, ConfigEdit, Difference, Prepared, Restore, Version
from bot.actions.view import CoreView
from bot.domain import going_back
from bot.domain.going_back import Entry, Wanted
from bot.domain.history import History, Period
from bot.domain.history import fields as field_names
from bot.domain.ledger import Write
from bot.domain.plans import Lift, Plan
from bot.domain.replies import Refusal

MOST_IN_A_LABEL = 3


async def restore(
    going: Sequence[Entry], base: Period | None, history: History, writes: Sequence[Write], view: CoreView
) -> tuple[Restore, list[str]]:
    """`base` is the period to return to. Without one, the live template is the base.

    Every field whose entries do not go keeps the value that it has now. Also gives the warnings.
    """
    wanted, live = going_back.wanted(going, writes), (await view.observe()).live.version
    config, warnings = await _config(wanted, view)
    older = {
        address.path: _period(each.source, history, view).version
        for address, each in wanted.items()
        if address.is_in_template and address.kind != "image"
    }
    since = going_back.since(base, history, writes) if base else []
    edited = (address for each in since for address in each.addresses if address.is_in_template)
    kept = {each.path: live for each in edited if each.kind != "image" and each not in wanted}
    if view.snapshots:
        version = view.snapshots.blend(base.version if base else live, kept | older)
        return Restore(version=version, config=config, **({} if base else _edits_since(live))), warnings
    if base:
        kept_since = history.run[0].version if kept else None
        return Restore(version=base.version, keep_edits_since=kept_since, config=config), warnings
    if not (templates := [each for each, address in going if address.is_in_template]):
        return Restore(version=live, config=config, only="edits"), warnings
    first, last = (_period(each, history, view) for each in (templates[-1], templates[0]))
    entered = history.periods[history.periods.index(last) + 1]
    return Restore(version=first.version, config=config, **_edits_since(entered.version)), warnings


def _edits_since(version: Version) -> dict[str, Any]:
    return {"keep_edits_since": version, "only": "edits"}


def _period(write: Write, history: History, view: CoreView) -> Period:
    if not (period := history.period(write.left)):
        raise too_old(view)
    return period


def too_old(view: CoreView) -> Refusal:
    return Refusal(
        f"{view.service} has changed too often since. Its history lists the releases to go back to."
    )


async def _config(
    wanted: Mapping[Address, Wanted], view: CoreView
) -> tuple[tuple[ConfigEdit, ...], list[str]]:
    def edit(write: Write, address: Address) -> ConfigEdit:
        return next(each for each in write.config if each.address == address)

    references = [
        (address, edit(each.source, address).before, edit(each.latest, address).after)
        for address, each in wanted.items()
        if address.kind == "config"
    ]
    due = [(address, before, now) for address, before, now in references if before != now]
    values = await view.values({each for _, *both in due for each in both if each})
    edits, lost = [], []
    for address, before, now in due:
        if all(each is None or each in values for each in (before, now)):
            both = {"before": values.get(before or ""), "after": values.get(now or "")}
            edits.append(ConfigEdit(source=address.source, key=address.path, **both))
        else:
            lost.append(f"{address.path} of {address.source} stays as it is: I no longer have its old value.")
    return tuple(edits), lost


def ended_overrides(going: Sequence[Entry], writes: Sequence[Write]) -> list[str]:
    """A warning for each field that had a timed value just before the change sets that are going."""
    sets, wanted = {each.change_set for each, _ in going}, going_back.wanted(going, writes)
    lifted = (each for each in writes if each.life == "lift" and each.change_set in sets)
    fields = [address for address, each in wanted.items() if each.skips]
    fields += [address for each in lifted for address in each.addresses if address.kind != "stamp"]
    return [
        "It is not suspended again, since the timed suspension has ended."
        if each == SUSPENDED
        else f"An earlier timed change of {each.path} has ended, so this does not bring that change back."
        for each in dict.fromkeys(fields)
    ]


def finished(plan: Plan, going: Sequence[Entry], writes: Sequence[Write]) -> Plan:
    """With what the ledger must know of it."""
    wanted = going_back.wanted(going, writes)
    lifts = tuple(
        Lift(address=address, operation=each.lifts, onto=each.onto)
        for address, each in wanted.items()
        if each.lifts
    )
    return plan.model_copy(update={"lifts": lifts, "undoes": tuple(dict.fromkeys(w.id for w, _ in going))})


async def with_values(prepared: Prepared, change: Restore, view: CoreView) -> Prepared:
    """Values are hidden, except those that the config allows `set` to give."""
    now = view.snapshots.values((await view.observe()).live.version) if view.snapshots else {}
    then = view.snapshots.values(change.version) if view.snapshots else {}
    config = {each.address: (each.after, each.before) for each in change.config}

    def shown(difference: Difference) -> Difference:
        address, path = difference.address, difference.address.path
        allowed = view.service.allowed(address.setting or "")
        if not allowed or not (address in config or path in now or path in then):
            return difference
        pair = config.get(address) or (now.get(path), then.get(path))
        before, after = (None if value is None else allowed.shown(value) for value in pair)
        return (
            difference
            if before == after
            else difference.model_copy(update={"before": before, "after": after})
        )

    return prepared.model_copy(update={"differences": tuple(map(shown, prepared.differences))})


def labelled(prepared: Prepared, view: CoreView) -> Prepared:
    """Where the revision stays, the card's "before → after" gives the values that change."""
    if prepared.before != prepared.after:
        return prepared
    fields = [each for each in prepared.differences if not each.is_stamp]
    # A request that follows its limit would say the same twice.
    limits = {each.address.path.rpartition(".")[2] for each in fields if ".limits." in each.address.path}
    fields = [each for each in fields if each.address.path.partition(".requests.")[2] not in limits]

    def label(difference: Difference, value: str | None) -> str | None:
        if view.service.allowed(name := difference.address.setting or ""):
            return f"{name}={value or 'unset'}"
        size = difference.address.kind == "resources"
        return f"{difference.address.path.rpartition('.')[2]} {value or 'unset'}" if size else None

    before = [label(each, each.before) for each in fields]
    after = [label(each, each.after) for each in fields]
    if fields and len(fields) <= MOST_IN_A_LABEL and None not in before:
        words = ", ".join(filter(None, before)), ", ".join(filter(None, after))
    else:
        named = [e.model_copy(update={"field": e.address.path}) if e.address.source else e for e in fields]
        words = prepared.before, f"{prepared.before} with {field_names(named, MOST_IN_A_LABEL)} put back"
    return prepared.model_copy(update={"before": words[0], "after": words[1]})
