"""The checks that fit every platform. Each is a pure function of the facts."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from backends.contract import (
    Cause,
    Check,
    Cohort,
    Facts,
    Fix,
    Instance,
    Observation,
    Trouble,
    TroubleKind,
    troubles,
)
from bot.domain import log_patterns
from bot.domain.diagnosis import HARMLESS, LATELY
from bot.domain.history import Period
from bot.domain.quantities import counted, percent, span
from bot.domain.summaries import ERRORS_WINDOW, failed_run, recurring, sentence, still_serving, stuck_run

AT_THE_START = timedelta(seconds=10)  # an app that runs out of memory this soon lacks far more than a little
LONG_ENOUGH = timedelta(minutes=2)  # for a ready instance to show that what it runs can work
FEWEST_REQUESTS = 20  # for one instance's error rate to count
_SIZES = {"requests.": "up", "limits.": "up", "replicas": "up"}
_PLACES = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpread",
    "schedulerName",
    "hostPort",
    "schedulingGates",
)


def judged_cohorts(seen: Observation, now: datetime) -> list[Cohort]:
    """The live cohort and the canary, each instance with the trouble that counts against it."""

    def trouble_of(instance: Instance) -> Trouble | None:
        """One that keeps dying is ready between its deaths, and has that trouble all the same."""
        last = instance.last_exit
        lately = instance.ready_since and now - instance.ready_since < timedelta(minutes=15)
        starved = last if last and last.kind == "oom" and lately else None
        return instance.trouble or recurring(instance, now) or starved

    def first_crash(instance: Instance) -> bool:
        found = instance.trouble
        return bool(
            found and found.kind in ("crash", "init") and not found.hopeless and instance.restarts < 2
        )

    def judged(cohort: Cohort) -> Cohort:
        """A first crash may be chance, unless another instance keeps ending in the same way."""
        pairs = [(each, trouble_of(each)) for each in cohort.instances]
        proven = {found.message for each, found in pairs if found and not first_crash(each)}
        instances = (
            each.model_copy(update={"trouble": found if found and found.message in proven else None})
            for each, found in pairs
        )
        return cohort.model_copy(update={"instances": tuple(instances)})

    return [judged(each) for each in (seen.live, seen.canary) if each]


def _troubles(facts: Facts, *kinds: TroubleKind) -> Iterator[tuple[Trouble, dict[str, Any]]]:
    """Each with what its cause has in common with the others."""
    for cohort, trouble, names in troubles(judged_cohorts(facts.seen, facts.now), *kinds):
        noun = facts.seen.noun if cohort.version == facts.seen.live.version else f"canary {facts.seen.noun}"
        noun = f"new {noun}" if noun == facts.seen.noun and facts.seen.previous else noun
        summary = sentence(f"{len(names)} of {counted(len(cohort.instances), noun)} {trouble.message}")
        others = still_serving(facts.seen) if facts.seen.previous and not facts.seen.is_down else ""
        yield trouble, {"summary": summary, "instances": names, "evidence": (others,) if others else ()}


def _last_words(facts: Facts, names: Sequence[str]) -> str:
    return log_patterns.line_that_matters(
        next((facts.tails[each] for each in names if each in facts.tails), "")
    )


def crashes(facts: Facts) -> Iterator[Cause]:
    for _, told in _troubles(facts, "crash"):
        yield Cause(
            kind="crash", weight=80, log=_last_words(facts, told["instances"]), from_code=True, **told
        )


def init_containers(facts: Facts) -> Iterator[Cause]:
    for _, told in _troubles(facts, "init"):
        yield Cause(kind="init", weight=89, log=_last_words(facts, told["instances"]), from_code=True, **told)


def memory(facts: Facts) -> Iterator[Cause]:
    for trouble, told in _troubles(facts, "oom"):
        early = trouble.lasted is not None and trouble.lasted < AT_THE_START
        if trouble.lasted is not None:
            told["evidence"] += (
                "That was as it started." if early else f"That was after {span(trouble.lasted)}.",
            )
        ours = trouble.container in (None, facts.platform.container)
        yield Cause(
            kind="oom",
            weight=88,
            fixes=(Fix(label="Resize", action="resize", arguments={"memory": "x4" if early else "x2"}),)
            * ours,
            advice="" if ours else "Raise that container's limit. I resize only the app's.",
            fields={"limits.memory": "down"},
            from_code=True,
            **told,
        )


def images(facts: Facts) -> Iterator[Cause]:
    for _, told in _troubles(facts, "image"):
        advice = "Check that the image is pushed, and the registry's login."
        yield Cause(kind="image", weight=92, advice=advice, fields={"image": "any"}, **told)


def config(facts: Facts) -> Iterator[Cause]:
    for _, told in _troubles(facts, "config"):
        yield Cause(kind="config", weight=92, fields={"env": "any"}, **told)


def probes(facts: Facts) -> Iterator[Cause]:
    for _, told in _troubles(facts, "probe"):
        yield Cause(kind="probe", weight=70, from_code=True, **told)


def scheduling(facts: Facts) -> Iterator[Cause]:
    for trouble, told in _troubles(facts, "unschedulable"):
        full = "insufficient" in trouble.message.lower()
        yield Cause(
            kind="scheduling",
            weight=90,
            advice="Add a node, or request less." if full else "Check the nodes' labels and taints.",
            fields=dict.fromkeys(_PLACES, "any") | (_SIZES if full else {}),
            **told,
        )


def other_trouble(facts: Facts) -> Iterator[Cause]:
    for trouble, told in _troubles(facts, "evicted", "other"):
        yield Cause(kind=trouble.kind, weight=75, **told)


def quota_and_admission(facts: Facts) -> Iterator[Cause]:
    """And whatever else stops the workload as a whole."""
    trouble, stage = facts.seen.trouble, facts.seen.stage
    if not trouble or (trouble.kind == "paused" and not trouble.hopeless):
        return
    fields: Any = {
        "quota": _SIZES,
        "admission": dict.fromkeys(
            ("securityContext", "host", "serviceAccount", "priorityClass", "resources."), "any"
        ),
    }
    yield Cause(
        kind=trouble.kind,
        summary=trouble.message,
        weight=60 if stage or trouble.kind == "paused" else 91,
        advice="Raise the quota, or free some of it." if trouble.kind == "quota" else "",
        fields=fields.get(trouble.kind, {}),
        from_code=trouble.kind in ("build", "other"),
    )


def runs(facts: Facts) -> Iterator[Cause]:
    if facts.seen.schedule and (stuck := facts.seen.schedule.stuck):
        yield Cause(
            kind="stuck-run",
            summary=stuck_run(stuck, facts.seen.schedule),
            weight=90 if stuck.current or not facts.seen.schedule.overlaps else HARMLESS - 1,
            fixes=(Fix(label="Clear the stuck run", action="abort"),),
            fields={"image": "any"} if stuck.current and "pull" in stuck.stuck else {},
        )
    if facts.seen.schedule and (run := facts.seen.schedule.last_result) and run.state == "failed":
        yield Cause(
            kind="job",
            summary=failed_run(run),
            weight=80,
            log=_last_words(facts, [run.name]),
            fixes=(Fix(label="Run it again", action="run"),),
            from_code=True,
        )
    # Its own settings may be at fault, so it blames no change, and a plain run would not repeat it.
    if facts.seen.schedule and (run := facts.seen.schedule.failed_aside(facts.seen.live.version.revision)):
        yield Cause(kind="job", summary=failed_run(run), log=_last_words(facts, [run.name]))


def _unusual(facts: Facts, instances: Sequence[str]) -> list[str]:
    """Errors that come more than once an instance, and that the last good release did not log."""
    lines = log_patterns.error_lines(line for name in instances for line in facts.logs.get(name, ()))
    new = [each for each in lines if log_patterns.pattern_of(each) not in (facts.known_patterns or ())]
    return [f"{line}  (×{count})" for line, count in log_patterns.commonest(new) if count > len(instances)]


def errors(facts: Facts) -> Iterator[Cause]:
    limit, overall = facts.error_limit or 0, facts.traffic[""]
    measured = {
        name: each for name, each in facts.traffic.items() if name and each.requests >= FEWEST_REQUESTS
    }
    sick = [name for name, each in measured.items() if each.rate > limit]
    rest = [each.rate for name, each in measured.items() if name not in sick]
    apart = sick and rest and min(measured[name].rate for name in sick) > 3 * max(limit, *rest)
    if not (facts.too_many_errors or apart):
        return
    evidence = [f"{name}: {percent(measured[name].rate)}" for name in sick[:3]] if apart else []
    yield Cause(
        kind="errors",
        summary=f"{percent(overall.rate)} of requests failed in the last {span(ERRORS_WINDOW)}, and the "
        f"limit is "
        f"{percent(limit)}.",
        weight=60,
        evidence=(*evidence, f"The others: {percent(max(rest))} at most") if apart else (),
        log="\n".join(_unusual(facts, sick or list(facts.logs))[:3]),
        advice="" if apart else "Look at what it depends on, and at its traffic.",
        instances=tuple(sick) if apart else (),
        from_code=True,
    )


def new_log_patterns(facts: Facts) -> Iterator[Cause]:
    live = facts.seen.live
    repeated = _unusual(facts, [each.name for each in live.ready])
    if repeated and not facts.too_many_errors:  # that cause shows them
        yield Cause(
            kind="new-log-patterns",
            summary=f"{live.version.revision} keeps logging {counted(len(repeated), 'error')} that the "
            f"last good "
            "release did not.",
            weight=25,
            log="\n".join(repeated[:3]),
        )


def singled_out(cause: Cause, facts: Facts, served_well: bool) -> Cause:
    """Where the others run the same thing and are well, the instance is at fault and the release is not."""
    instances = facts.seen.live.instances
    live = judged_cohorts(facts.seen, facts.now)[0]
    rest = [each for each in live.instances if each.name not in cause.instances]
    alone = len(cause.instances) == 1 and len(rest) == len(instances) - 1 > 0
    # In a rollout, the first instance to start is the first to fail.
    tried = served_well or all(e.ready_since and facts.now - e.ready_since > LONG_ENOUGH for e in rest)
    well = tried and all(each.ready and not each.trouble for each in rest)
    if not (alone and well and cause.kind in ("crash", "probe", "errors")):
        return cause
    name = cause.instances[0]
    return Cause(
        kind="one-instance",
        summary=f"One {facts.seen.noun} is unlike the rest: {name}.",
        weight=cause.weight,
        evidence=(cause.summary, *cause.evidence),
        log=cause.log,
        fixes=(Fix(label=f"Restart {name}", action="restart", arguments={"instance": name}),),
        instances=cause.instances,
    )


def on_record(
    live: Period | None, failed_at: datetime | None, causes: Sequence[Cause], now: datetime
) -> list[Cause]:
    """A failure that the release record has and no check sees, as when a pod is ready between crashes."""
    explained = any(each.weight >= HARMLESS and each.kind != "one-instance" for each in causes)
    if explained or not (live and live.failure):
        return []
    if live.health != "failed" and now - (failed_at or live.began) > LATELY:
        return []
    ago = f" {span(now - failed_at)} ago" if failed_at else ""
    return [
        Cause(
            kind="failed-release",
            summary=f"{live.version.revision} was marked as failed{ago}: {sentence(live.failure)}",
            weight=HARMLESS - 1,
            evidence=() if live.health == "failed" else ("It has passed its health checks since.",),
            from_code=True,
        )
    ]


CHECKS = (
    Check(name="crashes", find=crashes),
    Check(name="OOM kills", find=memory),
    Check(name="image pulls", find=images),
    Check(name="probes", find=probes),
    Check(name="init containers", find=init_containers),
    Check(name="missing config", find=config),
    Check(name="scheduling", find=scheduling),
    Check(name="evictions", find=other_trouble),
    Check(name="quota and admission", find=quota_and_admission),
    Check(name="failed runs", find=runs),
    Check(name="errors", find=errors, needs=("metrics",)),
    Check(name="new log patterns", find=new_log_patterns, needs=("logs", "earlier logs")),
)
