"""The table of tools that may manage an object. A new one is one file here and one line below."""

from backends.kubernetes.owners.argocd import ArgoCD
from backends.kubernetes.owners.base import Owner
from backends.kubernetes.owners.flux import Flux
from backends.kubernetes.owners.helm import Helm

# The first that claims an object has it: Flux installs charts, and so leaves Helm's marks too.
OWNERS: tuple[type[Owner], ...] = (
    ArgoCD,
    Flux,
    Helm,
)
OWNER_MARKS = tuple(path for owner in OWNERS for path in owner.marks)
