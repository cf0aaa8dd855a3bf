"""One cluster."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from backends.contract import Binding, ConfigSource, Finding, Host, Json, Target, WatchEvent
from backends.kubernetes import discovery, pull_secrets
from backends.kubernetes.access import Access
from backends.kubernetes.api import Api
from backends.kubernetes.cache import Caches
from backends.kubernetes.checks import Checks
from backends.kubernetes.config_sources import ConfigSources
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.inspection import inspect
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.location import Location, holder_of
from backends.kubernetes.logs import PodLogs
from backends.kubernetes.objects import address_of
from backends.kubernetes.reader import HpaLists, Labels, Reader, Remembered
from backends.kubernetes.releaser_lists import ReleaserLists
from backends.kubernetes.settings import ClusterSettings
from backends.kubernetes.snapshots import Templates, variables_in
from backends.kubernetes.tag_names import TagNames
from backends.kubernetes.watch import Watch
from backends.kubernetes.watched import Watched
from backends.kubernetes.writer import KubernetesWriter, refusals
from backends.oci import Registries


class Kubernetes:
    def __init__(self, settings: ClusterSettings, host: Host) -> None:
        self._settings, self._host, self._clock = settings, host, host.clock
        self.api = Api(settings, host)
        self._registries = Registries(
            host,
            docker_config=settings.docker_config,
            insecure=settings.insecure_registries,
            ca_file=settings.registry_ca_file,
            clouds=settings.cloud_registries,
        )
        self._remembered = Remembered(HpaLists(self.api), ReleaserLists(self.api), TagNames())
        self._config = ConfigSources(self.api)
        self._caches, self._watched = Caches(self.api), Watched()
        self._cluster = f"{settings.kubeconfig or ''}|{settings.context or ''}"

    def bind(self, target: Target) -> Binding:
        location = Location.of(target)
        writer = self._writer(location)
        return Binding(
            writer=writer,
            observer=writer.reader,
            logs=PodLogs(self.api, location, self._clock, writer.reader.pods),
            labels=Labels(location, self._remembered),
            refusals=refusals(location),
            addresses=frozenset({address_of(self._cluster, location.workload)}),
            sync_is_off=partial(writer.gitops.sync_is_off, location.workload),
            config=partial(self._read_config, location),
            inspect=partial(inspect, writer.reader, self._settings.argocd_namespace, self._watched.around),
            glance=partial(self._watched.glance, writer.reader),
            snapshots=Templates(),
            variables=variables_in,
        )

    async def _read_config(self, location: Location) -> Sequence[ConfigSource]:
        ref = location.workload
        item = await self.api.get(ref)
        if holder := holder_of(ref, item):
            ref, item = holder, await self.api.get(holder)
        sources = await self._config.of(ref, WORKLOAD_KINDS[ref.kind].template(item))
        place = f"{self._cluster}|{ref.namespace}"
        return [each.model_copy(update={"identity": f"{place}|{each.name}"}) for each in sources]

    def access(self, target: Target) -> Access:
        writer = self._writer(Location.of(target))
        return Access(self.api, self._cluster, self._settings.argocd_namespace, writer, self._reader)

    def registries(self, location: Location) -> Registries:
        if not self._settings.pull_secrets:
            return self._registries
        ref = location.workload
        logins = partial(pull_secrets.logins, self.api, self._host, ref)
        return self._registries.with_logins(address_of(self._cluster, ref), logins)

    def _reader(self, location: Location) -> Reader:
        return Reader(self.api, location, self._clock, self._remembered, self.registries(location))

    def _writer(self, location: Location) -> KubernetesWriter:
        gitops = GitOps(self.api, self._settings.argocd_namespace, location.placement.emergency_pause)
        reader = self._reader(location)
        return KubernetesWriter(reader, reader.registries, gitops, self._cluster)

    def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        watch = Watch(self._caches, self._clock, targets, self._config, self._reader)
        self._watched.watches.add(watch)
        return watch.events()

    async def find(self, name: str, targets: Sequence[Target]) -> Sequence[Json]:
        known = [Location.of(target).workload for target in targets]
        taken = {(ref.namespace, f"{ref.kind.lower()}/{ref.name}") for ref in known}
        found = await discovery.placements(
            self.api, name, list(dict.fromkeys(ref.namespace for ref in known))
        )
        return [each for each in found if (each["namespace"], each["workload"]) not in taken]

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        checks = Checks(self.api, self.registries, self._settings.argocd_namespace)
        return await checks.run([Location.of(target) for target in targets])

    async def close(self) -> None:
        await self.api.close()
        await self._registries.close()
