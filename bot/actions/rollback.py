"""Go back to something that was seen healthy. The target comes from our records alone."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from backends.contract import Observation, Prepared, Refused, RemoveCanary, Restore
from bot.actions import base, restoring, slots, undo_calls, undoing
from bot.actions.base import ChangeAction
from bot.actions.slots.revisions import LAST_OF_KIND, LAST_STABLE
from bot.actions.view import CoreView
from bot.domain import afterwards, going_back, traits
from bot.domain.calls import Options, Reading, call_on, nearest
from bot.domain.history import GOOD, History, Release, fields
from bot.domain.ledger import Write, change_sets, decisions
from bot.domain.plans import Alternative, Plan
from bot.domain.quantities import counted, percent, span
from bot.domain.replies import (
    NotApplicable,
    NothingToDo,
    Refusal,
    Text,
    call_button,
    code,
    flat,
    listed,
    text,
)
from bot.domain.summaries import summarize

RECENT_REVERT = timedelta(hours=1)


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(unless=slots.Since)] = None
    target: Annotated[str, slots.Target()] = LAST_STABLE
    since: Annotated[
        str | None,
        slots.Since(sample=None, description='Only with no service: undo all since "14:00" or "2h"'),
    ] = None
    environment: Annotated[str | None, slots.Environment(sample="staging")] = None
    reason: Annotated[str | None, slots.Reason()] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    history, seen = await view.catch_up(), await view.observe()
    service, reading, changes = view.service, view.options.reading, await view.changes()
    if view.options.changes:
        if not (chosen := [each for each in changes if each.id in view.options.changes]):
            raise restoring.too_old(view)
        kind, period = LAST_OF_KIND.get(arguments.target), arguments.since is not None
        routine = not kind and chosen == [e for e in await _suspects(history, view) if e.aspect == "state"]
        return await undoing.plan(chosen, history, view, kind=kind, routine=routine, past_barriers=not period)
    if arguments.target != LAST_STABLE:
        return await _to_release(_named(arguments.target, history, view), history, view)
    if reading == "canary" or (seen.canary and reading is None):
        return await _remove_canary(seen, history, view)
    if not (suspects := await _suspects(history, view)):
        return await _to_release(_default(seen, history, view), history, view)
    try:
        undo = await undoing.plan(suspects, history, view, routine=True)
    except Refused as error:
        if not (target := history.default_target(seen)) or all(each.kind != "config" for each in suspects):
            raise
        release, last = await _to_release(target, history, view), change_sets(suspects)[0].in_plain_text
        why = f"The last change was not a release: {last}. I cannot undo that. {error}"
        return release.model_copy(update={"warnings": (why, *release.warnings)})
    if any(each.kind == "edit" for each in suspects):
        undo = undo.titled(f"Roll back an edit to {service.name}", noun="Rollback")
    return undo.model_copy(update={"alternatives": _other_releases(history, view, besides=None)})


async def _suspects(history: History, view: CoreView) -> list[Write]:
    service = view.service
    state = summarize(service.name, service.environment, await view.observe(), history.live).state
    return going_back.suspects(await view.changes(), history, state, service.rules.verify.stable_after)


def _default(seen: Observation, history: History, view: CoreView) -> Release:
    service = view.service
    if not (target := history.default_target(seen)):
        raise (Refusal if history.releases[1:] else NotApplicable)(
            f"No other release of {service} is known to be healthy, so there is nothing safe to roll "
            "back to. ",
            _known(history.releases),
            " You can choose one yourself: ",
            code(f"deploy {service.name} REVISION to {service.environment}"),
        )
    return target


def _named(target: str, history: History, view: CoreView) -> Release:
    service, release = view.service, history.named(target)
    if not release:
        close = nearest(target, (r.revision for r in history.releases), most=5)
        raise Refusal(
            f"I have not seen {target} run as {service}, so it is no rollback target. ",
            _known([r for r in history.releases if r.revision in close]),
            " To run it anyway: ",
            code(f"deploy {service.name} {target} to {service.environment}"),
        )
    if release.health not in GOOD:
        why = f"It failed: {release.failure}" if release.failure else "It was never seen healthy."
        raise Refusal(
            f"{release.revision} is no rollback target for {service}. {why} To run it anyway: ",
            code(f"deploy {service.name} {target} to {service.environment}"),
        )
    return release


def _known(releases: list[Release]) -> Text:
    return text(
        "Known revisions: ",
        listed((f"{r.revision} ({r.described_health})" for r in releases[:8]), "and"),
        ".",
    )


async def _remove_canary(seen: Observation, history: History, view: CoreView) -> Plan:
    service = view.service
    if not seen.canary:
        raise Refusal(f"{service} has no canary any more, so there is nothing to remove.")
    main = summarize(service.name, service.environment, seen, history.live)
    if view.options.reading is None and seen.live.desired and main.state in ("down", "failing", "degraded"):
        raise Refusal(
            f"{service} has a canary of {seen.canary.version.revision}, and its main workload "
            f"({main.revision}) is {main.state} too. Which should I roll back?",
            buttons=[
                call_button(
                    "rollback",
                    "Roll back the canary",
                    call_on(service.target, "rollback", Options(reading="canary")),
                ),
                call_button(
                    "rollback",
                    "Roll back the main workload",
                    call_on(service.target, "rollback", Options(reading="main")),
                ),
            ],
        )
    prepared = await view.prepare(RemoveCanary())
    removal = Plan(
        title=f"Roll back the canary of {service.name}",
        prepared=prepared,
        traits=traits.rollback(prepared, routine=True),
        notes=(f"The main workload stays on {main.revision}.",),
        alternatives=(
            Alternative(
                label="Roll back the main workload instead",
                call=call_on(service.target, "rollback", Options(reading="main")),
            ),
        ),
    )
    return afterwards.of_canary_removal(removal, seen)


async def _to_release(target: Release, history: History, view: CoreView) -> Plan:
    service, seen, writes, reading = (
        view.service,
        await view.observe(),
        await view.changes(),
        view.options.reading,
    )
    split = going_back.to_period(target.period, history, writes, reading, view.options.sets)
    restore, warnings = await restoring.restore(split.going, split.period, history, writes, view)
    prepared, stuck = await _prepare(restore, view)
    if not prepared.steps:
        raise NothingToDo(f"{service} already runs {target.revision}. Its history lists the other releases.")
    going = [(each, address) for each, address in split.going if not (stuck and address.source)]

    # An edit that has been undone since is neither kept nor dropped.
    standing = {each.began for each in history.edits}
    edits = [each for each in decisions(writes) if each.kind == "edit" and each.at in standing]
    kept = [each for each in split.kept if each in edits or each.kind == "config"]
    dropped = [each for each in edits if any(each is other for other, _ in going)]
    warnings += [
        f"{'Keeps' if each in kept else 'Drops'} {_edit(each, history)}."
        for each in edits[::-1]
        if each in kept or each in dropped
    ]
    warnings += [f"Leaves the config that went out with the release. {stuck}"] if stuck else []
    warnings += [f"Keeps this: {each.in_plain_text}." for each in _last_of_each_key(kept)][:3]
    warnings += [f"This went out with the release, and stays: {flat(each.deed)}." for each in split.counts]
    warnings += restoring.ended_overrides(going, writes)
    warnings += [
        f"{each.path} gets its value from before the release. {target.revision} may not have run with that."
        for each in split.untried
    ]
    warnings += _doubts(target, history, seen, view)

    def instead(label: str, reading: Reading) -> Alternative:
        return Alternative(
            label=label, call=call_on(service.target, "rollback", Options(reading=reading), target=target.id)
        )

    alternatives = [instead("Drop the edits too", "drop-edits")] if kept and reading in (None, "main") else []
    if restore.config and not stuck and reading is None:
        alternatives.append(instead("Leave the config as it is", "keep-config"))
    suspect_edit = any(each.kind == "edit" for each in await _suspects(history, view))
    chose = dropped or (restore.config and reading == "drop-edits") or (seen.canary and reading != "main")
    routine = history.default_target(seen) == target and not (chose or suspect_edit)
    prepared = await restoring.with_values(prepared, restore, view)
    rollback = Plan(
        title=f"Roll back {service.name}",
        prepared=prepared,
        traits=traits.rollback(prepared, routine=routine),
        confirm=undoing.crossing(history.barriers_after(target.id)),
        notes=(
            f"{target.revision} was set here for {span(target.served)}, and no run of it has ended."
            if target.health == "scheduled"
            else f"{target.revision} was {target.health} here: {_record(target)}.",
        ),
        warnings=tuple(warnings),
        alternatives=(*alternatives, *_other_releases(history, view, besides=target)),
    )
    if target.left and rollback.traits.blocked_by:  # bringing it back is a deploy in all but name
        held = rollback.traits.model_copy(update={"blocked_by": traits.deploy(rollback.prepared).blocked_by})
        rollback = rollback.model_copy(update={"traits": held})
    return afterwards.of_restore(restoring.finished(rollback, going, writes), seen)


def _last_of_each_key(writes: Sequence[Write]) -> list[Write]:
    last = {address: each.id for each in reversed(writes) for address in each.addresses}
    return [each for each in writes if each.kind == "config" and each.id in last.values()]


def _doubts(target: Release, history: History, seen: Observation, view: CoreView) -> list[str]:
    said, live = [], history.run[0]
    if target.health == "healthy":
        held = span(view.service.rules.verify.stable_after)
        said.append(f"{target.revision} was only healthy, not stable: it has not served well for {held}.")
    if target.left:
        said.append(f"{target.revision} was itself rolled back from.")
    if live.revert and (age := history.now - live.began) < RECENT_REVERT:
        further = "" if target.left else " This goes back further."
        said.append(f"{live.version.revision} is itself a rollback, made {span(age)} ago.{further}")
    return said + [
        f"This also replaces {counted(len(each.ready), seen.noun)} of {each.version.revision}, still serving."
        for each in seen.previous
        if each.ready and each.version.artifact != target.version.artifact
    ]


async def _prepare(restore: Restore, view: CoreView) -> tuple[Prepared, str | None]:
    """Config that cannot go back must not keep a bad image running. Also returns why it cannot."""
    try:
        return await view.prepare(restore), None
    except Refused as error:
        if not restore.config:
            raise
        return await view.prepare(restore.model_copy(update={"config": ()})), str(error)


def _other_releases(history: History, view: CoreView, besides: Release | None) -> tuple[Alternative, ...]:
    return tuple(
        Alternative(
            label=f"Roll back to {release.revision} ({_record(release)})",
            call=call_on(view.service.target, "rollback", target=release.id),
        )
        for release in history.targets[:3]
        if release != besides
    )


def _record(release: Release) -> str:
    errors = "" if release.error_rate is None else f", {percent(release.error_rate)} errors"
    return f"served {span(release.served)}{errors}"


def _edit(write: Write, history: History) -> str:
    tool, age = write.tool or "an unknown tool", span(history.now - write.at)
    return f"the edit to {fields(write.differences)}, made with {tool} {age} ago"


EXAMPLES = (
    "cart is erroring since the release, roll it back",
    "put the api back on v1.2.0",
    "undo that mailer deploy",
    "checkout won't load, can someone revert it?",
    "go back to the previous checkout version",
    "revert cart",
    "back out the last release of the api",
    "roll checkout back to v2.0.1",
    "restore the last good version of mailer",
    "downgrade cart to v3.1.0",
    "the new build is broken revert it",
    "checkout needs a rollback",
    "take the api back to what it was before",
    "return mailer to the last stable release",
    "get us off this release of cart",
    "bad deploy on checkout, undo it",
    "switch back to the old version",
    "fall back to v1.9.0 for the api",
    "the canary is erroring, roll it back",
    "pull the latest cart release",
    "can we have the previous version of mailer again?",
    "checkout back to v1.0.4 please",
    "reverse the last change to the api",
    "errors spiked after the deploy please roll back",
    "cart is down roll it back now",
    "we need checkout rolled back",
    "abort the release and go back",
    "reset mailer to last known good",
    "api is throwing 500s revert",
    "alerts are firing everywhere, roll back",
    "that made it worse. revert",
    "nobody can sign up, can you roll cart back?",
    "latency keeps rising and support is getting calls - rollback",
    "still no better, undo it",
)

ACTION = ChangeAction(
    name="rollback",
    summary="Go back to the last stable release, or to a named earlier one",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Restore,
    plan=plan,
    verb="Roll back",
    expand=undo_calls.expand,
    yields_to=("image", "edit", "config"),
)
