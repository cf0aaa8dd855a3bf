"""The files of one commit, read as they are needed."""

import asyncio
import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from backends.git.repository import Entry, Repository

MOST_BYTES = 50_000_000  # of the files that one build reads
MOST_LINKS = 20  # followed in one path
_LINK = "120000"


class NotRendered(Exception):
    """Why a build cannot be tried here, which says nothing against it. It follows "since"."""


class Tree:
    def __init__(self, repository: Repository, commit: str, entries: dict[str, Entry]) -> None:
        self._repository, self.commit, self.entries = repository, commit, entries
        self._contents: dict[str, bytes] = {}  # by blob

    @classmethod
    async def of(cls, repository: Repository, commit: str) -> "Tree":
        tree = cls(repository, commit, await repository.entries(commit))
        await tree.load([path for path, entry in tree.entries.items() if entry.mode == _LINK])
        return tree

    @cached_property
    def folders(self) -> frozenset[str]:
        found = {""}
        for path in self.entries:
            while (path := posixpath.dirname(path)) not in found:
                found.add(path)
        return frozenset(found)

    def resolve(self, *parts: str) -> str | None:
        """The path with no links or dots in it. None if it leads out of the repository."""
        if any(part.startswith("/") for part in parts):
            return None
        done: list[str] = []
        left, links = "/".join(parts).split("/"), 0
        while left:
            part = left.pop(0)
            if part == "..":
                if not done:
                    return None
                done.pop()
            elif part not in ("", "."):
                entry = self.entries.get("/".join([*done, part]))
                if not entry or entry.mode != _LINK:
                    done.append(part)
                    continue
                target, links = self._contents[entry.blob].decode(errors="replace"), links + 1
                if target.startswith("/") or links > MOST_LINKS:
                    return None
                left = [*target.split("/"), *left]
        return "/".join(done)

    def under(self, folder: str) -> set[str]:
        """Its files, and those that its links lead to."""
        found: set[str] = set()
        left, seen = [folder], {folder}
        while left:
            prefix = f"{start}/" if (start := left.pop()) else ""
            for path in (each for each in self.entries if each.startswith(prefix)):
                if (real := self.resolve(path)) in self.entries:
                    found.add(str(real))
                elif real is not None and real not in seen:
                    seen.add(real)
                    left.append(real)
        return found

    async def load(self, paths: Collection[str]) -> None:
        entries = [self.entries[path] for path in paths]
        if sum(entry.size for entry in entries) > MOST_BYTES:
            raise NotRendered(f"its files come to more than {MOST_BYTES // 10**6} MB")
        if wanted := {entry.blob for entry in entries} - self._contents.keys():
            self._contents |= await self._repository.blobs(wanted)

    def text(self, path: str) -> str:
        """Of a file that was loaded."""
        return self._contents[self.entries[path].blob].decode("utf-8-sig", errors="replace")

    def raw_text(self, path: str) -> str:
        """With any byte-order mark, to be edited."""
        return self._contents[self.entries[path].blob].decode(errors="replace")

    def with_texts(self, texts: Mapping[str, str]) -> "Tree":
        """The same, but for these files, which must exist."""
        replaced = {path: replace(self.entries[path], blob=f"edited:{path}") for path in texts}
        tree = Tree(self._repository, self.commit, self.entries | replaced)
        tree._contents = self._contents | {f"edited:{path}": text.encode() for path, text in texts.items()}
        return tree

    async def export(self, paths: Collection[str], into: Path) -> None:
        """These files, and the links that stay inside the repository."""
        await self.load(paths)
        await asyncio.to_thread(self._write, paths, into)

    def _write(self, paths: Iterable[str], into: Path) -> None:
        into.mkdir()
        for path in paths:
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            (into / path).write_bytes(self._contents[self.entries[path].blob])
        for path, entry in self.entries.items():
            if entry.mode == _LINK and (real := self.resolve(path)) is not None and (into / real).exists():
                (into / path).parent.mkdir(parents=True, exist_ok=True)
                (into / path).symlink_to(into / real)
