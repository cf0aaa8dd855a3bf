"""The check before every preview: what the new pods lack, what will be lost, and who else writes the field.

A dry run of a workload says nothing of these, because admission and the kubelet judge only its pods. The
check reads the finished plan, so a new kind of change cannot forget it.
"""

from backends.cancellation import gather
from backends.contract import Prepared, Refused
from backends.kubernetes.foresight import fit, losses, needs, rivals
from backends.kubernetes.foresight.effect import effect_of
from backends.kubernetes.rollouts import PlanBuilder

LACKING = "lacking"  # in a rehearsal's goal: by object, the refusal that holds unless the sync creates it


async def foreseen(builder: PlanBuilder, plan: Prepared) -> Prepared:
    """The plan with what was found. Raises Refused if it is sure to fail."""
    if not plan.steps or not (effect := effect_of(builder, plan)):
        return plan
    (lacks, unchecked), (misfits, doubts), others = await gather(
        needs.lacking(builder, effect), fit.check(builder, effect), rivals.of_sizes(builder, effect)
    )
    warnings, goal = [*unchecked, *doubts, *others], plan.goal
    if not effect.starts_pods:
        warnings += [
            f"{each.fact}. That stops no pod, but no new one can start until it is back." for each in lacks
        ]
        warnings += misfits
    elif misfits:
        raise Refused(f"{' '.join(misfits)} Kubernetes would refuse the pods. Make them fit, then ask again.")
    elif lacks and builder.draft.rehearsal:
        warnings += [f"{each.fact}. The pods can start only if the sync brings it back." for each in lacks]
        goal = goal | {LACKING: {str(each.ref): needs.refusal([each], effect) for each in lacks}}
    elif lacks:
        raise Refused(needs.refusal(lacks, effect))
    return plan.model_copy(
        update={
            "goal": goal,
            "warnings": tuple(dict.fromkeys((*plan.warnings, *warnings))),
            "losses": (*plan.losses, *losses.of_change(builder.state, effect)),
            "undo_losses": losses.of_put_back(builder.state, effect) if plan.undo else (),
        }
    )
