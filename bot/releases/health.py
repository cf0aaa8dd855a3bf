"""Single facts about instances, from one observation and what was seen before. No I/O."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import Cohort, Instance, Observation
from bot.domain.progress import Watch
from bot.domain.quantities import counted
from bot.domain.summaries import sentence, trouble_in

# Platforms round readiness times to the second, and their clock is not ours.
SKEW = timedelta(seconds=2)
LEAST_STEP = timedelta(seconds=1)  # Less than this is the noise of reading two clocks in turn.


@dataclass(frozen=True)
class Failure:
    cause: str
    culprit: Instance | None = None


def remember(watch: Watch, cohort: Cohort, settled: bool, now: datetime) -> Watch:
    ready = cohort.ready
    steady_since = watch.steady_since or now
    newest = max((each.ready_since for each in ready if each.ready_since), default=None)
    if newest and newest > (watch.newest or steady_since + SKEW):
        steady_since = now  # one went unready and came back between two looks
    probing = [each for each in cohort.instances if not each.ready and each.name in watch.restarts]
    return watch.model_copy(
        update={
            "steady_since": steady_since if settled and 0 < cohort.desired <= len(ready) else None,
            "newest": newest,
            "shaky_since": (watch.shaky_since or now) if len(probing) * 2 > len(cohort.instances) else None,
            "restarts": {
                each.name: min(watch.restarts.get(each.name, each.restarts), each.restarts)
                for each in cohort.instances
                if each.ready or each.name in watch.restarts
            },
        }
    )


def after_clock_step(watch: Watch, process: str, epoch: datetime) -> Watch:
    """A hold is of time that really passes, so its start and its deadline move when the clock is set.

    `epoch` is when the process's monotonic clock read zero, which changes only at such a step.
    """
    if not watch.clock or watch.clock[0] != process:
        return watch.model_copy(update={"clock": (process, epoch)})
    if abs(step := epoch - watch.clock[1]) <= LEAST_STEP:
        return watch
    since = watch.steady_since and watch.steady_since + step
    return watch.model_copy(
        update={"clock": (process, epoch), "stepped": watch.stepped + step, "steady_since": since}
    )


def hopeless(cohort: Cohort, noun: str) -> Failure | None:
    culprit = next((each for each in cohort.instances if each.trouble and each.trouble.hopeless), None)
    return Failure(trouble_in(cohort, noun), culprit) if culprit else None


def blocked(seen: Observation) -> Failure | None:
    return Failure(sentence(seen.trouble.message)) if seen.trouble and seen.trouble.hopeless else None


def relapse(watch: Watch, cohort: Cohort, noun: str) -> Failure | None:
    """An instance that had been ready has died. A restart before first readiness is forgiven."""
    died = [each for each in cohort.instances if each.name in watch.restarts and _died(each, watch)]
    if not died:
        return None
    crash = (
        died[0].trouble if died[0].trouble and died[0].trouble.kind in ("crash", "oom") else died[0].last_exit
    )
    how = crash.message.rstrip(".") if crash else "restarted"
    return Failure(f"{len(died)} of {len(cohort.instances)} {noun}s became ready, then {how}.", died[0])


def _died(instance: Instance, watch: Watch) -> bool:
    if any(trouble and trouble.kind == "evicted" for trouble in (instance.trouble, instance.last_exit)):
        return False
    crashed = instance.trouble is not None and instance.trouble.kind in ("crash", "oom")
    return crashed or instance.restarts > watch.restarts[instance.name]


def not_ready(cohort: Cohort, seen: Observation, noun: str) -> Failure:
    """How far a rollout has got, and what it is waiting for."""
    why = trouble_in(cohort, noun) or (sentence(seen.trouble.message) if seen.trouble else "")
    if not why and len(cohort.ready) >= cohort.desired:
        why = f"Old {seen.noun}s are still stopping."
    waiting = sorted((each for each in cohort.instances if not each.ready), key=lambda each: not each.trouble)
    words = f"{len(cohort.ready)} of {counted(cohort.desired, noun)} ready. {why}"
    return Failure(words.strip(), waiting[0] if waiting else None)


def ready_since(cohort: Cohort) -> datetime | None:
    """Since when most instances have been ready, so that one added by an autoscaler resets nothing."""
    times = sorted(each.ready_since for each in cohort.ready if each.ready_since)
    return times[len(times) // 2] if times else None
