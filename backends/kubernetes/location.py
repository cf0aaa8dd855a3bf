"""Which objects of a cluster a service is."""

from dataclasses import dataclass
from typing import Self

from backends.contract import Json, Refused, Target
from backends.kubernetes.kinds import DEFAULT_KIND, WORKLOAD_KINDS, kind_spelled
from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.objects import Ref, fingerprint
from backends.kubernetes.settings import Placement


@dataclass(frozen=True)
class Location:
    """A target's placement, with its defaults filled in."""

    service: str
    placement: Placement
    workload: Ref
    canary: Ref | None

    @classmethod
    def of(cls, target: Target) -> Self:
        placement = target.placement
        if not isinstance(placement, Placement):
            raise TypeError(f"{target.service} is not placed on Kubernetes")
        spelling, _, name = (placement.workload or target.service).rpartition("/")
        kind = kind_spelled(spelling) or DEFAULT_KIND
        workload = Ref(kind.name, placement.namespace, name)
        canary = None
        if placement.canary:
            canary = workload.beside(DEFAULT_KIND.name, placement.canary.partition("/")[2])
        elif kind is DEFAULT_KIND:  # our canary is a copy of the workload, so it must be of the same kind
            short = name if len(name) <= 47 else f"{name[:38].rstrip('.')}-{fingerprint(name)[:8]}"
            canary = workload.beside(kind.name, f"{short}-handrail-canary")  # fits in a label
        return cls(target.service, placement, workload, canary)

    @property
    def kind(self) -> WorkloadKind:
        return WORKLOAD_KINDS[self.workload.kind]

    @property
    def pod_pattern(self) -> str:
        """Matches this service's pods, and not those of `checkout-worker` beside `checkout`."""
        return "|".join(map(pattern_of, filter(None, (self.workload, self.canary))))


def pattern_of(workload: Ref) -> str:
    return WORKLOAD_KINDS[workload.kind].pod_pattern(workload.name).replace(".", "[.]")


def holder_of(ref: Ref, workload: Json) -> Ref | None:
    """The other workload that has this one's template, if there is one."""
    named = WORKLOAD_KINDS[ref.kind].template_holder(workload)
    if named and named[0] != DEFAULT_KIND.name:
        raise Refused(
            f"{ref} takes its template from a {named[0]}, and Handrail reads only a {DEFAULT_KIND.name}'s. "
            "Use the controller's own tools for it."
        )
    return ref.beside(*named) if named else None
