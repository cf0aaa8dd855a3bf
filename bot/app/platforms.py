"""Binds a config to its backends."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Container, Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from typing import cast

from backends import http
from backends.alertmanager import Alertmanager, SilencingWriter, Subject
from backends.contract import Backend, BackendKind, Binding, Host, Settings, Variables
from backends.prometheus import Prometheus, ServiceMetrics
from bot.app.deadlines import with_deadlines
from bot.app.known_secrets import with_known_secrets
from bot.app.registry import Registry
from bot.config.resolved import Config, Service
from bot.config.settings import MetricsSource, Server
from bot.releases.latest import Key
from bot.runtime import Fleet


class Platforms:
    """Keeps connections across config changes, and open until the end: a running operation may hold one."""

    def __init__(self, host: Host, recall: Callable[[str, str], Awaitable[Variables]] | None = None) -> None:
        """`recall` gives the earlier values of a service's config, where there is a database."""
        self._host, self._recall = host, recall or _nothing
        self._backends: list[tuple[str, Settings, Backend]] = []
        self._sources: dict[MetricsSource, Prometheus] = {}
        self._alertmanagers: dict[Server, Alertmanager] = {}

    def fleet(self, config: Config, registry: Registry, last: Fleet | None = None) -> Fleet:
        """What has not changed since `last` keeps its binding. Raises BadPlugin or PluginFault."""
        registry = registry.with_plugins(config.file.plugins)
        backends = {
            name: self._backend(name, registry.backends[block.kind], config.backends[name])
            for name, block in config.file.backends.items()
        }
        kept = _unchanged(last, config, backends) if last else {}
        # The old objects, so that the new file's copies can be freed.
        config = replace(config, services={key: kept.get(key, each) for key, each in config.services.items()})
        bindings = {
            key: last.bindings[key] if last and key in kept else self._bind(backends[each.backend], each)
            for key, each in config.services.items()
        }
        silences = self._add_silences(config, bindings, kept)
        for key in bindings.keys() - kept.keys():
            bindings[key] = with_deadlines(
                with_known_secrets(bindings[key], partial(self._recall, *key)), self._host.clock
            )
        return Fleet(config, registry.actions, backends, bindings, registry.checks, silences)

    async def close(self) -> None:
        for _, _, backend in self._backends:
            await backend.close()
        for source in self._sources.values():
            await source.close()
        for alertmanager in self._alertmanagers.values():
            await alertmanager.server.close()

    def _add_silences(
        self, config: Config, bindings: dict[Key, Binding], kept: Container[Key]
    ) -> Alertmanager | None:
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
                addresses=tuple(binding.addresses),
            )
            subjects.append(subject)
            if (name, place) not in kept:
                writer = SilencingWriter(binding.writer, self._alertmanagers[given], subject)
                bindings[name, place] = replace(binding, writer=writer)
        self._alertmanagers[given].subjects = subjects
        return self._alertmanagers[given]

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
        # No copy is made, since the pattern of its pods grows once a controller is seen to serve it.
        names = {"service": service.name, "environment": service.environment}
        variables = ChainMap(cast(MutableMapping[str, str], binding.labels), names)
        return replace(
            binding,
            metrics=ServiceMetrics(self._sources[source], variables, *queries),
        )


async def _nothing(service: str, environment: str) -> Variables:
    return ()


def _unchanged(last: Fleet, config: Config, backends: Mapping[str, Backend]) -> dict[Key, Service]:
    """A binding also depends on its service's other environments, since silences tell those apart."""
    old, new = last.config, config
    if _of_all(old) != _of_all(new):
        return {}
    moved = {name for name, backend in backends.items() if last.backends.get(name) is not backend}
    changed = {name for name, _ in old.services.keys() - new.services.keys()}
    for key, service in new.services.items():
        name = service.name
        if (
            service != old.services.get(key)
            or service.backend in moved
            or old.file.services[name].aliases != new.file.services[name].aliases
        ):
            changed.add(name)
    return {key: old.services[key] for key in new.services if key[0] not in changed}


def _of_all(config: Config) -> object:
    file = config.file
    return file.alerts, {name: (each.aliases, each.default) for name, each in file.environments.items()}
