"""Finds the lines of recent commits that made an edit to a workload or its config, and takes them back.

No format is assumed. Each hunk is tried, and kept if the build then differs only in what is wanted.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from backends.contract import Address, ConfigEdit, Json, amount
from backends.git import lines
from backends.git.builds.finding import kustomizations_reading
from backends.git.builds.helm import Helm
from backends.git.comparison import ref_of
from backends.git.programs import BuildFailed
from backends.git.survey import Built, Survey
from backends.git.tree import NotRendered
from backends.kubernetes.differences import fields_of
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import dig, fingerprint, without_hashes

MOST_BUILDS = 25
GENERATED = "generated ConfigMap"
_NAME = re.compile(r"[\w.-]+")
Facts = dict[tuple[str, str], str | None]  # by object and field; the service's own template is under ""


class NotFoundInGit(Exception):
    """Why. It follows "since"."""


@dataclass
class Reverted:
    texts: dict[str, str] = field(default_factory=dict)  # by path
    fields: dict[str, str | None] = field(default_factory=dict)  # that the live template will then have
    objects: list[Json] = field(default_factory=list)  # that the build then gives
    unsynced: list[str] = field(default_factory=list)  # fields whose value in Git is not the one that runs
    way_back: str | None = None  # the command that takes the commit back


def holds(survey: Survey, source: str) -> bool:
    """Whether the service's build gives that ConfigMap, or a generated one that is to replace it."""
    built = (str(ref_of(each, None)) for each in (survey.own.objects if survey.own else ()))
    return without_hashes(source) in map(without_hashes, built)


def rendered(survey: Survey) -> Built:
    own = survey.own
    if not own or not own.own or own.own.kind not in WORKLOAD_KINDS:
        raise NotFoundInGit(survey.not_rendered or "its workload is not rendered from the repository")
    return own


def same(key: tuple[str, str], one: Any, other: Any) -> bool:
    """Whether two values of a field are equal, however Git and the cluster spell them."""
    if key[1] == "suspend" and "ConfigMap" not in key[0]:
        return (one in (True, "true")) == (other in (True, "true"))
    return bool(amount(one) == amount(other) if _is_size(key) else one == other)


def _is_size(key: tuple[str, str]) -> bool:
    return not key[0] and key[1].rpartition(": ")[2].startswith(("resources.limits.", "resources.requests."))


async def revert(
    survey: Survey, fields: Mapping[str, str | None], config: tuple[ConfigEdit, ...]
) -> Reverted:
    """`fields` are the template's, with the values to return to."""
    own = rendered(survey)
    wanted: Facts = {("", name): value for name, value in fields.items()}
    wanted |= {(each.source, each.key): each.before for each in config}
    service, tree, files = survey.service, survey.tree, await own.build.reads(survey.tree)
    texts, builds, built = dict[str, str](), 0, own.objects
    start = now = facts_of(own, own.objects, survey)
    if any(_is_exact(key) and same(key, start.get(key), value) for key, value in wanted.items()):
        raise NotFoundInGit("Git does not have that change")
    why = "no recent commit made that change"
    for path, before, after in await service.repository.edits(service.source.branch, files):
        for hunk in lines.hunks(after, before):
            if not (left := _left(wanted, start, now)) or builds == MOST_BUILDS:
                break
            current = texts.get(path) or (await service.file(tree.commit, path)).text
            text = lines.applied(after, hunk, *lines.hunks(after, current))
            if text is None or text == current:
                continue
            with suppress(BuildFailed, NotRendered):
                builds += 1
                objects = await own.build.render(
                    tree.with_texts(texts | {path: text}), service.programs, "", ""
                )
                then = facts_of(own, objects, survey)
                moved = {key for key in now | then if now.get(key) != then.get(key)}
                if (
                    others := sorted(key for key in moved - left if not follows(key, now, then))
                    if moved & left
                    else None
                ):
                    why = f"the same lines also change {others[0][0] or others[0][1]}"
                elif moved & left:
                    texts[path], now, built = text, then, objects
    if _left(wanted, start, now) or not texts:
        raise NotFoundInGit(why)
    await check_unshared(survey, own, texts)
    runs: Facts = {("", name): value for name, value in _live_fields(survey).items()}
    runs |= {(each.source, each.key): each.after for each in config}
    unsynced = [
        " ".join(filter(None, key))
        for key in wanted
        if _is_exact(key) and not same(key, start.get(key), runs.get(key))
    ]
    return Reverted(texts, expected(start, now, survey) | dict(fields), built, unsynced)


def _live_fields(survey: Survey) -> dict[str, str]:
    template = WORKLOAD_KINDS[survey.live.ref.kind].template(survey.live.item)
    return fields_of(template, survey.live.container or "")


def _left(wanted: Facts, start: Facts, now: Facts) -> set[tuple[str, str]]:
    return {
        key
        for key, value in wanted.items()
        if not same(key, now.get(key), value) and (_is_exact(key) or now.get(key) == start.get(key))
    }


def _is_exact(key: tuple[str, str]) -> bool:
    """The cluster adds defaults, so only env, sizes and config can be compared with what Git has."""
    return bool(key[0]) or _is_size(key) or key[1].rpartition(": ")[2].startswith("env ")


def follows(key: tuple[str, str], now: Facts, then: Facts) -> bool:
    """What a build derives from config: a checksum on the pods, or a generated ConfigMap and its name."""
    if key[0]:
        return key[0] == GENERATED
    renamed = without_hashes(now.get(key) or "") == without_hashes(then.get(key) or "")
    return renamed or Address.in_template(key[1]).kind == "stamp"


def expected(start: Facts, now: Facts, survey: Survey) -> dict[str, str | None]:
    """The fields that the live template will have once the build has gone from `start` to `now`."""
    live, found = _live_fields(survey), dict[str, str | None]()
    for key in (each for each in now | start if not each[0] and now.get(each) != start.get(each)):
        old, value = start.get(key), now.get(key)
        if old and value and key[1] in live and without_hashes(old) == without_hashes(value):
            # The cluster adds defaults, such as a volume's mode, so only the names come from the build.
            names = {without_hashes(each): each for each in _NAME.findall(value)}
            value = live[key[1]]
            for running in _NAME.findall(value):  # It is not the name in `old` if that was never synced.
                value = value.replace(running, names.get(without_hashes(running), running))
        found[key[1]] = value
    return found


def facts_of(built: Built, objects: list[Json], survey: Survey) -> Facts:
    found: Facts = {}
    known = {ref_of(each, built.build.namespace) for each in built.objects}
    for item in objects:
        ref = ref_of(item, built.build.namespace)
        if ref == built.own:
            kind = WORKLOAD_KINDS[ref.kind]
            template = fields_of(dig(item, *kind.template_path), survey.live.container or "")
            found |= {("", name): value for name, value in template.items()}
            found[str(ref), ""] = fingerprint(
                _without(_without(item, kind.template_path), ("spec", "suspend"))
            )
            found[str(ref), "suspend"] = str(dig(item, "spec", "suspend") or False).lower()
        elif ref.kind == "ConfigMap":
            stem = without_hashes(ref.name)
            generated = ref not in known or stem != ref.name
            data = {key: str(value) for key, value in (item.get("data") or {}).items()}
            data[""] = fingerprint(_without(item, ("data",)))
            found |= {(GENERATED, f"{stem} {k}") if generated else (str(ref), k): x for k, x in data.items()}
        else:
            found[str(ref), ""] = fingerprint(item)
    return found


def _without(item: Json, path: tuple[str, ...]) -> Json:
    return item | {path[0]: _without(item[path[0]], path[1:]) if path[1:] else None}


async def check_unshared(survey: Survey, own: Built, paths: Iterable[str]) -> None:
    for path in paths:
        if path == survey.service.path:
            others = [str(each.build) for each in survey.others]
        elif isinstance(own.build, Helm):
            others = [] if path in own.build.value_files else ["every other release of the chart"]
        else:
            found = await kustomizations_reading(survey.tree, path)
            others = [str(each) for each in found if each.place != own.build.place]
        if others:
            raise NotFoundInGit(f"{path} is read by {others[0]} too")
