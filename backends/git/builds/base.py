"""One build, and running it on a commit with one file replaced."""

import asyncio
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from backends.contract import Json
from backends.git import parsing
from backends.git.programs import BuildFailed, Programs
from backends.git.tree import Tree
from backends.redaction import built_in

_VARIABLE = re.compile(r"\$\{(\w+)(?::?[=-]([^}]*))?\}")
_MAY_BE_SECRET = re.compile(r"Secret\b|secretGenerator|\A(?![\s\S]*^\W*kind\W)", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Build(ABC):
    folder: str
    namespace: str | None = None  # of the objects that name none
    by: str | None = None  # whose settings these are: "Argo CD application shop". None for a guess.
    same_cluster: bool = False  # it is known to go where the service runs
    variables: Mapping[str, str] = field(default_factory=dict)  # put in for ${NAME} afterwards

    @property
    def place(self) -> str:
        """The folder or file that tells it from other builds."""
        return self.folder

    def __str__(self) -> str:
        return self.place or "the repository's root"

    @abstractmethod
    async def reads(self, tree: Tree) -> set[str]:
        """The files that it needs. Raises NotRendered if it needs anything else."""

    @abstractmethod
    async def output(self, tree: Tree, root: Path, programs: Programs) -> str:
        """YAML, from a copy of those files that it may change."""

    async def render(self, tree: Tree, programs: Programs, path: str, text: str) -> list[Json]:
        """Raises BuildFailed with words that are safe to show."""
        files = await self.reads(tree)
        with tempfile.TemporaryDirectory(prefix="handrail-build-") as folder:
            root = Path(folder, "files")
            await tree.export(files, root)
            if path in files:
                await asyncio.to_thread((root / path).write_bytes, text.encode())
            try:
                output = await self.output(tree, root, programs)
            except BuildFailed as error:
                raise BuildFailed(_safe(str(error).replace(f"{root}/", ""), tree, files)) from None
        if self.variables:
            output = _VARIABLE.sub(lambda found: self.variables.get(found[1], found[2] or found[0]), output)
        return await asyncio.to_thread(parsing.objects, output, f"what {self} gives")


def _safe(said: str, tree: Tree, files: Collection[str]) -> str:
    """Both programs quote what they cannot read, be it a whole Secret or one value."""
    said = said[said.find("Error: ") :].removeprefix("Error: ") if "Error: " in said else said
    said = " ".join(re.split(r"map\[|\{\"|\\n|\n\n", said[:4000])[0].split())
    for path in files:
        if "templates/" in path or not _MAY_BE_SECRET.search(text := tree.text(path)):
            continue
        for line in text.splitlines():
            for value in re.split(r": |[=,{}\[\]]", line)[": " in line or "=" in line :]:
                value = value.strip(" -'\"")
                is_file = value.endswith((".yaml", ".yml", ":")) or value.startswith(".")
                if len(value) >= 6 and value in said and not is_file:
                    said = said.replace(value, "(hidden)")
    said = built_in(said)
    return (said if len(said) <= 400 else f"{said[:150]} … {said[-240:]}").rstrip(". ")
