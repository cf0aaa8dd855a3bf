"""Services and Ingresses that keep requests from healthy pods."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches

from backends.contract import Cause, Facts, Json
from backends.kubernetes.causes.base import SELECTED, names, objects, template
from backends.kubernetes.objects import dig, labels_of, name_of
from backends.kubernetes.templates import containers

_IDENTITY = ("app", "name", "app.kubernetes.io/name")
_OFTEN_EMPTY = ("canary", "preview", "blue", "green", "stable", "primary", "leader", "master", "replica")


def _matches(service: Json, item: Json) -> bool:
    selector = dig(service, "spec", "selector")
    return bool(selector) and selector.items() <= labels_of(item).items()


def _is_named_for(name: str, ours: Collection[str]) -> bool:
    return any(name in (each, f"{each}-svc", f"{each}-service") for each in ours)


def astray(services: Sequence[Json], pod: Json, ours: Collection[str]) -> list[Json]:
    """Those that are meant for these pods, by their name or by all labels but one, and miss them."""
    labels = labels_of(pod)

    def is_meant(service: Json) -> bool:
        selector, name = service["spec"]["selector"], name_of(service)
        same_app = any(key in labels and selector.get(key) == labels[key] for key in _IDENTITY)
        # A value that differs, as a component's does, means other pods. A label that ours lack is a slip.
        unknown = [key for key in selector if selector[key] != labels.get(key)]
        nearly = same_app and len(unknown) == 1 and unknown[0] not in labels and "/" not in unknown[0]
        return _is_named_for(name, ours) or (nearly and not any(word in name for word in _OFTEN_EMPTY))

    return [
        each
        for each in services
        if dig(each, "spec", "selector") and not _matches(each, pod) and is_meant(each)
    ]


def services(facts: Facts) -> Iterator[Cause]:
    pod, every = template(facts), objects(facts, "Service")
    for service in astray(every, pod, names(facts)):
        if not any(_matches(service, each) for each in objects(facts, SELECTED)):
            selector = service["spec"]["selector"]
            theirs = {key: labels_of(pod).get(key, "(none)") for key in selector}
            yield Cause(
                kind="service-selector",
                summary=f"Service {name_of(service)} selects no pod, so nothing answers its requests.",
                weight=66,
                evidence=(f"Its selector: {_spelled(selector)}", f"The pods' labels: {_spelled(theirs)}"),
                advice="Correct its selector.",
                fields={f"label {key}": "any" for key in selector},
            )
    yield from _wrong_ports([each for each in every if _matches(each, pod)], pod)


def _spelled(labels: Json) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def _wrong_ports(ours: Sequence[Json], pod: Json) -> Iterator[Cause]:
    """An app may listen on a port that it does not declare, so a number counts only if all of them miss."""
    declared = [port for each in containers(pod) for port in each.get("ports", ())]
    probes = [each[key] for each in containers(pod) for key in each if key.endswith("Probe")]
    known = {port.get(key) for port in declared for key in ("name", "containerPort")}
    known |= {dig(probe, way, "port") for probe in probes for way in ("httpGet", "tcpSocket", "grpc")}
    targets = [
        (each, port.get("targetPort", port["port"]))
        for each in ours
        for port in each["spec"].get("ports", ())
    ]
    all_miss = declared and not any(target in known for _, target in targets)
    wrong = {
        name_of(each): target
        for each, target in targets
        if target not in known and (all_miss or isinstance(target, str))
    }
    has = ", ".join(
        " ".join(str(port[key]) for key in ("containerPort", "name") if key in port) for port in declared
    )
    for name, target in wrong.items():
        yield Cause(
            kind="service-port",
            summary=f"Service {name} sends its requests to port {target}, which the pods do not declare.",
            weight=64,
            evidence=(f"The pods' ports: {has or 'none'}",),
            advice="Correct its `targetPort`.",
            fields={"ports": "any"},
        )


def ingresses(facts: Facts) -> Iterator[Cause]:
    found = {name_of(each): each for each in objects(facts, "Service")}
    ours = {name for name, each in found.items() if _matches(each, template(facts))}
    for ingress in objects(facts, "Ingress"):
        paths = [
            path for rule in ingress["spec"].get("rules", ()) for path in dig(rule, "http", "paths") or ()
        ]
        backends = [*(each["backend"] for each in paths), ingress["spec"].get("defaultBackend")]
        routes = {
            (each["name"], *each.get("port", {}).values()) for b in backends if (each := dig(b, "service"))
        }
        own = _is_named_for(name_of(ingress).removesuffix("-ingress"), names(facts))
        for name, *port in sorted(routes, key=str):
            ports = [
                each.get(key)
                for each in dig(found.get(name), "spec", "ports") or ()
                for key in ("port", "name")
            ]
            close = get_close_matches(name, [*found, *names(facts)], 1, 0.8)
            meant = own or _is_named_for(name, names(facts)) or set(close) & (ours | names(facts))
            if port == ["use-annotation"]:  # an action of AWS's load balancer controller
                continue
            if (name not in found and meant) or (name in ours and port and port[0] not in ports):
                what = (
                    f"port {port[0]} of Service {name}, which has no such port"
                    if name in found
                    else (f"Service {name}, which does not exist")
                )
                yield Cause(
                    kind="ingress",
                    summary=f"Ingress {name_of(ingress)} routes to {what}.",
                    weight=62,
                    evidence=(f"Services of these pods: {', '.join(sorted(ours)) or 'none'}",),
                    advice="Correct its backend.",
                )
