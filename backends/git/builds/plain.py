"""Manifests that are applied as they are."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from backends.git import parsing
from backends.git.builds.base import Build
from backends.git.programs import Programs
from backends.git.tree import Tree

SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, kw_only=True)
class Plain(Build):
    files: tuple[str, ...]

    async def reads(self, tree: Tree) -> set[str]:
        return set(self.files)

    async def output(self, tree: Tree, root: Path, programs: Programs) -> str:
        def joined() -> str:
            texts = {path: (root / path).read_text("utf-8-sig", errors="replace") for path in self.files}
            for path, text in texts.items():  # one by one, so that an error names its file
                parsing.documents(text, path)
            return "\n---\n".join(texts.values())

        return await asyncio.to_thread(joined)
