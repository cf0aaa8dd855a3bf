"""`kustomize build`, with what a controller adds to the kustomization first."""

import asyncio
import contextlib
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from backends.contract import Json
from backends.git import parsing
from backends.git.builds.base import Build
from backends.git.builds.plain import SUFFIXES
from backends.git.programs import BuildFailed, Programs
from backends.git.tree import NotRendered, Tree

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGINS = ("generators", "transformers", "validators")  # their files are settings, and may name more files
_PATHS = (
    *_PLUGINS, "resources", "bases", "components", "crds", "configurations", "patches",
    "patchesStrategicMerge", "path", "paths", "files", "env", "envs", "targetFilePath",
)  # fmt: skip
_REMOTE = re.compile(r"\w[\w+]*://|git[@:]|\w+@[\w.-]+:|(github|gitlab)\.com[/:]")
_NEEDS_PLUGIN = re.compile(r"plugins disabled|plugin .*not enabled|unable to find plugin|--enable-")


@dataclass
class Inputs:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    obstacle: str | None = None  # why it cannot be built here
    reaches_out: bool = False  # a kustomization reads a file from outside its own folder


def file_in(tree: Tree, folder: str) -> str | None:
    return next((p for name in NAMES if (p := tree.resolve(folder, name)) in tree.entries), None)


@lru_cache(maxsize=4096)
def settings_in(text: str) -> Any:
    """A file that does not parse is left for kustomize to explain."""
    with contextlib.suppress(BuildFailed):
        return parsing.documents(text, "")
    return []


def _references(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in ("fieldSpecs", "fields", "labels", "commonLabels", "commonAnnotations"):
                yield from _references(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _references(inner, key)
    elif isinstance(value, str) and key in _PLUGINS and ": " in value:  # written in place
        yield from _references(settings_in(value))
    elif isinstance(value, str) and key in _PATHS and "\n" not in value:
        yield key, value.partition("=")[2] or value if key == "files" else value


async def inputs_of(tree: Tree, folder: str, settings: Any) -> Inputs:
    """All that these settings of a kustomization lead to."""
    found, left = Inputs(folders={folder}), [(folder, settings, False)]
    while left:
        base, settings, of_plugins = left.pop()
        for key, name in _references(settings):
            path, plugin = tree.resolve(base, name), of_plugins or key in _PLUGINS
            if _REMOTE.match(name):
                found.obstacle = f"{base or 'its kustomization'} reads from another server"
            elif path is None:
                found.obstacle = f"{base or 'its kustomization'} reads from outside the repository"
            elif path in tree.entries and path not in found.files:
                found.files.add(path)
                found.reaches_out |= not path.startswith(f"{base}/".lstrip("/"))
                if plugin:
                    await tree.load([path])
                    left.append((base, settings_in(tree.text(path)), False))
            elif path in tree.folders and path not in found.folders and (file := file_in(tree, path)):
                found.folders.add(path)
                found.files.add(file)
                await tree.load([file])
                left.append((path, settings_in(tree.text(file)), plugin))
    return found


@dataclass(frozen=True, kw_only=True)
class Kustomize(Build):
    edits: tuple[tuple[str, ...], ...] = ()  # arguments of `kustomize edit set`
    added: Json = field(default_factory=dict)  # entries for its lists, such as `patches`

    async def inputs(self, tree: Tree) -> Inputs:
        file = file_in(tree, self.folder)
        await tree.load([file] if file else [])
        own = settings_in(tree.text(file)) if file else self._generated(tree)
        found = await inputs_of(tree, self.folder, [own, self.added])
        found.files |= {file} if file else set()
        return found

    async def reads(self, tree: Tree) -> set[str]:
        return (await self.inputs(tree)).files

    async def output(self, tree: Tree, root: Path, programs: Programs) -> str:
        inputs = await self.inputs(tree)
        if inputs.obstacle:
            raise NotRendered(inputs.obstacle)
        await asyncio.to_thread(self._prepare, tree, root)
        try:
            for edit in self.edits:
                await programs.run(
                    "kustomize", "edit", "set", edit[0], "--", *edit[1:], folder=root / self.folder
                )
            flags = ["--load-restrictor=LoadRestrictionsNone"] if inputs.reaches_out else []
            return await programs.run("kustomize", "build", *flags, ".", folder=root / self.folder)
        except BuildFailed as error:
            if _NEEDS_PLUGIN.search(str(error)):
                raise NotRendered("it needs a plug-in or a chart, and Handrail runs neither there") from None
            raise

    def _generated(self, tree: Tree) -> Json:
        """What Flux writes for a folder that has no kustomization."""
        found: set[str] = set()
        for path in sorted(tree.under(self.folder)):
            parts = posixpath.relpath(path, self.folder or ".").split("/")
            folders = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
            if own := next((f for f in folders if file_in(tree, posixpath.join(self.folder, f))), None):
                found.add(own)
            elif path.endswith(SUFFIXES[:2]) and not parts[-1].startswith("."):
                found.add("/".join(parts))
        return {"resources": sorted(found)}

    def _prepare(self, tree: Tree, root: Path) -> None:
        file = file_in(tree, self.folder)
        if file and not self.added:
            return
        target = root / (file or posixpath.join(self.folder, NAMES[0]))
        [settings, *_] = (
            parsing.documents(target.read_text("utf-8-sig"), file) if file else [self._generated(tree)]
        )
        for key, entries in self.added.items():
            settings[key] = [*(settings.get(key) or ()), *entries]
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(json.dumps(settings))
