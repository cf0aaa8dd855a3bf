"""Go back to something that was seen healthy. The target comes from our records alone."""

from datetime import timedelta
from typing import Annotated

from backends.contract import Observation, Prepared, Refused, RemoveCanary, Restore
from bot.actions import base, slots, undoing
from bot.actions.base import ChangeAction
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND, LAST_STABLE
from bot.actions.view import CoreView
from bot.domain import afterwards, traits
from bot.domain.calls import Options, call_on, nearest
from bot.domain.changes import Noted, release_of, suspect_config
from bot.domain.history import GOOD, History, Period, Release, fields
from bot.domain.plans import Alternative, Plan
from bot.domain.quantities import counted, percent, span
from bot.domain.replies import NothingToDo, Refusal, Text, call_button, code, listed, text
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
    if chosen := [each for each in changes if each.id in view.options.changes]:
        kind, period = LAST_OF_KIND.get(arguments.target), arguments.since is not None
        return await undoing.plan(chosen, history, view, kind=kind, past_barriers=not period)
    if view.options.changes:
        raise Refusal(f"{service} has changed too often since. Its history lists the releases to go back to.")
    if arguments.target in (LAST_CHANGE, *LAST_OF_KIND):
        return await undoing.of_last(arguments.target, history, view)
    if arguments.target != LAST_STABLE:
        return await _to_release(_named(arguments.target, history, view), history, view)
    if reading == "canary" or (seen.canary and reading is None):
        return await _remove_canary(seen, history, view)
    state = summarize(service.name, service.environment, seen, history.live).state
    if config := suspect_config(changes, state, history.now, service.rules.verify.stable_after):
        try:
            undo = await undoing.plan([config], history, view, routine=True)
        except Refused as error:
            if not history.default_target(seen):
                raise
            release = await _by_default(seen, history, view)
            why = f"The last change was not a release: {config.in_plain_text}. I cannot undo that. {error}"
            return release.model_copy(update={"warnings": (why, *release.warnings)})
        return undo.model_copy(update={"alternatives": _other_releases(history, view, besides=None)})
    return await _by_default(seen, history, view)


async def _by_default(seen: Observation, history: History, view: CoreView) -> Plan:
    service = view.service
    before = history.before_suspect_edit(service.rules.verify.stable_after)
    if before:
        return await _undo_edit(before, history, view)
    if not (target := history.default_target(seen)):
        raise Refusal(
            f"No other release of {service} is known to be healthy, so there is nothing safe to roll "
            "back to. ",
            _known(history.releases),
            " You can choose one yourself: ",
            code(f"deploy {service.name} REVISION to {service.environment}"),
        )
    return await _to_release(target, history, view)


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


async def _undo_edit(before: Period, history: History, view: CoreView) -> Plan:
    run = list(history.run)
    undone = run[run.index(before) + 1 :]
    prepared = await view.prepare(Restore(version=before.version))
    revision = before.version.revision
    undo = Plan(
        title=f"Roll back an edit to {view.service.name}",
        prepared=prepared.model_copy(
            update={"before": f"{revision}, edited", "after": f"{revision}, before the edit"}
        ),
        traits=traits.rollback(prepared, routine=True),
        notes=tuple(f"Undoes {_edit(period, history)}." for period in undone),
        alternatives=_other_releases(history, view, besides=None),
    )
    return afterwards.of_restore(undo, await view.observe())


async def _to_release(target: Release, history: History, view: CoreView) -> Plan:
    service, run, seen = view.service, history.run, await view.observe()
    edits, same_release = history.edits, target.id == run[0].release
    if same_release and target.version.config in (configs := [each.version.config for each in edits]):
        edits = edits[configs.index(target.version.config) + 1 :]  # its healthy snapshot has the earlier ones
    keep = bool(edits) and view.options.reading != "drop-edits" and not same_release
    config, kept = _config_since(target, history, await view.changes(), view.options.reading)
    since = run[0].version if keep else None
    prepared, stuck = await _prepare(
        Restore(version=target.version, keep_edits_since=since, config=undoing.net_config(config)), view
    )
    config = [] if stuck else config
    if not prepared.steps:
        raise NothingToDo(f"{service} already runs {target.revision}. Its history lists the other releases.")

    notes = [f"{target.revision} was {target.health} here: {_record(target)}."]
    warnings = [f"{'Keeps' if keep else 'Drops'} {_edit(period, history)}." for period in edits]
    warnings += [f"Leaves the config that went out with the release. {stuck}"] if stuck else []
    warnings += [f"Keeps this: {each.in_plain_text}." for each in kept[:3]]
    if target.health == "healthy":
        held = span(service.rules.verify.stable_after)
        warnings.append(f"{target.revision} was only healthy, not stable: it has not served well for {held}.")
    if target.left:
        warnings.append(f"{target.revision} was itself rolled back from.")
    if run[0].revert and (age := history.now - run[0].began) < RECENT_REVERT:
        live = run[0].version.revision
        warnings.append(f"{live} is itself a rollback, made {span(age)} ago. This goes back further.")
    warnings += [
        f"This also replaces {counted(len(each.ready), seen.noun)} of {each.version.revision}, still serving."
        for each in seen.previous
        if each.ready and each.version.artifact != target.version.artifact
    ]
    barriers = history.barriers_after(target.id)

    alternatives = _other_releases(history, view, besides=target)
    if config and view.options.reading is None:
        leave = call_on(service.target, "rollback", Options(reading="keep-config"), target=target.id)
        alternatives = (Alternative(label="Leave the config as it is", call=leave), *alternatives)
    if keep or (kept and view.options.reading is None):
        drop = call_on(service.target, "rollback", Options(reading="drop-edits"), target=target.id)
        alternatives = (Alternative(label="Drop the edits too", call=drop), *alternatives)
    default = history.default_target(seen)
    suspect_edit = history.before_suspect_edit(service.rules.verify.stable_after)
    canary = seen.canary and view.options.reading != "main"
    routine = default == target and keep == bool(edits) and not suspect_edit and not canary
    routine = routine and not (config and view.options.reading == "drop-edits")
    rollback = Plan(
        title=f"Roll back {service.name}",
        prepared=prepared,
        traits=traits.rollback(prepared, routine=routine),
        confirm=undoing.crossing(barriers),
        notes=tuple(notes),
        warnings=tuple(warnings),
        alternatives=alternatives,
    )
    return afterwards.of_restore(rollback, seen)


async def _prepare(restore: Restore, view: CoreView) -> tuple[Prepared, str | None]:
    """Config that cannot go back must not keep a bad image running. Also returns why it cannot."""
    try:
        return await view.prepare(restore), None
    except Refused as error:
        if not restore.config:
            raise
        return await view.prepare(restore.model_copy(update={"config": ()})), str(error)


def _config_since(
    target: Release, history: History, changes: list[Noted], reading: str | None
) -> tuple[list[Noted], list[Noted]]:
    """The changes of config that go back with the releases that they went out with, and those that stay."""
    left = (each for each in changes if each.kind == "image" and each.left)
    end = next((each for each in left if each.left and history.as_now(each.left).release == target.id), None)
    if not end or target.id == history.periods[-1].release:
        return [], []
    going, staying = list[Noted](), list[Noted]()
    for change in (each for each in changes if each.kind == "config"):
        release = release_of(change, changes)
        if (release or change).id < end.id:
            continue
        # A key that someone has set again since is theirs.
        retaken = {(e.source, e.key) for c in staying for e in c.config} & {
            (e.source, e.key) for e in change.config
        }
        goes = reading == "drop-edits" or (release and not retaken and reading != "keep-config")
        (going if goes and not change.why_final else staying).append(change)
    return going, staying if undoing.net_config(staying) or any(each.why_final for each in staying) else []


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


def _edit(period: Period, history: History) -> str:
    return (
        f"the edit to {fields(period.differences)}, made with {period.tool} "
        f"{span(history.now - period.began)} ago"
    )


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
)
