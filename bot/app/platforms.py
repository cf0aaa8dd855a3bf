"""Binds a config to its backends."""

from dataclasses import replace

from backends import http
from backends.alertmanager import Alertmanager, AllSilences, SilencingWriter, Subject
from backends.contract import Backend, BackendKind, Binding, Host, Settings
from backends.prometheus import Prometheus, ServiceMetrics
from bot.app.deadlines import with_deadlines
from bot.app.registry import Registry
from bot.config.settings import Config, MetricsSource, Server, Service
from bot.runtime import Fleet


class Platforms:
    """Keeps connections across config changes, and open until the end: a running operation may hold one."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._backends: list[tuple[str, Settings, Backend]] = []
        self._sources: dict[MetricsSource, Prometheus] = {}
        self._alertmanagers: dict[Server, Alertmanager] = {}

    def fleet(self, config: Config, registry: Registry) -> Fleet:
        """Raises BadPlugin or PluginFault."""
        registry = registry.with_plugins(config.file.plugins)
        backends = {
            name: self._backend(name, registry.backends[block.kind], config.backends[name])
            for name, block in config.file.backends.items()
        }
        bindings = {key: self._bind(backends[each.backend], each) for key, each in config.services.items()}
        silences = self._add_silences(config, bindings)
        bindings = {key: with_deadlines(each, self._host.clock) for key, each in bindings.items()}
        return Fleet(config, registry.actions, backends, bindings, registry.checks, silences)

    async def close(self) -> None:
        for _, _, backend in self._backends:
            await backend.close()
        for source in self._sources.values():
            await source.close()
        for alertmanager in self._alertmanagers.values():
            await alertmanager.server.close()

    def _add_silences(self, config: Config, bindings: dict[tuple[str, str], Binding]) -> AllSilences | None:
        if not (alerts := config.file.alerts) or not (given := alerts.alertmanager):
            return None
        if given not in self._alertmanagers:
            login = given.model_dump(exclude={"url"})
            server = http.Server("Alertmanager", "alerts.alertmanager.url", given.url, self._host, **login)
            self._alertmanagers[given] = Alertmanager(server, self._host.clock)
        catalogue, subjects = config.catalogue, []
        for (name, place), binding in bindings.items():
            others = (bindings.get((name, each)) for each in catalogue.environments if each != place)
            subject = Subject(
                service=name,
                environment=place,
                service_label=alerts.service_label,
                environment_label=alerts.environment_label,
                services=(name, *catalogue.services[name]),
                environments=(place, *catalogue.environments[place]),
                is_default=place == catalogue.default_environment,
                namespace=binding.labels.get("namespace"),
                other_namespaces=tuple(
                    dict.fromkeys(n for each in others if each and (n := each.labels.get("namespace")))
                ),
            )
            subjects.append(subject)
            bindings[name, place] = replace(
                binding, writer=SilencingWriter(binding.writer, self._alertmanagers[given], subject)
            )
        return AllSilences(self._alertmanagers[given], subjects)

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
