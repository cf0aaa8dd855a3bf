"""Runs a CronJob once, follows that run, and suspends or resumes the schedule."""

import copy
import secrets

from backends.contract import (
    Abort,
    ChangeStatus,
    Difference,
    Instance,
    Json,
    Prepared,
    Refused,
    RunNow,
    Suspend,
)
from backends.kubernetes import fields
from backends.kubernetes.diagnosis import never_starts, why_stuck
from backends.kubernetes.kinds.cronjob import INSTANTIATE, is_going
from backends.kubernetes.objects import Ref, condition, dig, is_leaving, last_seen, name_of, one_line, uid_of
from backends.kubernetes.plans import Goal, Guard, UndoRecord, Write
from backends.kubernetes.reader import Reader
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import container_of

SUSPEND = ("spec", "suspend")
_IF_DUE = {"Forbid": "it waits until this one has ended", "Replace": "Kubernetes stops this one for it"}
STATES = {True: "suspended", False: "on schedule"}


async def suspend(builder: PlanBuilder, change: Suspend) -> Prepared:
    plan = await fields.plan(builder, {SUSPEND: change.suspended}, check_owner=True)
    words = {"before": STATES[not change.suspended], "after": STATES[change.suspended]}
    if not plan.undo:
        return plan
    record = UndoRecord.model_validate(plan.undo[fields.UNDO_KEY]).model_copy(update=words)
    return plan.model_copy(update=words | {"undo": {fields.UNDO_KEY: record.model_dump(mode="json")}})


async def run(builder: PlanBuilder, change: RunNow) -> Prepared:
    """The Job is made suspended and then let go. A create cannot be fenced, and a patch can."""
    main, draft = builder.state.main, builder.draft
    ref = main.ref.beside("Job", f"{main.ref.name[:46].rstrip('.-')}-manual-{secrets.token_hex(3)}")
    policy = main.workload["spec"].get("concurrencyPolicy", "Allow")
    going = list(filter(is_going, main.revisions))
    names, losses = tuple(map(name_of, going)), list[str]()
    still = f"{', '.join(names)} is still going"
    if going and policy == "Forbid":
        raise Refused(f"{main.ref} forbids runs side by side, and {still}. Ask again once it ends.")
    job = _job(builder, ref, change)
    draft.warnings += (await builder.api.dry_run("POST", ref._replace(name=""), job))[1]
    draft.relies_on(Guard.of(main.ref, main.workload, ("spec", "jobTemplate"), ("spec", "concurrencyPolicy")))
    alone = None if policy == "Allow" else main.ref
    create = Write(verb="create", ref=ref, body=job, workload=alone, besides=names)
    idle = draft.create(f"Create {ref}, suspended", create, (SUSPEND, True))
    if alone and await builder.may("patch", "cronjobs", "status"):
        enlist = Write(verb="enlist", ref=ref, workload=alone, besides=names)
        draft.add(f"List it as a run of {main.ref}", enlist, idle)
        draft.notes.append(f"If a scheduled run comes due meanwhile, {_IF_DUE[policy]}.")
    elif alone and not main.workload["spec"].get("suspend"):
        losses.append(
            f"A scheduled run may start beside this one, against the policy {policy}, because I may not "
            "patch cronjobs/status. Run `handrail doctor` for the rule to add."
        )
    if going and policy == "Replace":
        losses.append(f"{still}, and is stopped first, as its concurrency policy says.")
        for old, other in ((ref._replace(name=name_of(each)), each) for each in going):
            draft.add(f"Stop {old}", Write(verb="delete", ref=old), Guard.of(old, other))
    elif going:
        draft.warnings.append(f"{still}, and goes on beside it, as its concurrency policy says.")
    start = Write(verb="patch", ref=ref, body={"spec": {"suspend": False}}, workload=alone)
    draft.add(f"Start {ref}", start, Guard(ref=ref, uid=None))
    return draft.finish(
        Goal(kind="job", uid="", made=ref),
        before="no manual run",
        after=f"one run of {builder.live.revision}",
        verify="write",
        losses=tuple(losses),
        differences=tuple(
            Difference(field=f"env {k}", before=None, after=x) for k, x in change.parameters.items()
        ),
    )


async def clear(builder: PlanBuilder, change: Abort) -> Prepared:
    """Delete the runs that cannot start."""
    main, draft = builder.state.main, builder.draft
    if not (stuck := builder.state.stuck_runs(builder.reader.clock.now())):
        raise Refused(f"No run of {main.ref} is stuck, so there is nothing to clear.")
    draft.relies_on(Guard.of(main.ref, main.workload))
    refs = [builder.clear_run(name, why) for name, why in stuck.items()]
    if not main.workload["spec"].get("suspend"):
        draft.notes.append(
            "If a scheduled run came due while it was stuck, Kubernetes may start that at once."
        )
    return draft.finish(
        Goal(kind="cleared", uid=uid_of(main.workload), made=refs[-1]),
        before=f"{', '.join(stuck)} stuck",
        after="no stuck run",
        verify="write",
    )


async def clear_status(reader: Reader, ref: Ref) -> ChangeStatus:
    if (job := await reader.api.find(ref)) and not is_leaving(job):
        return ChangeStatus(state="superseded", detail=f"{ref} got going after all, so I left it alone.")
    return ChangeStatus(state="live", detail=f"{ref} is deleted, and holds up no other run.")


def _job(builder: PlanBuilder, ref: Ref, change: RunNow) -> Json:
    """As `kubectl create job --from` makes it."""
    main = builder.state.main
    job: Json = copy.deepcopy(main.workload["spec"]["jobTemplate"])
    if change.parameters:
        app = container_of(job["spec"]["template"], builder.state.container)
        given = {
            name: {"name": name, "value": value.replace("$", "$$")}
            for name, value in change.parameters.items()
        }
        app["env"] = [given.pop(each["name"], each) for each in app.get("env", ())] + list(given.values())
    owner = {"apiVersion": main.kind.api_version, "kind": main.ref.kind, "name": main.ref.name}
    metadata = {
        "name": ref.name,
        "labels": dig(job, "metadata", "labels") or {},
        "annotations": (dig(job, "metadata", "annotations") or {}) | {INSTANTIATE: "manual"},
        "ownerReferences": [owner | {"uid": uid_of(main.workload), "controller": True}],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": job["spec"] | {"suspend": True},
    }


async def status(reader: Reader, ref: Ref) -> ChangeStatus:
    if (job := await reader.api.find(ref)) is None:
        return await _by_its_events(reader, ref)
    if condition(job, "Complete").get("status") == "True":
        return ChangeStatus(state="live", detail=f"{ref} has completed.")
    failed = condition(job, "Failed")
    failure = f"{ref} failed: {one_line(failed.get('message'))}." if failed.get("status") == "True" else None
    pods = [] if failure else await reader.api.items(ref.beside("Pod"), labels=f"job-name={ref.name}")
    if not failure and (why := why_stuck(never_starts(job, pods, reader.clock.now()))):
        failure = f"{ref} cannot start: {why}. It goes on trying until it is deleted."
    if not failure:
        return ChangeStatus(state="pending", detail=f"{ref} has not ended yet.")
    return ChangeStatus(
        state="live", failure=failure, evidence=await reader.explain(Instance(name=ref.name, ready=False))
    )


async def _by_its_events(reader: Reader, ref: Ref) -> ChangeStatus:
    """A history limit of zero deletes a Job as soon as it ends."""
    events = await reader.api.items(ref.beside("Event"), fields=f"involvedObject.name={ref.name}")
    for event in sorted(events, key=last_seen, reverse=True):
        if event.get("reason") == "Completed":
            return ChangeStatus(state="live", detail=f"{ref} has completed, and has been deleted since.")
        if event.get("reason") in ("BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy"):
            said = one_line(event.get("message"))
            return ChangeStatus(
                state="live", failure=f"{ref} failed: {said}. It is deleted, and so is its log."
            )
    return ChangeStatus(state="pending", detail=f"{ref} was deleted before I saw how it ended.")
