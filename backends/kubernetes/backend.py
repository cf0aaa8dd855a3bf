"""One cluster."""

from collections.abc import AsyncIterator, Sequence

from backends.contract import Binding, Finding, Host, Target, WatchEvent
from backends.kubernetes.api import Api
from backends.kubernetes.checks import Checks
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.location import Location
from backends.kubernetes.logs import PodLogs
from backends.kubernetes.reader import HpaLists, Reader
from backends.kubernetes.settings import ClusterSettings
from backends.kubernetes.watch import Watch
from backends.kubernetes.writer import KubernetesWriter, refusals
from backends.oci import Registries


class Kubernetes:
    def __init__(self, settings: ClusterSettings, host: Host) -> None:
        self._settings, self._clock = settings, host.clock
        self.api = Api(settings, host)
        self.registries = Registries(
            host,
            docker_config=settings.docker_config,
            insecure=settings.insecure_registries,
            ca_file=settings.registry_ca_file,
        )
        self._hpas = HpaLists(self.api)

    def bind(self, target: Target) -> Binding:
        location = Location.of(target)
        reader = Reader(self.api, location, self._clock, self._hpas)
        gitops = GitOps(self.api, self._settings.argocd_namespace, location.placement.emergency_pause)
        return Binding(
            writer=KubernetesWriter(reader, self.registries, gitops),
            observer=reader,
            logs=PodLogs(self.api, location, self._clock, reader.pods),
            labels={"namespace": location.workload.namespace, "pods": location.pod_pattern},
            refusals=refusals(location),
        )

    def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        return Watch(self.api, self._clock, targets).events()

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        checks = Checks(self.api, self.registries, self._settings.argocd_namespace)
        return await checks.run([Location.of(target) for target in targets])

    async def close(self) -> None:
        await self.api.close()
        await self.registries.close()
