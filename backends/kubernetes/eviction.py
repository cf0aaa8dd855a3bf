"""Replaces one pod through the eviction API, so that its disruption budget has a say."""

from backends.contract import ChangeStatus, Prepared, Refused, RestartInstance
from backends.kubernetes.api import Api
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.objects import is_leaving, name_of, uid_of
from backends.kubernetes.plans import Goal, Guard, Write
from backends.kubernetes.rollouts import PlanBuilder


async def restart_instance(builder: PlanBuilder, change: RestartInstance) -> Prepared:
    state, draft = builder.state, builder.draft
    main, ref = state.main, state.main.ref.beside("Pod", change.name)
    pod = next((each for each in state.pods if name_of(each) == change.name and not is_leaving(each)), None)
    if pod is None:
        raise Refused(f"{main.ref} has no pod {change.name} any more. Ask for its status to see its pods.")
    await builder.api.evict(ref, uid_of(pod), dry_run=True)
    draft.add(f"Evict pod {change.name}", Write(verb="evict", ref=ref), Guard.of(ref, pod))
    draft.notes.append(
        "It is evicted, so its disruption budget is respected, and its controller replaces it."
    )
    current = any(uid_of(each) == uid_of(pod) for each in state.running(main.template))
    if not current and main.kind.keeps_stuck_pods and not main.is_below_partition(pod) and is_ready(pod):
        draft.warnings.append(f"It is on an older revision, and may come back on {builder.live.revision}.")
    return draft.finish(
        Goal(
            kind="evicted",
            uid=uid_of(main.workload),
            made=ref,
            made_uid=uid_of(pod),
            rollout=builder.live.rollout,
        ),
        before=change.name,
        after="a new pod",
        verify="rollout" if current else "count",
        replaces_instances=True,
    )


async def status(api: Api, goal: Goal) -> ChangeStatus:
    assert goal.made
    name, pod = goal.made.name, await api.find(goal.made)
    if pod and uid_of(pod) == goal.made_uid:
        return ChangeStatus(state="pending", detail=f"Pod {name} is evicted, and still stopping.")
    return ChangeStatus(state="live", result=f"Pod {name} was evicted.")
