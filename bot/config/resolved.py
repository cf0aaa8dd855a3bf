"""What `handrail.yaml` means once its layers are merged: each service, and the whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from backends.contract import Allowed, Settings, Target, amount
from bot.config.settings import ConfigFile, Range, Rules, Sizes
from bot.domain.calls import Catalogue
from bot.domain.replies import NotApplicable, Refusal

_SWITCHES = (("true", "on", "yes", "enabled"), ("false", "off", "no", "disabled"))


@dataclass(frozen=True)
class Service:
    """One service in one environment, with its layers merged."""

    target: Target
    backend: str
    rules: Rules

    @property
    def name(self) -> str:
        return self.target.service

    @property
    def environment(self) -> str:
        return self.target.environment

    def __str__(self) -> str:
        return f"{self.name} in {self.environment}"

    def check_replicas(self, wanted: int) -> None:
        if not (bounds := self.rules.replicas):
            raise Refusal(
                f"{self} has no replica bounds, so I cannot scale it. "
                f"Set services.{self.name}.replicas to a min and a max."
            )
        if not bounds.min <= wanted <= bounds.max:
            limit, key = ("ceiling", "max") if wanted > bounds.max else ("floor", "min")
            raise Refusal(
                f"{self.name} can run {bounds.min} to {bounds.max} replicas in {self.environment}, and you "
                f"asked for {wanted}. The {limit} is services.{self.name}.replicas.{key}."
            )

    def size_bounds(self, resource: str) -> Sizes:
        bounds: Sizes | None = getattr(self.rules.resources, resource)
        if not bounds:
            raise Refusal(
                f"{self} has no bounds for its {resource}, so I cannot resize that. "
                f"Set services.{self.name}.resources.{resource} to a min and a max."
            )
        return bounds

    def check_size(self, resource: str, size: str) -> None:
        bounds, wanted = self.size_bounds(resource), amount(size) or 0
        if not wanted or not (amount(bounds.min) or 0) <= wanted <= (amount(bounds.max) or 0):
            allowed = (
                f"{bounds.min} to {bounds.max}" if bounds.min else f"some {resource}, up to {bounds.max}"
            )
            raise Refusal(
                f"{self} may have {allowed}{f' of {resource}' if bounds.min else ''}, and you asked for "
                f"{size}. "
                f"The bounds are services.{self.name}.resources.{resource}."
            )

    def allowed(self, name: str) -> Allowed | None:
        """The values that a setting may be given, which are also the only ones that are ever shown."""
        given = self.rules.settings.get(name)
        if isinstance(given, Range):
            whole = isinstance(given.min, int) and isinstance(given.max, int)
            return Allowed(bounds=(given.min, given.max), whole=whole)
        return Allowed(values=tuple(map(str, given))) if given else None

    def setting(self, name: str, value: str) -> tuple[str, str, Allowed]:
        """Both as the config spells them. A refusal never repeats the value, which could be a secret."""
        known = {each: given for each, given in self.rules.settings.items() if given}
        if not (
            found := name
            if name in known
            else next((n for n in known if n.casefold() == name.casefold()), None)
        ):
            names = f"I may set: {', '.join(known)}." if known else "It has none."
            raise NotApplicable(
                f"{name} is not one of the settings of {self}. {names} They are "
                f"services.{self.name}.settings."
            )
        allowed = self.allowed(found) or Allowed()
        told = " or ".join(allowed.values)
        if isinstance(given := known[found], Range):
            told = f"a {'whole ' if allowed.whole else ''}number from {given.min} to {given.max}"
        alike = next((each for each in _SWITCHES if value.casefold() in each), (value.casefold(),))
        spellings = (value, *(each for each in allowed.values if each.casefold() in alike))
        if (spelled := next(filter(allowed.has, spellings), None)) is None:
            raise Refusal(f"{found} of {self} may be {told}. That is services.{self.name}.settings.{found}.")
        return found, spelled, allowed


@dataclass(frozen=True)
class Config:
    file: ConfigFile
    folder: Path  # relative paths start here
    backends: Mapping[str, Settings]
    services: Mapping[tuple[str, str], Service]  # by service and environment

    @cached_property
    def catalogue(self) -> Catalogue:
        file, environments = self.file, self.file.environments
        marked = [name for name, layer in environments.items() if layer.default or len(environments) == 1]
        return Catalogue(
            services={name: each.aliases for name, each in (file.services | file.groups).items()},
            environments={name: each.aliases for name, each in (environments | file.pipelines).items()},
            groups={name: group.services for name, group in file.groups.items()},
            pipelines={name: pipeline.waves for name, pipeline in file.pipelines.items()},
            settings=frozenset(name for each in self.services.values() for name in each.rules.settings),
            default_environment=marked[0] if marked else None,
        )

    @property
    def has_jobs(self) -> bool:
        """As far as the config can tell, by a placement that has `scheduled`."""
        return any(getattr(each.target.placement, "scheduled", False) for each in self.services.values())

    @cached_property
    def service_channels(self) -> Mapping[str, list[tuple[str, str]]]:
        """The services whose own `channel` each channel is."""
        found: dict[str, list[tuple[str, str]]] = {}
        for key, service in self.services.items():
            if service.rules.channel:
                found.setdefault(service.rules.channel, []).append(key)
        return found
