"""The table of autoscalers. A new one is one file here and one line below."""

from backends.contract import Json
from backends.kubernetes.autoscalers.base import Autoscaler
from backends.kubernetes.autoscalers.hpa import Hpa, range_of
from backends.kubernetes.autoscalers.keda import Keda

# A later one works through an HPA of its own, and so decides the count in its place.
AUTOSCALERS: tuple[Autoscaler, ...] = (
    Hpa(),
    Keda(),
)
AUTOSCALER_PATHS = frozenset(path for autoscaler in AUTOSCALERS for path in autoscaler.paths)


def describe_autoscaler(hpa: Json) -> str:
    name = next(filter(None, (autoscaler.name_behind(hpa) for autoscaler in reversed(AUTOSCALERS))))
    low, high = range_of(hpa)
    return f"{name} ({low} to {high})"
