"""A Rollout that takes its template from a Deployment, by `workloadRef`."""

from collections.abc import Sequence

from backends.contract import Json, Stage
from backends.kubernetes.kinds.rollout import CONTROLLER, Rollout
from backends.kubernetes.objects import Ref, dig, name_of
from backends.kubernetes.releasers.base import Releaser

_KIND = Rollout()


class ArgoRollouts(Releaser):
    controller = CONTROLLER
    kind, api_version, rules = _KIND.name, _KIND.api_version, _KIND.rules
    targets = ("Deployment",)

    def target_of(self, item: Json) -> tuple[str, str] | None:
        return _KIND.template_holder(item)

    def serving(self, workload: Ref, item: Json) -> Ref:
        return workload.beside(self.kind, name_of(item))

    def resolved(self, serving: Json, workload: Json) -> Json:
        spec = serving["spec"] | {
            "template": workload["spec"]["template"],
            "selector": serving["spec"].get("selector") or workload["spec"]["selector"],
        }
        seen = dig(serving, "status", "workloadObservedGeneration")
        behind = seen is not None and str(seen) != str(workload["metadata"]["generation"])
        status = (serving.get("status") or {}) | ({"observedGeneration": 0} if behind else {})
        return serving | {"spec": spec, "status": status}

    def same(self, served: Json, template: Json) -> bool:
        return _KIND.is_made_from(served, template)

    def stage(self, item: Json, workload: Json, revisions: Sequence[Json], *, arrived: bool) -> Stage:
        return _KIND.stage(self.resolved(item, workload))
