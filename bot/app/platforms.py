"""The registry of backends, and the binding of a config to them. A new backend is one line here."""

from collections.abc import Mapping
from dataclasses import replace

from backends import demo, kubernetes, render
from backends.contract import Backend, BackendKind, Binding, Host, Settings
from backends.git import with_git
from backends.prometheus import Prometheus
from bot.config.settings import Config, MetricsSource, Service
from bot.runtime import Fleet

KINDS: Mapping[str, BackendKind] = {
    "kubernetes": with_git(kubernetes.KIND),
    "render": render.RENDER,
    "bex": render.BEX,
    "demo": demo.KIND,
}


class Platforms:
    """Keeps connections across config changes, and open until the end: a running operation may hold one."""

    def __init__(self, kinds: Mapping[str, BackendKind], host: Host) -> None:
        self._kinds, self._host = kinds, host
        self._backends: list[tuple[str, Settings, Backend]] = []
        self._sources: dict[MetricsSource, Prometheus] = {}

    def fleet(self, config: Config) -> Fleet:
        backends = {
            name: self._backend(name, block.kind, config.backends[name])
            for name, block in config.file.backends.items()
        }
        return Fleet(
            config, backends, {key: self._bind(backends[s.backend], s) for key, s in config.services.items()}
        )

    async def close(self) -> None:
        for _, _, backend in self._backends:
            await backend.close()
        for source in self._sources.values():
            await source.close()

    def _backend(self, name: str, kind: str, settings: Settings) -> Backend:
        for known_name, known_settings, backend in self._backends:
            if (known_name, known_settings) == (name, settings):
                return backend
        self._backends.append((name, settings, self._kinds[kind].open(settings, self._host)))
        return self._backends[-1][2]

    def _bind(self, backend: Backend, service: Service) -> Binding:
        binding, source, gate = (
            backend.bind(service.target),
            service.rules.metrics,
            service.rules.verify.error_rate,
        )
        # Queries written for pods mean nothing to a platform that has no namespaces, but has its own metrics.
        if not source or (binding.metrics and not (gate and gate.requests and "namespace" in binding.labels)):
            return binding
        if source not in self._sources:
            self._sources[source] = Prometheus(
                source.url, self._host, **source.model_dump(exclude={"kind", "url"})
            )
        queries = (gate.requests, gate.errors) if gate else (None, None)
        variables = {"service": service.name, "environment": service.environment, **binding.labels}
        return replace(
            binding,
            metrics=self._sources[source].metrics(variables, *queries),
        )
