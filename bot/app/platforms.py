"""Binds a config to its backends."""

from dataclasses import replace

from backends.contract import Backend, BackendKind, Binding, Host, Settings
from backends.prometheus import Prometheus, ServiceMetrics
from bot.app.deadlines import with_deadlines
from bot.app.registry import Registry
from bot.config.settings import Config, MetricsSource, Service
from bot.runtime import Fleet


class Platforms:
    """Keeps connections across config changes, and open until the end: a running operation may hold one."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._backends: list[tuple[str, Settings, Backend]] = []
        self._sources: dict[MetricsSource, Prometheus] = {}

    def fleet(self, config: Config, registry: Registry) -> Fleet:
        """Raises BadPlugin or PluginFault."""
        registry = registry.with_plugins(config.file.plugins)
        backends = {
            name: self._backend(name, registry.backends[block.kind], config.backends[name])
            for name, block in config.file.backends.items()
        }
        return Fleet(
            config,
            registry.actions,
            backends,
            {
                key: with_deadlines(self._bind(backends[s.backend], s), self._host.clock)
                for key, s in config.services.items()
            },
        )

    async def close(self) -> None:
        for _, _, backend in self._backends:
            await backend.close()
        for source in self._sources.values():
            await source.close()

    def _backend(self, name: str, kind: BackendKind, settings: Settings) -> Backend:
        for known_name, known_settings, backend in self._backends:
            if (known_name, known_settings) == (name, settings):
                return backend
        self._backends.append((name, settings, kind.open(settings, self._host)))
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
            metrics=ServiceMetrics(self._sources[source], variables, *queries),
        )
