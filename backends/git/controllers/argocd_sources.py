"""From an Argo CD Application's sources to the builds that it runs."""

import posixpath
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from backends.contract import Json
from backends.git import parsing
from backends.git.builds.base import Build
from backends.git.builds.helm import Helm, is_chart
from backends.git.builds.kustomize import Kustomize, file_in
from backends.git.builds.plain import SUFFIXES, Plain
from backends.git.formats import DesiredState, split_keys, value_key
from backends.git.settings import GitSource
from backends.git.tree import NotRendered, Tree
from backends.kubernetes.objects import dig, name_of
from backends.kubernetes.templates import patched
from backends.oci import Image

_NAMING = {"namePrefix": "nameprefix", "nameSuffix": "namesuffix", "namespace": "namespace"}


@dataclass(frozen=True)
class Source:
    """A source of an Application that reads our file."""

    settings: Json  # with what .argocd-source files add
    where: str  # "spec.sources[1]"
    revision: str  # at which it reads our repository
    build: Build | NotRendered
    later_files: tuple[str, ...] = ()  # values files that win over ours


def sources_of(application: Json) -> list[Json]:
    spec = application.get("spec") or {}
    return spec.get("sources") or ([spec["source"]] if spec.get("source") else [])


async def reading(application: Json, tree: Tree, git: GitSource, path: str) -> Source | None:
    sources = sources_of(application)
    refs = {f"${each['ref']}": each for each in sources if each.get("ref") and git.is_at(each.get("repoURL"))}
    common: Json = {
        "namespace": dig(application, "spec", "destination", "namespace"),
        "by": f"Argo CD application {name_of(application)}",
    }
    for index, source in enumerate(sources):
        where = f"spec.sources[{index}]" if dig(application, "spec", "sources") else "spec.source"
        local = git.is_at(source.get("repoURL")) and source.get("path") is not None
        folder = tree.resolve(source["path"].lstrip("/")) if local else None
        if folder is not None:
            source = await _with_overrides(source, name_of(application), tree, folder)
        files, followed = _value_files(source, tree, folder, refs), source
        if folder is None and path not in files:
            continue
        build: Build | NotRendered
        if folder is None:
            build, followed = NotRendered("the chart is not in this repository"), next(iter(refs.values()))
        elif source.get("plugin") is not None:
            if path not in tree.under(folder):
                continue
            build = NotRendered("a plug-in of Argo CD builds it")
        else:
            build = _build(source, tree, folder, files, name_of(application), common)
            if path not in await build.reads(tree):
                continue
            if None in files:
                build = NotRendered("one of its values files is not in this repository")
        later = tuple(filter(None, files[files.index(path) + 1 :] if path in files else files))
        return Source(source, where, str(followed.get("targetRevision") or "HEAD"), build, later)
    return None


async def override(source: Source, tree: Tree, git: GitSource, desired: DesiredState) -> str | None:
    """The setting that wins over the value that we would commit."""
    kustomize, helm = source.settings.get("kustomize") or {}, source.settings.get("helm") or {}
    if desired.image is None:
        if any(each.get("name") in (desired.name, git.name) for each in kustomize.get("replicas") or ()):
            return f"{source.where}.kustomize.replicas"
    else:
        images = (Image.parse(each.rpartition("=")[2]) for each in kustomize.get("images") or ())
        if any((i.tag or i.digest) and i.shares_repository(Image.parse(desired.running)) for i in images):
            return f"{source.where}.kustomize.images"
    if git.file_format != "helm":
        return None
    keys = split_keys(value_key(git, desired))
    if any(split_keys(str(each.get("name"))) == keys for each in helm.get("parameters") or ()):
        return f"{source.where}.helm.parameters"
    if _has(_inline_values(helm), keys):
        return f"{source.where}.helm.{'valuesObject' if helm.get('valuesObject') else 'values'}"
    later = [path for path in source.later_files if path in tree.entries]
    await tree.load(later)
    found = (
        path for path in later if any(_has(each, keys) for each in parsing.documents(tree.text(path), path))
    )
    return next((f"its values file {path}" for path in found), None)


def _has(values: Any, keys: tuple[str | int, ...]) -> bool:
    for key in keys:
        if isinstance(values, list):
            values = dict(enumerate(values))
        values = values.get(key) if isinstance(values, dict) else None
    return values is not None


async def _with_overrides(source: Json, name: str, tree: Tree, folder: str) -> Json:
    """Argo CD Image Updater writes these files."""
    for file in (".argocd-source.yaml", f".argocd-source-{name}.yaml"):
        if (path := posixpath.join(folder, file)) in tree.entries:
            await tree.load([path])
            for each in parsing.documents(tree.text(path), path):
                source = patched(source, each) if isinstance(each, dict) else source
    return source


def _value_files(source: Json, tree: Tree, folder: str | None, refs: Json) -> list[str | None]:
    """None stands for one that is elsewhere."""
    found: list[str | None] = []
    for name in dig(source, "helm", "valueFiles") or ():
        first, _, rest = name.partition("/")
        if first in refs or (not first and folder is not None):
            path = tree.resolve(rest)
        else:
            elsewhere = folder is None or name.startswith("$") or "://" in name
            path = None if elsewhere else tree.resolve(str(folder), name)
        if not path or path in tree.entries or not dig(source, "helm", "ignoreMissingValueFiles"):
            found.append(path)
    return found


def _inline_values(helm: Json) -> Json:
    written = parsing.documents(helm.get("values") or "", "helm.values")
    return helm.get("valuesObject") or next((each for each in written if isinstance(each, dict)), {})


def _build(source: Json, tree: Tree, folder: str, files: list[str | None], name: str, common: Json) -> Build:
    told = next((key for key in ("helm", "kustomize", "directory") if source.get(key) is not None), None)
    if told in ("helm", None) and is_chart(tree, folder):
        helm = source.get("helm") or {}
        flags = [
            ("--set-string" if each.get("forceString") else "--set")
            + f"={each.get('name')}={_escaped(each.get('value'))}"
            for each in helm.get("parameters") or ()
        ]
        flags += [f"--api-versions={each}" for each in helm.get("apiVersions") or ()]
        flags += [f"--kube-version={helm['kubeVersion']}"] if helm.get("kubeVersion") else []
        flags += ["--skip-schema-validation"] if helm.get("skipSchemaValidation") else []
        return Helm(
            folder=folder,
            release=helm.get("releaseName") or name,
            value_files=tuple(filter(None, files)),
            values=_inline_values(helm),
            flags=tuple(flags),
            **common,
        )
    if told in ("kustomize", None) and file_in(tree, folder):
        given = source.get("kustomize") or {}
        edits = [(word, given[key]) for key, word in _NAMING.items() if given.get(key)]
        edits += [("image", each) for each in given.get("images") or ()]
        edits += [("replicas", f"{each['name']}={each['count']}") for each in given.get("replicas") or ()]
        added = {key: given[key] for key in ("patches", "components") if given.get(key)}
        return Kustomize(folder=folder, edits=tuple(edits), added=added, **common)
    directory = source.get("directory") or {}
    names = {path: posixpath.relpath(path, folder or ".") for path in sorted(tree.under(folder))}
    wanted = tuple(
        path
        for path, inside in names.items()
        if path.endswith(SUFFIXES) and (directory.get("recurse") or "/" not in inside)
        if _matches(inside, directory.get("include") or "*")
        and not _matches(inside, directory.get("exclude") or "")
    )
    return Plain(folder=folder, files=wanted, **common)


def _escaped(value: object) -> str:
    text = str(value or "")
    return (
        text if text.startswith("{") and text.endswith("}") else text.replace("\\,", ",").replace(",", "\\,")
    )


def _matches(name: str, patterns: str) -> bool:
    head, brace, rest = patterns.partition("{")
    choices, _, tail = rest.partition("}")
    return any(fnmatchcase(name, head + each + tail) for each in (choices.split(",") if brace else [""]))
