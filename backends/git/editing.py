"""Finds where a repository sets a size, a setting or `suspend`, and changes it there.

No format is assumed. Each likely place is tried, and kept if the build then differs only in what is wanted.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from backends.contract import Json, Refused
from backends.git.builds.kustomize import Kustomize, file_in
from backends.git.document import Document, Keys
from backends.git.programs import BuildFailed
from backends.git.reverting import (
    GENERATED,
    MOST_BUILDS,
    Facts,
    NotFoundInGit,
    Reverted,
    check_unshared,
    expected,
    facts_of,
    follows,
    rendered,
    same,
)
from backends.git.survey import Built, Survey
from backends.git.tree import NotRendered
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import nested, without_hashes

SUSPEND = "suspend"
Key = tuple[str, str]  # as in `Facts`


@dataclass(frozen=True)
class _Wanted:
    key: Key
    before: str | None
    after: Any  # None removes it

    @property
    def name(self) -> str:
        """Its last part: "memory", "NEW_CART" or "suspend"."""
        field = self.key[1]
        return (
            field
            if self.key[0]
            else field.removeprefix("env ")
            if field.startswith("env ")
            else field.split(".")[-1]
        )

    def holds(self, facts: Facts) -> bool:
        return same(self.key, facts.get(self.key), self.after)


def held(survey: Survey, keys: Iterable[Key]) -> Facts:
    """What the service's build gives these fields now."""
    own = rendered(survey)
    facts = facts_of(own, own.objects, survey)
    return {key: facts.get(_as_built(key, facts)) for key in keys}


async def edit(survey: Survey, values: Mapping[Key, Any]) -> Reverted:
    own = rendered(survey)
    start = now = facts_of(own, own.objects, survey)
    wanted = [
        _Wanted(_as_built(key, start), start.get(_as_built(key, start)), value)
        for key, value in values.items()
    ]
    if all(each.holds(start) for each in wanted):
        raise NotFoundInGit("Git has that already, and it has not been synced")
    paths, why = await _own_files(survey, own)
    texts, builds, built, causes = dict[str, str](), 0, own.objects, list[str]()
    for each in wanted:
        for path, text in () if each.holds(now) else _tries(survey, own, each, paths, texts):
            if (builds := builds + 1) > MOST_BUILDS:
                break
            try:
                tree = survey.tree.with_texts(texts | {path: text})
                objects = await own.build.render(tree, survey.service.programs, "", "")
            except (BuildFailed, NotRendered) as error:
                causes.append(f"with that in {path}, the build fails: {error}")
                continue
            then = facts_of(own, objects, survey)
            moved = {key for key in now | then if now.get(key) != then.get(key)}
            others = sorted(key for key in moved - {w.key for w in wanted} if not follows(key, now, then))
            if each.holds(then) and not others:
                texts[path], now, built, causes = text, then, objects, []
                break
            if each.holds(then):
                causes.append(f"the same value also changes {others[0][0] or others[0][1]}")
        if not each.holds(now):  # The likeliest place was tried first.
            raise NotFoundInGit(causes[0] if causes else why)
    if not all(each.holds(now) for each in wanted):
        raise NotFoundInGit(why)
    return Reverted(texts, expected(start, now, survey), built)


def _as_built(key: Key, facts: Facts) -> Key:
    """A generated ConfigMap is known by the stem of its name."""
    generated = GENERATED, f"{without_hashes(key[0].partition(' ')[2])} {key[1]}"
    return generated if key not in facts and generated in facts else key


async def _own_files(survey: Survey, own: Built) -> tuple[list[str], str]:
    """Those that no other build reads, the service's own first, and what to say if none of them will do."""
    found, why = [], "I found no place in its files that sets it"
    paths = sorted(await own.build.reads(survey.tree), key=lambda each: (each != survey.service.path, each))
    await survey.tree.load(paths)
    for path in (each for each in paths if each.endswith((".yaml", ".yml", ".env", ".properties"))):
        if "templates/" in path or "\ufffd" in survey.tree.text(path):  # it would not be written back whole
            continue
        try:
            await check_unshared(survey, own, [path])
            found.append(path)
        except NotFoundInGit as shared:
            why = f"no file of its own sets it, and {shared}"
    return found, why


def _tries(
    survey: Survey, own: Built, wanted: _Wanted, paths: list[str], texts: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Where it is written now, then where it would be in a manifest or a chart's values, then as a patch."""
    files = {path: texts.get(path) or survey.tree.raw_text(path) for path in paths}
    for path, text in files.items():
        old, new = (f"{wanted.name.rpartition(' ')[2]}={value}" for value in (wanted.before, wanted.after))
        yield from (
            (path, text[:at] + new + text[at + len(old) :])
            for at in (m.start() for m in re.finditer(re.escape(old), text))
        )
    for find in (_written_places, _usual_places):
        for path, text in files.items():
            with suppress(Refused):
                for keys in list(find(Document(text, path), wanted, survey)):
                    yield from _changed(path, text, keys, wanted.after)
    overlay = file_in(survey.tree, own.build.folder) if isinstance(own.build, Kustomize) else None
    if overlay and overlay in files:
        with suppress(Refused):
            yield from _patched(overlay, files[overlay], wanted, survey)


def _changed(path: str, text: str, keys: Keys, value: Any) -> Iterator[tuple[str, str]]:
    with suppress(Refused):
        document = Document(text, path)
        document.remove(keys) if value is None else document.set(keys, value)
        yield path, document.text


def _walk(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    yield keys, value
    for key, inner in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from _walk(inner, (*keys, key))


def _written_places(document: Document, wanted: _Wanted, survey: Survey) -> Iterator[Keys]:
    """Each scalar with its present value, those whose key is most like its name first."""
    parts = [each for each in re.split(r"[\W_]+", wanted.key[1].lower()) if each]

    def likeness(keys: Keys) -> int:
        path = f"{keys} {document.get((*keys[:-1], 'name'))}".lower()
        return sum(part in path for part in parts)

    found = [
        k
        for k, x in _walk(document.data)
        if isinstance(x, str) and wanted.before and same(wanted.key, x, wanted.before)
    ]
    return iter(sorted(filter(likeness, found), key=likeness, reverse=True))


def _usual_places(document: Document, wanted: _Wanted, survey: Survey) -> Iterator[Keys]:
    live, field = survey.live, wanted.key[1]
    for number, item in enumerate(document.data):
        is_manifest = isinstance(item, dict) and "apiVersion" in item
        ours = is_manifest and item.get("kind") == live.ref.kind
        if field == SUSPEND and (ours or not is_manifest):
            yield (number, "spec", SUSPEND) if ours else (number, SUSPEND)
        elif field.startswith("resources.") and not is_manifest:
            yield (number, *field.split("."))
        elif field.startswith("resources.") and ours:
            apps = (
                k for k, x in _walk(item) if k[-2:-1] == ("containers",) and x.get("name") == live.container
            )
            yield from ((number, *keys, *field.split(".")) for keys in apps)


def _patched(path: str, text: str, wanted: _Wanted, survey: Survey) -> Iterator[tuple[str, str]]:
    """An overlay overrides what it shares with others. A patch of ours for the same field is replaced."""
    own, source, field = survey.own, *wanted.key
    assert own and own.own
    kind = WORKLOAD_KINDS[own.own.kind]
    ref = own.own

    def patch(value: Any) -> Json:
        if source.startswith("ConfigMap"):
            return {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": source.partition(" ")[2]},
                "data": {field: value},
            }
        app = (
            {"env": [{"name": wanted.name, "value": value}]}
            if field.startswith("env ")
            else nested(tuple(field.split(".")), value)
        )
        pod = {"spec": {"containers": [{"name": survey.live.container} | app]}}
        body = {"spec": {SUSPEND: value}} if field == SUSPEND else nested(kind.template_path, pod)
        return {"apiVersion": kind.api_version, "kind": ref.kind, "metadata": {"name": ref.name}} | body

    if source == GENERATED:
        return
    patches, start = (
        Document(text, path).get((0, "patches")) or [],
        json.dumps(patch("\0")).partition('"\\u0000"')[0],
    )
    at = next((at for at, each in enumerate(patches) if str(each.get("patch")).startswith(start)), None)
    written = json.dumps(patch(wanted.after))
    if at is not None:
        yield from _changed(path, text, (0, "patches", at, "patch"), written)
    yield from _changed(path, text, (0, "patches", len(patches)), {"patch": written})
