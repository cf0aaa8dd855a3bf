"""Sorts workloads into services and environments. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backends.kubernetes.discovery import Workload
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.objects import fingerprint

# A word in a namespace's or cluster's name, and the environment it suggests. Earlier ones win: `pre-prod`.
_STAGES = {
    "preprod": r"(pre|non)-?prod(uction)?",
    "staging": r"staging|stage|stg",
    "development": r"development|develop|dev",
    "qa": r"qa",
    "uat": r"uat",
    "test": r"testing|test",
    "preview": r"preview",
    "sandbox": r"sandbox",
}


class Site(NamedTuple):
    backend: str
    namespace: str

    @property
    def stage(self) -> str:
        named = (
            stage
            for name in (self.namespace, self.backend)
            for stage, words in _STAGES.items()
            if re.search(rf"\b({words})\d*\b", name)
        )
        return next(named, "production")


@dataclass(frozen=True)
class Layout:
    sites: Mapping[str, Sequence[Site]]  # of each environment, the fullest first
    services: Mapping[str, Mapping[str, Workload]]  # by service and environment


def arrange(workloads: Sequence[Workload]) -> Layout:
    """Sites of one stage share an environment, unless they hold a service of the same name."""
    held: dict[Site, dict[str, Workload]] = defaultdict(dict)
    for each in sorted(workloads, key=lambda w: (w.namespace, w.kind != DEFAULT_KIND.name, w.kind, w.name)):
        name, taken = shortened(each.name), held[Site(each.backend, each.namespace)]
        while name in taken:
            name = shortened(f"{name}-{each.kind.lower()}")
        taken[name] = each
    rivals: dict[tuple[str, str], list[Site]] = defaultdict(list)
    for site, named in held.items():
        for name in named:
            rivals[site.stage, name].append(site)
    sites: dict[str, list[Site]] = defaultdict(list)
    services: dict[str, dict[str, Workload]] = defaultdict(dict)
    for site in sorted(held, key=lambda each: (each.stage != "production", -len(held[each]), each)):
        environment = _told_apart(
            site, {each for name in held[site] for each in rivals[site.stage, name]} - {site}
        )
        while any(environment in services[name] for name in held[site]):
            environment = shortened(f"{environment}-{site.namespace}")
        sites[environment].append(site)
        for name, workload in held[site].items():
            services[name][environment] = workload
    return Layout(dict(sites), dict(sorted(services.items())))


def _told_apart(site: Site, rivals: set[Site]) -> str:
    if not rivals:
        return site.stage
    if all(each.backend == site.backend for each in rivals):
        return site.namespace
    return site.backend if all(each.backend != site.backend for each in rivals) else shortened("-".join(site))


def backend_names(contexts: Sequence[str]) -> list[str]:
    """The end of each, as of `arn:aws:eks:…:cluster/prod` and `gke_project_zone_prod`, if that is enough."""
    ends = [re.split(r"[/:_@]", each.rstrip("/:_@"))[-1] for each in contexts]
    words = [end if Counter(ends)[end] == 1 else whole for end, whole in zip(ends, contexts, strict=True)]
    names: list[str] = []
    for word in words:
        name = shortened(re.sub(r"[^a-z0-9.]+", "-", word.lower()).strip("-.") or "cluster")
        names.append(shortened(f"{name}-{len(names) + 1}") if name in names else name)
    return names


def shortened(name: str) -> str:
    return name if len(name) <= 63 else f"{name[:54]}-{fingerprint(name)[:8]}"
