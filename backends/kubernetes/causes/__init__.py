"""The checks that need Kubernetes' own objects. Each is a pure function of what was read."""

from backends.contract import Check
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.causes import controllers, placement, readiness, routing, runs, volumes
from backends.kubernetes.causes.base import SELECTED, SYNC

CHECKS = (
    Check(name="probes", find=readiness.probes, needs=("Pod",)),
    Check(name="readiness gates", find=readiness.gates, needs=("Pod",)),
    Check(name="missing config", find=volumes.missing_config),
    Check(name="the pods of runs", find=runs.pods_of_runs, needs=("Pod",)),
    Check(name="volume claims", find=volumes.claims, needs=("Pod", "PersistentVolumeClaim")),
    Check(name="mounts", find=volumes.mounts, needs=("Pod", "Event")),
    Check(name="one node unlike the rest", find=placement.odd_node, needs=("Pod",)),
    Check(name="the health of nodes", find=placement.sick_nodes, needs=("Pod", "Node")),
    Check(name="Services", find=routing.services, needs=("Service", SELECTED)),
    Check(name="Ingresses", find=routing.ingresses, needs=("Service", "Ingress")),
    Check(name="the autoscaler", find=controllers.autoscaler, needs=(HPA,)),
    Check(name="disruption budgets", find=controllers.budgets, needs=("PodDisruptionBudget",)),
    Check(name="paused rollouts", find=controllers.paused),
    Check(name="the sync", find=controllers.sync, needs=(SYNC,)),
)

__all__ = ["CHECKS", "SYNC"]
