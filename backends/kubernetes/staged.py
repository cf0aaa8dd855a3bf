"""Releases that a controller runs in steps: promoting and aborting one, and what its analysis found."""

import contextlib

from backends.contract import Abort, BackendError, ChangeStatus, Json, Observation, Prepared, Promote, Refused
from backends.kubernetes.kinds.rollout import POD_HASH, Rollout, describe_step, steps_of
from backends.kubernetes.objects import controller_of, counted, created, dig, name_of, one_line, uid_of
from backends.kubernetes.observation import WorkloadObjects
from backends.kubernetes.plans import Goal, Guard, Write
from backends.kubernetes.reader import Reader
from backends.kubernetes.rollouts import PlanBuilder

_STEP, _PAUSES = ("status", "currentStepIndex"), ("status", "pauseConditions")
RUNS_SHOWN = 4


def _under_way(builder: PlanBuilder, verb: str) -> WorkloadObjects:
    main, serving, stage = builder.state.main, builder.state.serving, builder.state.stage
    if not stage:
        raise Refused(
            f"No controller runs the releases of {main.ref} in steps, so there is nothing to {verb}."
        )
    if serving.ref.kind != Rollout.name:
        raise Refused(
            f"{stage.controller} promotes or stops a release by its own analysis and gates. "
            "A rollback takes the new release out of its pods, and the analysis then runs to its end."
        )
    if not stage.steerable:
        raise Refused(f"{serving.ref} has no release under way to {verb}. {stage.detail}")
    builder.draft.relies_on(Guard.of(main.ref, main.workload, main.kind.template_path))
    builder.draft.notes.append(stage.detail)
    return serving


async def promote(builder: PlanBuilder, change: Promote) -> Prepared:
    """One step on, as `kubectl argo rollouts promote` goes."""
    serving, draft, live = _under_way(builder, "promote"), builder.draft, builder.live
    ref, item, steps = serving.ref, serving.workload, steps_of(serving.workload)
    index, pauses = dig(item, *_STEP) or 0, [each.get("reason") for each in dig(item, *_PAUSES) or ()]
    paused = dig(item, "spec", "paused")
    status: Json = {"pauseConditions": None} if pauses else {}
    if index < len(steps) and (not (pauses or paused) or "InconclusiveAnalysisRun" in pauses):
        status |= {"currentStepIndex": index + 1, "controllerPause": False}
        draft.warnings.append(
            f"This skips step {index + 1} ({describe_step(steps[index])}) before it has passed."
        )
    if not (status or paused):
        raise Refused(
            f"{ref} is not waiting for anyone, and has no step to skip. Let it finish, or abort it."
        )
    if status:
        write = Write(verb="status", ref=ref, body={"status": status})
        draft.add(f"Promote {ref}", write, Guard.of(ref, item, _STEP, _PAUSES))
    if paused:
        write = Write(verb="patch", ref=ref, body={"spec": {"paused": False}})
        draft.add(f"Unpause {ref}", write, Guard.of(ref, item, ("spec", "paused")))
    rest = ", ".join(map(describe_step, steps[index + bool(status) :]))
    draft.notes.append(f"Then come: {rest}." if rest else f"All traffic then goes to {live.revision}.")
    return draft.finish(
        Goal(kind="rollout", uid=uid_of(builder.state.main.workload), rollout=live.rollout),
        before=f"{live.revision} at step {index + 1} of {len(steps)}" if index < len(steps) else "held",
        after=f"{live.revision} at its next step" if rest else f"{live.revision} everywhere",
        verify="rollout",
        version=live,
    )


async def abort(builder: PlanBuilder, change: Abort) -> Prepared:
    serving, draft, live = _under_way(builder, "abort"), builder.draft, builder.live
    previous = builder.state.observe(builder.reader.clock.now()).previous
    stable = max(previous, key=lambda cohort: len(cohort.ready), default=None)
    if not (stable and stable.ready):
        draft.warnings.append("No stable pod is ready now, so new ones must start before they can serve.")
    write = Write(verb="status", ref=serving.ref, body={"status": {"abort": True}})
    draft.add(f"Abort the release of {serving.ref}", write, Guard.of(serving.ref, serving.workload))
    draft.notes.append(f"Its template still says {live.revision}, until a rollback or the next deploy.")
    return draft.finish(
        Goal(kind="aborted", uid=uid_of(builder.state.main.workload), rollout=live.rollout),
        before=live.revision,
        after=stable.version.revision if stable else "the stable release",
        verify="write",
    )


def abort_status(seen: Observation) -> ChangeStatus:
    ready = sum(len(cohort.ready) for cohort in seen.previous)
    if not (seen.stage and seen.stage.state == "aborted"):
        return ChangeStatus(state="superseded", detail="Someone has started the release again.")
    if seen.live.instances or ready < seen.live.desired:
        left = f"{counted(len(seen.live.instances), 'new pod')} left"
        detail = f"The release is stopped, with {ready} of {seen.live.desired} stable pods ready and {left}."
        return ChangeStatus(state="pending", detail=detail)
    kept = f"{seen.stage.standby} " if seen.stage.standby else ""
    names = " and ".join(dict.fromkeys(cohort.version.revision for cohort in seen.previous))
    return ChangeStatus(
        state="live",
        detail=f"The release is stopped. Serving: {counted(ready, 'pod')} of {names}. "
        f"{kept}Roll back to take {seen.live.version.revision} out of the template too.",
    )


async def report(reader: Reader, seen: Observation) -> str:
    """What a verdict adds of the steps and the analysis."""
    if not seen.stage:
        return ""
    said = [f"{seen.stage.detail} {seen.stage.standby}".strip()] if seen.stage.state == "idle" else []
    with contextlib.suppress(BackendError):
        serving = (await reader.state()).serving
        if serving.ref.kind == Rollout.name:
            item = serving.workload
            if steps := steps_of(item):
                said.append(f"Its steps: {', '.join(map(describe_step, steps))}.")
            labels = f"{POD_HASH}={dig(item, 'status', 'currentPodHash')}"
            runs = await reader.api.items(serving.ref.beside("AnalysisRun"), labels=labels)
            own = sorted((run for run in runs if controller_of(run).get("uid") == uid_of(item)), key=created)
            said += map(_analysis, own[-RUNS_SHOWN:])
    return " ".join(said)


def _analysis(run: Json) -> str:
    def metric(result: Json) -> str:
        last = (result.get("measurements") or [{}])[-1]
        value = one_line(last.get("value") or last.get("message"), 80)
        passed = f"{result.get('successful', 0)} of {result.get('count', 0)} measurements passed"
        return f"{result.get('name')}: {passed}" + (f", the last gave {value}" if value else "")

    metrics = "; ".join(map(metric, dig(run, "status", "metricResults") or ()))
    phase = dig(run, "status", "phase") or "Pending"
    return f"Analysis {name_of(run)}: {phase}" + (f" ({metrics})." if metrics else ".")
