"""The table of controllers that serve a workload's template from pods of their own."""

from backends.kubernetes.releasers.argo_rollouts import ArgoRollouts
from backends.kubernetes.releasers.base import Releaser
from backends.kubernetes.releasers.flagger import Flagger

RELEASERS: dict[str, Releaser] = {each.kind: each for each in (ArgoRollouts(), Flagger())}
