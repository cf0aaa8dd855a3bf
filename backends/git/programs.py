"""Runs kustomize or helm on a repository's files, with no network, no plug-ins and no credentials."""

import asyncio
import contextlib
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from backends.cancellation import gather
from backends.contract import Refused
from backends.git.tree import NotRendered

SECONDS = 10
MOST_OUTPUT = 10_000_000
MOST_MEMORY = 1_000_000_000
AT_ONCE = 4
# The limit is set before the program starts. Set from here afterwards, a busy event loop made it too late.
# Go fills address space that it has reserved, so the data limit stops only the allocation after the one
# that passed it. The limit on address space bounds that one, and leaves room for Go's own reservations.
_LIMIT = f'{{ ulimit -d {MOST_MEMORY // 1024}; ulimit -v {4 * MOST_MEMORY // 1024}; }} 2>/dev/null; exec "$@"'
_FEW_THREADS = {"GOMAXPROCS": "2", "MALLOC_ARENA_MAX": "1"}  # or a large host's would use up that room
_LIMITED = ("/bin/sh", "-c", _LIMIT, "sh") if sys.platform == "linux" else ()
_NO_PROXY = "http://127.0.0.1:0"  # nothing can listen on that port


class BuildFailed(Exception):
    """What the program said, which may quote the files."""


class Programs:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._path = environ.get("PATH") or os.environ.get("PATH", os.defpath)
        self._turns = asyncio.Semaphore(AT_ONCE)

    def find(self, name: str) -> str | None:
        return shutil.which(name, path=self._path)

    async def run(self, name: str, *arguments: str, folder: Path) -> str:
        if not (program := self.find(name)):
            raise NotRendered(f"{name} is not installed where Handrail runs")
        # With no PATH and no home, it finds no git, no plug-in and no login.
        environment = {"PATH": "", "HOME": "/nonexistent", "HTTP_PROXY": _NO_PROXY, "HTTPS_PROXY": _NO_PROXY}
        async with self._turns:
            pipe = asyncio.subprocess.PIPE
            try:
                process = await asyncio.create_subprocess_exec(
                    *_LIMITED, program, *arguments, cwd=folder, env=environment | _FEW_THREADS,
                    stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe,
                )  # fmt: skip
            except OSError as error:
                raise NotRendered(f"{name} could not be run ({error.strerror})") from None
            try:
                async with asyncio.timeout(SECONDS):
                    out, err = await gather(_read(name, process.stdout), _read(name, process.stderr))
                    await process.wait()
            except TimeoutError:
                raise _past_limit(name, f"ran for more than {SECONDS} s") from None
            finally:
                if process.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        process.kill()
                    await process.communicate()
        if process.returncode in (126, 127):  # the shell's own
            raise NotRendered(f"{name} could not be run")
        if process.returncode and "fatal error: " in err:
            raise _past_limit(name, f"needed more than {MOST_MEMORY // 10**9} GB of memory")
        if process.returncode:
            raise BuildFailed(err)
        return out


async def _read(name: str, stream: asyncio.StreamReader | None) -> str:
    assert stream
    try:
        await stream.readexactly(MOST_OUTPUT + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial.decode(errors="replace")
    raise _past_limit(name, f"wrote more than {MOST_OUTPUT // 10**6} MB")


def _past_limit(name: str, how: str) -> Refused:
    return Refused(
        f"{name} {how}, so the commit cannot be checked. Make that build smaller, or commit it yourself."
    )
