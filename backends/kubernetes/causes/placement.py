"""Trouble that follows the node, and not the release."""

from collections.abc import Iterator

from backends.contract import Cause, Facts, Fix, Json
from backends.kubernetes.causes.base import objects, unready
from backends.kubernetes.objects import condition, counted, dig, name_of, one_line

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


def _node_of(pod: Json) -> str | None:
    node: str | None = dig(pod, "spec", "nodeName")
    return node


def _evicting(pod: Json) -> Fix:
    return Fix(label=f"Restart {name_of(pod)}", action="restart", arguments={"instance": name_of(pod)})


def sick_nodes(facts: Facts) -> Iterator[Cause]:
    for node in objects(facts, "Node"):
        wrong = [each for kind in _PRESSURES if (each := condition(node, kind)).get("status") == "True"]
        lost = (ready := condition(node, "Ready")) and ready.get("status") != "True"
        pods = [pod for pod in unready(facts) if _node_of(pod) == name_of(node)]
        if pods and (lost or wrong):
            yield Cause(
                kind="node",
                summary=f"Node {name_of(node)} {'is not ready' if lost else 'has ' + wrong[0]['type']}, "
                f"and has "
                f"{counted(len(pods), 'unready pod')} of {facts.service}.",
                weight=95,
                instances=tuple(map(name_of, pods)),
                evidence=tuple(one_line(each.get("message")) for each in ([ready] if lost else wrong)),
                advice="Cordon the node first, or a new pod may land on it again.",
                fixes=(_evicting(pods[0]),),
            )


def odd_node(facts: Facts) -> Iterator[Cause]:
    """Two or more pods of one release, all that one node has, while every other is well."""
    instances = {each.name: each for each in facts.seen.live.instances}
    pods = [pod for pod in objects(facts, "Pod") if name_of(pod) in instances and _node_of(pod)]
    sick = [pod for pod in pods if (trouble := instances[name_of(pod)].trouble) and trouble.hopeless]
    nodes = set(map(_node_of, sick))
    rest = [pod for pod in pods if pod not in sick]
    if (
        len(sick) > 1
        and len(nodes) == 1
        and rest
        and all(instances[name_of(pod)].ready and _node_of(pod) not in nodes for pod in rest)
    ):
        trouble = instances[name_of(sick[0])].trouble
        yield Cause(
            kind="node",
            summary=f"All {len(sick)} pods on node {_node_of(sick[0])} fail, and the {len(rest)} on other "
            f"nodes are well.",
            weight=94,
            instances=tuple(map(name_of, sick)),
            evidence=(f"{name_of(sick[0])} {trouble.message}",) if trouble else (),
            advice="Cordon the node first, or a new pod may land on it again.",
            fixes=(_evicting(sick[0]),),
        )
