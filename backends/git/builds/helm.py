"""`helm template`, for a chart that is in the repository."""

import asyncio
import json
import posixpath
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from backends.contract import Json
from backends.git import parsing
from backends.git.builds.base import Build
from backends.git.programs import BuildFailed, Programs
from backends.git.tree import NotRendered, Tree

CHART = "Chart.yaml"


def is_chart(tree: Tree, folder: str) -> bool:
    return tree.resolve(folder, CHART) in tree.entries


def chart_around(tree: Tree, path: str) -> str | None:
    while path:
        if is_chart(tree, path := posixpath.dirname(path)):
            return path
    return None


@dataclass(frozen=True, kw_only=True)
class Helm(Build):
    release: str
    value_files: tuple[str, ...] = ()  # from the repository's root; a later one wins
    values: Json = field(default_factory=dict)  # wins over the files
    flags: tuple[str, ...] = ()  # such as --set=a=b, which wins over all

    @property
    def place(self) -> str:
        return self.value_files[-1] if self.value_files else posixpath.join(self.folder, "values.yaml")

    async def reads(self, tree: Tree) -> set[str]:
        local, _ = await self._dependencies(tree)
        charts = (path for folder in (self.folder, *local.values()) for path in tree.under(folder))
        return {*charts, *(path for path in self.value_files if path in tree.entries)}

    async def output(self, tree: Tree, root: Path, programs: Programs) -> str:
        local, remote = await self._dependencies(tree)
        if remote:
            raise NotRendered(f"the chart needs {remote[0]}, which is not in the repository")
        if absent := [path for path in self.value_files if path not in tree.entries]:
            raise BuildFailed(f"there is no values file {absent[0]}")
        chart, inline = root / self.folder, root.parent / "values.json"

        def prepare() -> None:
            inline.write_text(json.dumps(self.values))
            for name, folder in local.items():  # as `helm dependency build` would
                shutil.copytree(root / folder, chart / "charts" / name, symlinks=True, dirs_exist_ok=True)

        await asyncio.to_thread(prepare)
        flags = [f"--values={file}" for file in (*(root / path for path in self.value_files), inline)]
        flags += [f"--namespace={self.namespace or 'default'}", f"--name-template={self.release}"]
        return await programs.run(
            "helm", "template", "--skip-tests", *flags, *self.flags, str(chart), folder=root
        )

    async def _dependencies(self, tree: Tree) -> tuple[dict[str, str], list[str]]:
        """Of those that are not in its charts/: the folders that have some, and the names of the rest."""
        file = str(tree.resolve(self.folder, CHART))
        await tree.load([file])
        [chart, *_] = parsing.documents(tree.text(file), file) or [None]
        listed = chart.get("dependencies") if isinstance(chart, dict) else None
        local, remote, held = {}, [], posixpath.join(self.folder, "charts")
        for number, each in enumerate(listed if isinstance(listed, list) else ()):
            name, source = (
                str(each.get(key, "")) if isinstance(each, dict) else "" for key in ("name", "repository")
            )
            if any(path.startswith((f"{held}/{name}/", f"{held}/{name}-")) for path in tree.entries):
                continue
            folder = tree.resolve(self.folder, source[7:]) if source.startswith("file://") else None
            if folder and is_chart(tree, folder) and not f"{self.folder}/".startswith(f"{folder}/"):
                local[f"dependency-{number}"] = folder
            else:
                remote.append(name)
        return local, remote
