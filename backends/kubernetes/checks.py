"""What `handrail doctor` checks of a cluster. Nothing is written."""

import asyncio
import difflib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence

from backends.cancellation import gather
from backends.contract import BackendError, Finding, Json, Unreachable
from backends.kubernetes.api import Api, Forbidden
from backends.kubernetes.autoscalers import AUTOSCALERS
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.location import Location, holder_of
from backends.kubernetes.objects import Ref, name_of
from backends.kubernetes.ownership import sync_owner_of
from backends.kubernetes.permissions import ALWAYS, rules_for
from backends.kubernetes.rbac import Rule
from backends.kubernetes.releaser_lists import ReleaserLists
from backends.kubernetes.templates import app_container, image_of
from backends.oci import Image, Registries

REGISTRY_CHECKS_AT_ONCE = 8


class Checks:
    def __init__(self, api: Api, registries: Callable[[Location], Registries], argocd_namespace: str) -> None:
        self._api, self._registries, self._argocd_namespace = api, registries, argocd_namespace
        self._releasers = ReleaserLists(api)
        self._needs: dict[str, set[str]] = defaultdict(set)
        self._listed: dict[Ref, dict[str, Json] | BackendError] = {}
        self._down: dict[str, Unreachable] = {}
        self._turns = asyncio.Semaphore(REGISTRY_CHECKS_AT_ONCE)

    async def run(self, locations: Sequence[Location]) -> list[Finding]:
        try:
            await self._api.may({"verb": "get", "resource": "pods"})
        except BackendError as error:
            fix = (
                "Check `kubeconfig` and `context` on the backend, and that `kubectl version` works with them."
            )
            return [Finding(subject="Kubernetes API", ok=False, detail=str(error), fix=fix)]
        findings = [Finding(subject="Kubernetes API", ok=True, detail=await self._api.server())]
        workloads = [
            ref
            for location in locations
            for ref in (location.workload, location.placement.canary and location.canary)
            if ref
        ]
        for ref in workloads:
            self._needs[ref.namespace] |= {ALWAYS, ref.kind}
        await gather(*map(self._list, {ref._replace(name="") for ref in workloads}))
        await gather(*map(self._find_autoscalers, {ref.namespace for ref in workloads}))
        services = await gather(*map(self._service, locations))
        rules = {space: rules_for(*needs) for space, needs in sorted(self._needs.items())}
        wide = dict.fromkeys(rule for own in rules.values() for rule in own if rule.cluster_wide)
        rights = await gather(*(self._rights(*each) for each in rules.items()))
        of_cluster = await gather(*(permission(self._api, "", rule) for rule in wide))
        return [*findings, *(each for found in (*rights, of_cluster, *services) for each in found)]

    async def _rights(self, namespace: str, rules: Sequence[Rule]) -> Sequence[Finding]:
        rules = [rule for rule in rules if not rule.cluster_wide]
        found = await gather(*(permission(self._api, namespace, rule) for rule in rules))
        pairs = zip(found, rules, strict=True)
        has_none = all(each.detail.startswith(_lacks(rule, rule.verbs)) for each, rule in pairs)
        if not has_none or ALWAYS not in self._needs[namespace]:
            return found
        fix = f"Add {namespace} to `rbac.namespaces` in the chart, or give Handrail a Role there."
        return [
            Finding(subject=f"Permissions in {namespace}", ok=False, detail="Handrail has none.", fix=fix)
        ]

    async def _list(self, ref: Ref) -> None:
        try:
            self._listed[ref] = {name_of(item): item for item in await self._api.items(ref)}
        except BackendError as error:
            self._listed[ref] = error

    async def _find_autoscalers(self, namespace: str) -> None:
        def listed(kind: str) -> list[Json]:
            found = self._listed[Ref(kind, namespace)]
            return list(found.values()) if isinstance(found, dict) else []

        await gather(*(self._list(Ref(each.kind, namespace)) for each in AUTOSCALERS))
        for each in AUTOSCALERS:
            if each.tool and (listed(each.kind) or any(map(each.name_behind, listed(HPA)))):
                self._needs[namespace].add(each.tool)

    def _absent(self, subject: str, ref: Ref, key: str) -> Finding | None:
        listed = self._listed[ref._replace(name="")]
        if isinstance(listed, BackendError):
            return Finding(subject=subject, ok=False, detail=str(listed), fix="Run this check again.")
        if ref.name in listed:
            return None
        near = difflib.get_close_matches(ref.name, listed, n=3)
        fix = f"Set `{key}` to {' or '.join(f'{ref.kind.lower()}/{name}' for name in near)}."
        fix = fix if near else f"Create it, or correct `namespace` and `{key}`."
        return Finding(
            subject=subject, ok=False, detail=f"There is no {ref} in namespace {ref.namespace}.", fix=fix
        )

    async def _service(self, location: Location) -> list[Finding]:
        ref = location.workload
        subject = f"{location.service} in namespace {ref.namespace}"
        if isinstance(self._listed[ref._replace(name="")], Forbidden):
            return []  # said once, with the permissions
        if absent := self._absent(subject, ref, "workload"):
            return [absent]
        listed = self._listed[ref._replace(name="")]
        assert isinstance(listed, dict)
        workload = listed[ref.name]
        try:
            if source := holder_of(ref, workload):
                self._needs[ref.namespace].add(source.kind)
                ref, workload = source, await self._api.get(source)
            kind = WORKLOAD_KINDS[ref.kind]
            if released := await self._releasers.of(ref, resting=not kind.replicas(workload)):
                self._needs[ref.namespace].add(released.ref.kind)
        except BackendError as error:
            return [Finding(subject=subject, ok=False, detail=str(error), fix="Check `workload`.")]
        template = kind.template(workload)
        try:
            container = app_container(template, location)
        except BackendError as error:
            return [Finding(subject=subject, ok=False, detail=str(error), fix="Correct `container`.")]
        owner = sync_owner_of(ref, workload)
        if owner and location.placement.emergency_pause and (holder := owner.holder(self._argocd_namespace)):
            self._needs[holder.namespace].add(owner.tool)
        detail = f"{ref}, container {container}" + (f", managed by {owner}" if owner else "")
        detail += f", released by {released.releaser.controller}" if released else ""
        findings = [Finding(subject=subject, ok=True, detail=detail)]
        if location.placement.canary and location.canary:
            canary = f"Canary of {subject}"
            findings.append(
                self._absent(canary, location.canary, "canary") or Finding(subject=canary, ok=True)
            )
        return [
            *findings,
            await self._registry(f"Registry of {subject}", location, image_of(template, container)),
        ]

    async def _registry(self, subject: str, location: Location, image: Image) -> Finding:
        try:
            async with self._turns:
                if image.registry in self._down:  # one time-out is enough for all of its services
                    raise self._down[image.registry]
                exists = await self._registries(location).exists(image)
        except Unreachable as error:
            if error.__cause__:
                self._down[image.registry] = error
            if location.placement.immutable_tags:
                return Finding(subject=subject, ok=True, detail=f"{error} Tags will be deployed unchecked.")
            fix = (
                "Set `docker_config` or `pull_secrets` on the backend, "
                "or `immutable_tags: true` if its tags never move."
            )
            return Finding(subject=subject, ok=False, detail=f"{error} Deploys will be refused.", fix=fix)
        if not exists:
            fix = "Push it again, and keep the registry's lifecycle rules away from images in use."
            return Finding(subject=subject, ok=False, detail=f"The live image {image} is not there.", fix=fix)
        return Finding(subject=subject, ok=True, detail=image.name)


async def permission(api: Api, namespace: str, rule: Rule) -> Finding:
    subject = f"Permission to {rule.purpose} in {namespace or 'the cluster'}"
    resource, _, subresource = rule.resource.partition("/")
    asked = {
        "namespace": namespace,
        "group": rule.group,
        "resource": resource,
        "subresource": subresource,
    }
    try:
        allowed = await gather(*(api.may(asked | {"verb": verb}) for verb in rule.verbs))
    except BackendError as error:
        return Finding(subject=subject, ok=False, detail=str(error), fix="Run this check again.")
    if lacking := [verb for verb, may in zip(rule.verbs, allowed, strict=True) if not may]:
        role = f"Role in {namespace}" if namespace else "ClusterRole"
        add = f"Set `rbac.{rule.switch}` in the chart, or add" if rule.switch else "Add"
        fix = f"{add} to Handrail's {role}: {json.dumps(rule.as_rbac() | {'verbs': lacking})}"
        detail = _lacks(rule, lacking)
        if rule.optional:
            return Finding(subject=subject, ok=True, detail=f"{detail} It is optional. {fix}")
        return Finding(subject=subject, ok=False, detail=detail, fix=fix)
    return Finding(subject=subject, ok=True, detail=f"{', '.join(rule.verbs)} {rule.resource}")


def _lacks(rule: Rule, verbs: Sequence[str]) -> str:
    return f"May not {', '.join(verbs)} {rule.resource}."
