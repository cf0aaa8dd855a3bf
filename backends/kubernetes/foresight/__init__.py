"""The check before every preview: what the new pods lack, what will be lost, and who else writes the field.

A dry run of a workload says nothing of these, because admission and the kubelet judge only its pods. The
check reads the finished plan, so a new kind of change cannot forget it. What is sure to fail is checked
once more just before the write, since an approval can come minutes or days later.
"""

from backends.cancellation import gather
from backends.contract import BackendError, Json, Prepared, Refused, Stale, Step, Value
from backends.kubernetes.foresight import fit, losses, needs, rivals
from backends.kubernetes.foresight.effect import Effect, effect_of
from backends.kubernetes.objects import Ref
from backends.kubernetes.reader import Reader
from backends.kubernetes.rollouts import PlanBuilder

LACKING = "lacking"  # in a rehearsal's goal: by object, the refusal that holds unless the sync creates it
FORESEEN = "foreseen"  # in the first step's precondition: a list of Foreseen, since one commit can serve many


class Foreseen(Value):
    """What the preview checked, kept so that it can be checked again just before the write."""

    cluster: str
    workload: Ref
    effect: Effect
    provided: tuple[Ref, ...] = ()  # by the commit's own sync

    @classmethod
    def of(cls, step: Step) -> list["Foreseen"]:
        return [cls.model_validate(each) for each in step.precondition.get(FORESEEN, ())]

    async def check(self, reader: Reader) -> None:
        """Raises Stale if the new pods are sure to fail by now."""
        try:
            state = await reader.state()
        except BackendError:  # The write itself says best what is wrong with the workload or the cluster.
            return
        (lacks, _), (misfits, _) = await gather(
            needs.lacking(reader.api, state, self.effect), fit.check(reader.api, state, self.effect)
        )
        if lacks := [each for each in lacks if each.ref not in self.provided]:
            raise Stale(f"{needs.consequence(lacks)} That is new since the preview.")
        if misfits:
            raise Stale(f"{fit.consequence(misfits)} That is new since the preview.")


def carried_over(plan: Prepared) -> Json:
    """The part of a rehearsal's precondition that holds for its commit too."""
    return {FORESEEN: plan.steps[0].precondition.get(FORESEEN, [])} if plan.steps else {}


async def foreseen(builder: PlanBuilder, plan: Prepared) -> Prepared:
    """The plan with what was found. Raises Refused if it is sure to fail."""
    if not plan.steps or not (effect := effect_of(builder, plan)):
        return plan
    api, state = builder.api, builder.state
    (lacks, unknown), (misfits, doubts), others = await gather(
        needs.lacking(api, state, effect), fit.check(api, state, effect), rivals.of_sizes(builder, effect)
    )
    lost = (*plan.losses, *losses.of_change(state, effect))
    only_pod = plan.goal.get("kind") == "evicted" and state.serving.replicas == 1
    unchecked = needs.not_checked(state, unknown, stops_all=bool(lost) or only_pod)
    warnings, goal, (first, *rest) = [*unchecked, *doubts, *others], plan.goal, plan.steps
    if not effect.starts_pods:
        warnings += [
            f"{each.fact}. That stops no pod, but no new one can start until it is back." for each in lacks
        ]
        warnings += [each.fact for each in misfits]
    elif misfits:
        raise Refused(fit.refusal(misfits))
    elif lacks and builder.draft.rehearsal:
        warnings += [f"{each.fact}. The pods can start only if the sync creates it." for each in lacks]
        goal = goal | {LACKING: {str(each.ref): needs.refusal([each]) for each in lacks}}
    elif lacks:
        raise Refused(needs.refusal(lacks))
    if effect.starts_pods:
        provided = tuple(each.ref for each in lacks)
        kept = Foreseen(
            cluster=builder.cluster, workload=state.location.workload, effect=effect, provided=provided
        )
        precondition = first.precondition | {FORESEEN: [kept.model_dump(mode="json")]}
        first = first.model_copy(update={"precondition": precondition})
    return plan.model_copy(
        update={
            "steps": (first, *rest),
            "goal": goal,
            "warnings": tuple(dict.fromkeys((*plan.warnings, *warnings))),
            "losses": lost,
            "undo_losses": losses.of_put_back(state, effect) if plan.undo else (),
        }
    )
