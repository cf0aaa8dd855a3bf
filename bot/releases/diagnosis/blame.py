"""Whether a change is behind a cause. That it is recent is never enough. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import Cause, Difference, Facts, amount
from bot.config.settings import Verify
from bot.domain.history import History, Period
from bot.domain.ledger import UNWELL, Write
from bot.domain.quantities import span

FURTHEST = timedelta(days=1)
_INERT = ("annotation ", "label ", "terminationGrace", "resources.")  # the app runs the same code on them


@dataclass(frozen=True)
class Link:
    words: str = ""
    change: Write | None = None
    proven: bool = False  # otherwise only the time links them
    canary: bool = False


def link(
    cause: Cause,
    facts: Facts,
    changes: Sequence[Write],
    history: History,
    verify: Verify,
    failed_at: datetime | None,
) -> Link:
    """`changes` is newest first. `failed_at` is when the tracker reported that what is live had failed."""
    canary = {each.name for each in facts.seen.canary.instances} if facts.seen.canary else set()
    if cause.instances and canary.issuperset(cause.instances):
        return Link("Only the canary has this.", proven=True, canary=True)
    past = [each for each in changes if facts.now - each.at < FURTHEST]

    def told(change: Write) -> str:
        return f"{change.in_plain_text}, {span(facts.now - change.at)} ago"

    if change := _by_field(cause, past, history):
        return Link(f"It follows from this change: {told(change)}.", change, proven=True)
    if cause.kind == "new-log-patterns" and (change := next((e for e in past if e.kind == "image"), None)):
        return Link(f"That may come from this change, or from outside: {told(change)}.", change)
    if not cause.from_code:
        return Link()
    config, release = _config(cause, facts, past, history), _release(cause, past, history)
    if config and (key := next((each for each in _keys(config) if each in cause.log), None)):
        return Link(f"The log names {key}, and that was changed: {told(config)}.", config, proven=True)
    if release:
        also = f" Its pods are also the first to read this: {told(config)}." if config else ""
        words = f"It was well before this change, and has not been since: {told(release)}.{also}"
        return Link(words, release, proven=True)
    started = (
        each for each in past if config and each.id > config.id and (each.kind == "restart" or each.left)
    )
    if config and any(each.state_before not in UNWELL for each in started):
        return Link(f"It began when its pods first read this change: {told(config)}.", config, proven=True)
    suspects = [each for each in past if _is_code(each) or each.kind in ("config", "secret")]
    prior = next((each for each in suspects if failed_at and each.at <= failed_at), None)
    # What counts is how young the change was when the release failed, however much later someone asks.
    after = failed_at - prior.at if prior and failed_at else timedelta.max
    if prior and prior.state_before not in UNWELL and after <= max(verify.watch, verify.stable_after):
        return Link(f"I marked it as failed {span(after)} after this change: {told(prior)}.", prior)
    last, young = next(iter(suspects), None), verify.stable_after
    if not last or facts.now - last.at > young:
        return Link(
            f"I have seen no change of image, env or config in the last {span(young if last else FURTHEST)}."
        )
    if last.state_before in UNWELL:
        return Link(f"It was {last.state_before} before the last change: {told(last)}.")
    if last.left and _served_well(last, history):
        return Link(f"It served well after the last change, so I do not blame that: {told(last)}.", last)
    return Link(f"Nothing but the time links it to the last change: {told(last)}.", last)


def _since(change: Write, history: History) -> list[Period]:
    return [each for each in history.periods if each.began >= change.at]


def _served_well(change: Write, history: History) -> bool:
    return any(each.served_well for each in _since(change, history))


def _is_code(change: Write) -> bool:
    fields = (
        each for each in change.differences if each.is_stamp or not any(x in each.field for x in _INERT)
    )
    return change.kind == "image" or (change.kind == "edit" and any(fields))


def _keys(config: Write) -> list[str]:
    return [each.key for each in config.config]


def _by_field(cause: Cause, past: Sequence[Write], history: History) -> Write | None:
    """It moved the very thing that is wrong. Only a size can do its harm after the service has been well."""

    def ways(change: Write) -> set[str]:
        count = Difference(field="replicas", before=change.before, after=change.after)
        return {
            way
            for each in ([count] if change.kind == "replicas" and not change.autoscaled else change.shown)
            for part, way in cause.fields.items()
            if part in f"{each.field} {'' if each.address.is_image else each.after}"
            and way in ("any", _way(each))
        }

    touching = [each for each in past if each.state_before not in UNWELL and ways(each)]
    at_once = [each for each in touching if each.kind != "replicas" and not _served_well(each, history)]
    later = [each for each in touching if ways(each) - {"any"} and each.state_before == "healthy"]
    return next(iter((*at_once, *later)), None)


def _way(difference: Difference) -> str:
    before, after = amount(difference.before), amount(difference.after)
    if before is None or after is None:  # a limit where there was none is a cut, and a request is a rise
        return "down" if (after is not None) == ("limits." in difference.field) else "up"
    return "up" if after > before else "down"


def _release(cause: Cause, past: Sequence[Write], history: History) -> Write | None:
    """The first change of code since the service was last well."""
    found = None
    for change in past:
        if _served_well(change, history):
            break
        if _is_code(change) and change.state_before not in (*UNWELL, "degraded"):
            found = change
        # Ready pods say nothing of errors, nor a schedule of its next run.
        if change.state_before == "healthy" and (found or cause.kind not in ("errors", "job")):
            return found
    return found if found and any(each.served_well for each in history.periods) else None


def _config(cause: Cause, facts: Facts, past: Sequence[Write], history: History) -> Write | None:
    """Of the changes of config that nothing has run well on: the one that the log names, or the last."""
    ready = [each.ready_since for each in facts.seen.live.ready if each.name not in cause.instances]
    untried = [
        each
        for each in past
        if each.kind in ("config", "secret")
        and each.state_before not in UNWELL
        and not _served_well(each, history)
        and not (cause.instances and any(since and since > each.at for since in ready))
    ]
    named = (each for each in untried if any(key in cause.log for key in _keys(each)))
    return next(named, next(iter(untried), None))
