"""Every permission that the backend uses. There is no exec, and by default no access to Secrets."""

from backends.contract import Json
from backends.kubernetes.autoscalers import AUTOSCALERS
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.owners import OWNERS
from backends.kubernetes.rbac import READ, Rule
from backends.kubernetes.releasers import RELEASERS

ALWAYS = "always"
_OF_ANY_SERVICE = (
    Rule("", "pods", READ, "judge rollouts"),
    Rule("", "pods/log", ("get",), "show logs"),
    Rule("", "events", ("list", "watch"), "name the cause of a failure"),
    Rule("", "configmaps", ("get",), "record changes to a ConfigMap"),
    Rule("", "configmaps", ("list", "watch"), "notice such a change at once", optional=True),
    Rule("", "configmaps", ("patch",), "set a key, or undo such a change", optional=True),
    Rule("", "pods/eviction", ("create",), "restart one pod", optional=True, switch="evictPods"),
    *(
        Rule(group, resource, ("list", "watch"), purpose, optional=True, switch="diagnose")
        for group, resource, purpose in (
            ("", "services", "diagnose Services"),
            ("networking.k8s.io", "ingresses", "diagnose Ingresses"),
            ("policy", "poddisruptionbudgets", "diagnose disruption budgets"),
        )
    ),
    *(
        Rule(group, resource, ("list",), purpose, optional=True, switch="diagnose")
        for group, resource, purpose in (
            ("", "persistentvolumeclaims", "diagnose volumes"),
            ("", "resourcequotas", "see whether new pods fit the quota"),
            ("", "limitranges", "see whether new pods fit the limit ranges"),
            ("", "serviceaccounts", "see whether the service account of new pods exists"),
            ("autoscaling.k8s.io", "verticalpodautoscalers", "see whether a VPA overrides a resize"),
        )
    ),
    Rule(
        "",
        "nodes",
        ("get", "list"),
        "diagnose nodes, and fit a resize to them",
        optional=True,
        switch="readNodes",
        cluster_wide=True,
    ),
    *(
        Rule(group, resource, ("list",), purpose, optional=True, switch="readNodes", cluster_wide=True)
        for group, resource, purpose in (
            ("scheduling.k8s.io", "priorityclasses", "see whether the priority class of new pods exists"),
            ("node.k8s.io", "runtimeclasses", "see whether the runtime class of new pods exists"),
        )
    ),
)
# Each group of rules, after the name of what needs it.
_IN_A_SERVICES_NAMESPACE = (
    *((kind.name, kind.rules) for kind in WORKLOAD_KINDS.values()),
    *((kind, each.rules) for kind, each in RELEASERS.items() if kind not in WORKLOAD_KINDS),
    (ALWAYS, _OF_ANY_SERVICE),
    *((autoscaler.tool or ALWAYS, autoscaler.rules) for autoscaler in AUTOSCALERS),
)
_IN_AN_OWNERS_NAMESPACE = tuple((owner.tool, owner.rules) for owner in OWNERS)
_GROUPS = (*_IN_A_SERVICES_NAMESPACE, *_IN_AN_OWNERS_NAMESPACE)
RULES = tuple(rule for _, rules in _GROUPS for rule in rules)


def rules_for(*needs: str) -> list[Rule]:
    """A rule that several kinds share comes once, after the last of them."""
    wanted = [rule for need, rules in _GROUPS if need in needs for rule in rules]
    return [rule for index, rule in enumerate(wanted) if rule not in wanted[index + 1 :]]


def role_rules(*needs: str) -> list[Json]:
    """The `rules` of a Role. By default, all that a namespace of services can need."""
    rules = rules_for(*(needs or dict(_IN_A_SERVICES_NAMESPACE)))
    return [rule.as_rbac() for rule in rules if not rule.cluster_wide]


def chart_rules() -> dict[str, list[Json]]:
    """By the purpose of a Role, and by each switch that adds to them."""
    found: dict[str, list[Json]] = {
        "services": [],
        "argocd": role_rules("argocd"),
        "flux": role_rules("flux"),
    }
    for rule in rules_for(*dict(_IN_A_SERVICES_NAMESPACE)):
        found.setdefault(rule.switch or "services", []).append(rule.as_rbac())
    return found
