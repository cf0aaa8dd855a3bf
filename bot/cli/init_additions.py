"""Adds services to the text of a config, and changes nothing else in it. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from backends.kubernetes.discovery import Workload
from backends.kubernetes.location import Location
from backends.kubernetes.settings import Placement
from bot.cli.init_draft import service_lines
from bot.cli.init_layout import Site, shortened
from bot.config import yaml_tree
from bot.config.resolved import Config


@dataclass
class Additions:
    services: dict[str, dict[str, Workload]] = field(default_factory=dict)  # by service and environment
    notes: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def sites_of(config: Config) -> dict[Site, Counter[str]]:
    """How many services each environment has there."""
    found: dict[Site, Counter[str]] = defaultdict(Counter)
    for each in config.services.values():
        if isinstance(placement := each.target.placement, Placement):
            found[Site(each.backend, placement.namespace)][each.environment] += 1
    return found


def additions(config: Config, workloads: Sequence[Workload]) -> Additions:
    known = {
        (each.backend, *ref)
        for each in config.services.values()
        if isinstance(each.target.placement, Placement)
        for at in [Location.of(each.target)]
        for ref in filter(None, (at.workload, at.canary))
    }
    found, sites, catalogue = Additions(), sites_of(config), config.catalogue
    for each in workloads:
        if (each.backend, each.kind, each.namespace, each.name) in known:
            continue
        site, name = Site(each.backend, each.namespace), shortened(each.name)
        place = sites[site].most_common(1)[0][0] if sites[site] else catalogue.environment(site.stage)
        left_out = f"Left out {each.kind} {each.name} in {each.namespace}:"
        if not place or place not in config.file.environments:
            found.notes.append(
                f"{left_out} no environment fits. Add one of that namespace's services by hand."
            )
        elif name in config.file.services and (name, place) not in config.services:
            found.notes.append(f"{left_out} add {place} to `services.{name}.only_in`.")
        else:
            while (
                catalogue.service(name)
                or catalogue.environment(name)
                or place in found.services.get(name, ())
            ):
                name = shortened(f"{name}-{each.kind.lower() if each.namespace in name else each.namespace}")
            found.services.setdefault(name, {})[place] = each
    usual = {name: _inherited(config, name) for name in config.file.environments}
    found.lines = [
        line for each in sorted(found.services) for line in service_lines(each, found.services[each], usual)
    ]
    return found


def _inherited(config: Config, environment: str) -> Site:
    keys = (config.file.defaults.model_extra or {}) | (
        config.file.environments[environment].model_extra or {}
    )
    only = next(iter(config.backends)) if len(config.backends) == 1 else ""
    return Site(keys.get("backend") or only, keys.get("namespace") or Placement().namespace)


def inserted(text: str, lines: Sequence[str]) -> str:
    """After the last service, indented like the first. `lines` come indented by two."""
    tree = yaml_tree.read(text, [])
    rows = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
    start = tree.places["services"]
    first = min(tree["services"].places.values())
    end = min(
        (place.line - 1 for place in tree.places.values() if place.line > start.line), default=len(rows)
    )
    # Blank lines and outer comments belong to what follows.
    while end > first.line and re.match(rf"\s*$| {{0,{start.column}}}#|\.\.\.|---", rows[end - 1]):
        end -= 1
    newline = "\r\n" if "\r\n" in text else "\n"
    before = "".join(rows[:end])
    before += "" if before.endswith(("\n", "\r")) else newline
    return before + "".join(" " * first.column + line[2:] + newline for line in lines) + "".join(rows[end:])
