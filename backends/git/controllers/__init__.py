"""The controllers that carry a commit into the cluster. A new one is one file here and a line below."""

from backends.git.controllers.argocd import ArgoApplication
from backends.git.controllers.base import Controller
from backends.git.controllers.flux import FluxObjects
from backends.git.service import GitService
from backends.kubernetes.owners.argocd import ArgoCD
from backends.kubernetes.owners.base import Owner
from backends.kubernetes.owners.flux import Flux


def controller_of(service: GitService, owner: Owner | None) -> Controller | None:
    if isinstance(owner, ArgoCD):
        return ArgoApplication(service, owner)
    if isinstance(owner, Flux):
        return FluxObjects(service, owner)
    return None
