"""What runs on a cluster, for `handrail init` and for a name that the config lacks. Nothing is written."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from backends.cancellation import gather
from backends.contract import Host, Json, Refused
from backends.kubernetes.api import Api, Forbidden, NotFound
from backends.kubernetes.autoscalers import describe_autoscaler
from backends.kubernetes.autoscalers.base import scaler_of
from backends.kubernetes.autoscalers.hpa import HPA, range_of
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref, annotations_of, controller_of, is_leaving, labels_of, name_of
from backends.kubernetes.owners.base import Lookup, Origin
from backends.kubernetes.ownership import owner_of, sync_owner_of
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.settings import DEFAULT_ARGOCD, NAME, ClusterSettings
from backends.kubernetes.templates import DEFAULT_CONTAINER, image_of
from backends.oci import Image

MOST_SEARCHED = 30  # namespaces
_PART_OF = ("app.kubernetes.io/part-of", "app.kubernetes.io/instance")
# The cluster's own machinery, which is left out unless it is asked for by name.
_SYSTEM = re.compile(
    r"(kube|openshift|gke|gmp|cattle|amazon|azure|linkerd|knative)(-.+)?|.+-(system|operator)"
    r"|argocd|argo-rollouts|cert-manager|external-dns|external-secrets|ingress-nginx|karpenter|keda"
    r"|kyverno|local-path-storage|velero"
)
_SIDECAR = re.compile(
    r"\b(sidecar|proxy|proxyv2|envoy|istio|linkerd|consul|daprd|vault|cloudsql|pgbouncer|exporter|agent"
    r"|otel|opentelemetry|collector|datadog|jaeger|fluentd|fluent|fluentbit|filebeat|promtail|vector"
    r"|logs?|logger|logging|shipper|metrics|reloader|sync|nginx)\b"
)


@dataclass(frozen=True)
class Autoscaler:
    name: str  # "HPA checkout (2 to 10)"
    min: int
    max: int


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    container: str
    sidecars: tuple[str, ...] = ()
    replicas: int | None = 1  # None for a kind that cannot be scaled
    autoscaler: Autoscaler | None = None
    owner: str | None = None  # "Argo CD application shop"
    helm_release: str | None = None
    released_by: str | None = None  # "Flagger"
    image: str = ""  # the app's repository
    part_of: str | None = None  # the application or release that its labels give
    origin: Origin | None = None
    backend: str = "main"  # what the config calls its cluster


@dataclass(frozen=True)
class Survey:
    context: str | None  # None for a pod's service account
    server: str
    workloads: Sequence[Workload]
    notes: Sequence[str] = ()  # what was left out, and why
    argocd_namespace: str = DEFAULT_ARGOCD


async def survey(settings: ClusterSettings, host: Host, namespaces: Sequence[str]) -> Survey:
    """With no namespaces, all but the cluster's own. Raises BackendError."""
    api = Api(settings, host)
    try:
        login = await api.session()
        notes: list[str] = []
        try:
            items = await _list(api, namespaces or [""], notes)
        except Forbidden:
            if namespaces:
                raise
            namespaces = [login.namespace]
            notes.append(f"This login may not list every namespace, so only {namespaces[0]} was read.")
            items = await _list(api, namespaces, notes)
        occupied = {namespace for _, namespace in items}
        notes += [f"Namespace {name} has no workloads." for name in namespaces if name not in occupied]
        if system := [] if namespaces else sorted(filter(_SYSTEM.fullmatch, occupied)):
            notes.append(
                f"Left out as the cluster's own, unless named with --namespace: {', '.join(system)}."
            )
        workloads, origins = [], _Origins(api, settings.argocd_namespace, notes)
        for (kind, namespace), listed in sorted(items.items()):
            if namespace in system:
                continue
            for item in listed if kind in WORKLOAD_KINDS else ():
                ref = Ref(kind, namespace, name_of(item))
                if holder := WORKLOAD_KINDS[kind].template_holder(item):
                    notes.append(f"{ref} in {namespace} is reached through {' '.join(holder)}, its template.")
                elif parent := controller_of(item):
                    if parent["kind"] not in RELEASERS:  # or it is listed with the workload that it serves
                        notes.append(
                            f"Left out {ref} in {namespace}: {parent['kind']} {parent['name']} controls it, "
                            "and would undo a change."
                        )
                elif not is_leaving(item) and not _is_ours(item):
                    found = _with_releaser(ref, item, items)
                    workloads.append(replace(found, origin=await origins.of(ref, item)))
        in_pod = login.context == "pod" and "KUBERNETES_SERVICE_HOST" in host.environ
        return Survey(
            None if in_pod else login.context, login.server, workloads, notes, origins.argocd_namespace
        )
    finally:
        await api.close()


class _Origins:
    """Asks each workload's owner where it is in Git. An owner's objects are read once."""

    def __init__(self, api: Api, argocd_namespace: str, notes: list[str]) -> None:
        self._api, self.argocd_namespace, self._notes = api, argocd_namespace, notes
        self._read: dict[Ref, Json | None] = {}
        self._searched = False

    async def of(self, ref: Ref, item: Json) -> Origin | None:
        if not (owner := sync_owner_of(ref, item)):
            return None
        try:
            holder = owner.holder(self.argocd_namespace)
            if (
                holder
                and holder.kind == "Application"
                and not self._searched
                and not await self._find(holder)
            ):
                await self._look_for_argocd(holder.name)
            return await owner.origin(ref, Lookup(self._find, sync_owner_of, self.argocd_namespace))
        except Refused:
            if (note := f"{owner} could not be read, so its place in Git is not known.") not in self._notes:
                self._notes.append(note)
            return None

    async def _find(self, ref: Ref) -> Json | None:
        if ref not in self._read:
            self._read[ref] = None  # also if it is refused
            self._read[ref] = await self._api.find(ref)
        return self._read[ref]

    async def _look_for_argocd(self, application: str) -> None:
        self._searched = True
        found = await self._api.items(Ref("Application", ""), fields=f"metadata.name={application}")
        if len(found) == 1:
            self.argocd_namespace = found[0]["metadata"]["namespace"]


async def placements(api: Api, name: str, namespaces: Sequence[str]) -> list[Json]:
    """The config keys of each workload with that name. In `namespaces`, if the login sees no more."""
    if not re.fullmatch(NAME, name):
        return []

    async def of_kind(kind: str) -> list[tuple[str, Json]]:
        try:
            items = await api.items(Ref(kind, ""), fields=f"metadata.name={name}")
        except NotFound:
            return []
        except Forbidden:
            found = await asyncio.gather(
                *(api.find(Ref(kind, each, name)) for each in namespaces[:MOST_SEARCHED]),
                return_exceptions=True,
            )
            items = [each for each in found if isinstance(each, dict)]
        return [(kind, each) for each in items if not controller_of(each) and not _is_ours(each)]

    keys = []
    for kind, item in chain(*await gather(*map(of_kind, WORKLOAD_KINDS))):
        found = describe(Ref(kind, item["metadata"]["namespace"], name), item, ())
        own = {"namespace": found.namespace, "workload": f"{kind.lower()}/{name}"}
        keys.append(own | ({"container": found.container} if found.sidecars else {}))
    return keys


async def _list(api: Api, namespaces: Sequence[str], notes: list[str]) -> dict[tuple[str, str], list[Json]]:
    """By kind and namespace. A login may see only some kinds, but must see one in each namespace."""
    usual = [name for name, kind in WORKLOAD_KINDS.items() if not kind.tool]
    kinds = list(dict.fromkeys((*usual, HPA, *WORKLOAD_KINDS, *RELEASERS)))
    found: dict[tuple[str, str], list[Json]] = {}
    for namespace in namespaces:
        answers = await asyncio.gather(
            *(api.items(Ref(kind, namespace)) for kind in kinds), return_exceptions=True
        )
        blind = all(isinstance(answer, Forbidden) for answer in answers[: len(usual)])
        for kind, answer in zip(kinds, answers, strict=True):
            if isinstance(answer, NotFound) and kind in RELEASERS:  # it is not installed
                continue
            if isinstance(answer, Forbidden) and not blind:
                notes.append(
                    f"This login may not list {Ref(kind, namespace)} in {namespace or 'every namespace'}."
                )
            elif isinstance(answer, BaseException):
                raise answer
            else:
                for item in answer:
                    found.setdefault((kind, item["metadata"]["namespace"]), []).append(item)
    return found


def _is_ours(item: Json) -> bool:
    canary = name_of(item).endswith("-handrail-canary")
    return canary or labels_of(item).get("app.kubernetes.io/name") == "handrail"


def _with_releaser(ref: Ref, item: Json, items: dict[tuple[str, str], list[Json]]) -> Workload:
    """The count and the autoscaler are those of the pods that serve."""
    scalers = items.get((HPA, ref.namespace), [])
    found = describe(ref, item, scalers)
    for kind, releaser in RELEASERS.items():
        for own in items.get((kind, ref.namespace), ()):
            if releaser.target_of(own) != (ref.kind, ref.name):
                continue
            serving, listed = releaser.serving(ref, own), items.get
            served = [
                each for each in listed((serving.kind, ref.namespace), ()) if name_of(each) == serving.name
            ]
            counts = describe(serving, releaser.resolved(served[0], item), scalers) if served else found
            return replace(
                found, replicas=counts.replicas, autoscaler=counts.autoscaler, released_by=releaser.controller
            )
    return found


def describe(ref: Ref, item: Json, scalers: Sequence[Json]) -> Workload:
    kind = WORKLOAD_KINDS[ref.kind]
    template, hpa, owner = kind.template(item), scaler_of(ref, scalers), owner_of(ref, item)
    container = _app_container(ref.name, template)
    names = [each["name"] for each in template["spec"]["containers"]]
    return Workload(
        kind=ref.kind,
        namespace=ref.namespace,
        name=ref.name,
        container=container,
        sidecars=tuple(name for name in names if name != container),
        replicas=None if kind.why_unscalable else item["spec"].get("replicas", 1),
        autoscaler=Autoscaler(describe_autoscaler(hpa), *range_of(hpa)) if hpa else None,
        owner=str(owner) if owner and owner.syncs else None,
        helm_release=owner.name if owner and not owner.syncs else None,
        released_by=kind.tool,
        image=image_of(template, container).name,
        part_of=next(filter(None, map((labels_of(template) | labels_of(item)).get, _PART_OF)), None),
    )


def _app_container(workload: str, template: Json) -> str:
    labels = labels_of(template)
    own = {workload, labels.get("app"), labels.get("app.kubernetes.io/name")}

    def likeness(container: Json) -> tuple[bool, ...]:
        name = container["name"]
        program = Image.parse(container.get("image", "")).name.rpartition("/")[2]
        return (
            name == annotations_of(template).get(DEFAULT_CONTAINER),
            name in own,
            name in ("app", "main", "application"),
            not _SIDECAR.search(name),
            program in own,
            not _SIDECAR.search(program),
            bool(container.get("ports")),
        )

    return str(max(template["spec"]["containers"], key=likeness)["name"])  # the first of equals
