"""One remote repository, through the `git` command and a shallow, bare, throw-away copy.

There is no working tree, so the repository's hooks, filters and links never run or resolve here.
"""

import asyncio
import base64
import contextlib
import os
import re
import secrets
import shlex
import signal
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.contract import BackendError, Host, Refused, Unclear, Unreachable
from backends.git.settings import GitSource
from backends.proxies import Routing
from backends.redaction import shortened

TIMEOUT = 60  # seconds
LARGEST_FILE = 1_000_000
RECENT = 200  # commits searched for ours, below a revision that a controller names
_PASSED_ON = re.compile(
    r"PATH|HOME|XDG_CONFIG_HOME|SSH_AUTH_SOCK|(?i:(https?|all|no)_proxy)|SSL_CERT_.*|GIT_SSL_CA.*"
)
_DENIED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission.* denied"
    r"|returned error: (30\d|40[134])"
    r"|[Rr]epository.* not found|not appear to be a git repository|Host key verification failed"
)
_NOT_SENT = re.compile(r"Could not resolve|Failed to connect|Connection refused|ssh: connect to host")
_MOVED = re.compile(r"returned error: 30[1278]")
_PROTECTED = re.compile(r"GH0(06|13)|protected|not allowed to push|pull request", re.IGNORECASE)
_RACED = re.compile(r"\[rejected\]|cannot lock ref|failed to (lock|update ref)|incorrect old value")


@dataclass(frozen=True)
class File:
    mode: str
    blob: str
    text: str


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str
    size: int


@dataclass(frozen=True)
class _Result:
    code: int
    out: bytes
    err: str


def token_of(source: GitSource, host: Host) -> str | None:
    if not source.token_env:
        return None
    token = host.environ.get(source.token_env, "").strip()
    if not token or not token.isascii() or not token.isprintable():
        raise Refused(f"{source.token_env} holds no token. Set it to one that may push to {source.slug}.")
    host.secret(token)
    return token


class Repository:
    def __init__(self, source: GitSource, host: Host) -> None:
        self._source = source
        self._host = host
        self._url = (
            str(host.folder.absolute() / source.url) if source.url.startswith((".", "/")) else source.url
        )
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._copy = asyncio.Lock()  # a fetch rewrites the list of shallow commits, which a push reads
        self._fetches: set[asyncio.Task[str]] = set()
        self.turn = asyncio.Lock()  # so that our own commits do not race each other

    async def close(self) -> None:
        for fetch in self._fetches:
            fetch.cancel()
        await asyncio.gather(*self._fetches, return_exceptions=True)
        self._discard()

    def _discard(self) -> None:
        if self._folder:
            self._folder.cleanup()
            self._folder = None

    async def tip(self, branch: str, depth: int = 1) -> str:
        """The fetch outlives a caller that gives up, or a large repository's first one might never finish."""
        fetch = asyncio.create_task(self._fetch(branch, depth))
        self._fetches.add(fetch)
        fetch.add_done_callback(self._fetched)
        return await asyncio.shield(fetch)

    def _fetched(self, fetch: asyncio.Task[str]) -> None:
        self._fetches.discard(fetch)
        if not fetch.cancelled():
            fetch.exception()  # its caller may be gone

    async def _fetch(self, branch: str, depth: int) -> str:
        async with self._copy:
            ref = f"refs/heads/{branch}"
            result = await self._remote(
                ["fetch", "--quiet", "--no-tags", f"--depth={depth}"], f"+{ref}:{ref}"
            )
            if "couldn't find remote ref" in result.err:
                raise Refused(f"{self._source.slug} has no branch {branch}. Check `git.branch`.")
            if result.code:
                raise self._failure(result)
            return await self._local("rev-parse", ref)

    async def remote_tip(self, branch: str) -> str | None:
        result = await self._remote(["ls-remote"], f"refs/heads/{branch}")
        if result.code:
            raise self._failure(result)
        return result.out.decode().partition("\t")[0] or None

    async def history(self, tip: str) -> list[str]:
        return (await self._local("rev-list", tip)).split()

    async def recent(self, branch: str) -> list[tuple[str, list[str], str]]:
        """The last commits, oldest first, each with its parents and the operation that made it."""
        async with self._copy:  # or another fetch could cut the history short again
            ref = await self._deepen(branch)
            fields = "%H|%P|%(trailers:key=Handrail-Operation,valueonly,separator=%x20)"
            listed = await self._local("log", "--topo-order", "--reverse", f"--format={fields}", ref)
        rows = (line.split("|", 2) for line in listed.split("\n"))
        return [(commit, parents.split(), operation) for commit, parents, operation in rows]

    async def edits(self, branch: str, paths: Collection[str]) -> list[tuple[str, str, str]]:
        """What the last commits did to these files, newest first: a path, and its text before and after."""
        async with self._copy:
            ref = await self._deepen(branch)
            flags = ("--first-parent", "-m", "--raw", "-z", "--no-abbrev", "--no-renames", "--format=")
            listed = await self._local("log", *flags, ref)
        edited = re.findall(r":100\d{3} 100\d{3} (\w+) (\w+) M\0([^\0]+)", listed)
        rows = [(path, old, new) for old, new, path in edited if path in paths]
        blobs = await self.blobs({name for _, *names in rows for name in names})
        texts = {name: content.decode(errors="replace") for name, content in blobs.items()}
        return [(path, texts[old], texts[new]) for path, old, new in rows]

    async def _deepen(self, branch: str) -> str:
        ref = f"refs/heads/{branch}"
        result = await self._remote(["fetch", "--quiet", "--no-tags", f"--depth={RECENT}"], f"+{ref}:{ref}")
        if result.code:
            raise self._failure(result)
        return ref

    async def entries(self, commit: str) -> dict[str, Entry]:
        """Every file and link. Git itself never checks out a path with dots for a folder."""
        found = {}
        for line in filter(None, (await self._local("ls-tree", "-r", "-z", "--long", commit)).split("\0")):
            facts, _, path = line.partition("\t")
            mode, kind, blob, size = facts.split()
            if kind == "blob" and not {"", ".", ".."} & set(path.split("/")):
                found[path] = Entry(mode, blob, int(size))
        return found

    async def blobs(self, names: Collection[str]) -> dict[str, bytes]:
        result = await self._run("cat-file", "--batch=%(objectsize)", stdin="".join(f"{n}\n" for n in names))
        if result.code:
            raise self._failure(result)
        found, start = {}, 0
        for name in names:
            body = result.out.index(b"\n", start) + 1
            end = body + int(result.out[start:body])
            found[name], start = result.out[body:end], end + 1
        return found

    async def file(self, commit: str, path: str) -> File | None:
        listed = await self._local("ls-tree", "--long", commit, "--", path)
        if not listed:
            return None
        mode, _, blob, size = listed.partition("\t")[0].split()
        if not mode.startswith("100"):
            raise Refused(f"{path} is a link or a folder. Point `git.path` at the file itself.")
        if int(size) > LARGEST_FILE:
            raise Refused(f"{path} is over 1 MB. Keep the image and the replica count in a smaller file.")
        result = await self._run("cat-file", "blob", blob)
        if result.code:
            raise self._failure(result)
        try:
            return File(mode, blob, result.out.decode())
        except UnicodeDecodeError:
            raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    async def commit(self, parent: str, message: str, *changes: tuple[str, str, str]) -> str:
        """A local commit. Each change is a file's path, mode and text."""
        tree = f"{parent}^{{tree}}"
        if changes:
            index = Path(await self._home(), f"index-{secrets.token_hex(8)}")
            try:
                await self._local("read-tree", parent, index=index)
                for path, mode, text in changes:
                    blob = await self._local("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
                    await self._local("update-index", "--cacheinfo", mode, blob, path, index=index)
                tree = await self._local("write-tree", index=index)
            finally:
                await asyncio.to_thread(index.unlink, missing_ok=True)
        return await self._local("commit-tree", tree, "-p", parent, stdin=message)

    async def push(self, commit: str, branch: str, *, dry_run: bool = False) -> bool:
        """False if the branch has moved. Never forced, which makes it conditional on the commit's parent."""
        flags = ["--porcelain", "--no-follow-tags", *(["--dry-run"] if dry_run else [])]
        async with self._copy:
            result = await self._remote(["push", *flags], f"{commit}:refs/heads/{branch}")
        verdict = next(
            (line for line in result.out.decode(errors="replace").splitlines() if line[:1] == "!"), ""
        )
        if not result.code:
            return True
        if _RACED.search(verdict):
            return False
        if "[remote rejected]" in verdict:
            remedy = (
                "The branch is protected: set `git.pull_request: true`, or let Handrail's login push to it."
                if _PROTECTED.search(result.err)
                else "A hook there turned the commit down: meet its rule, or make this change yourself."
            )
            raise Refused(f"{self._source.slug} refused the push to {branch}: {_gist(result.err)}. {remedy}")
        if dry_run or _DENIED.search(result.err) or _NOT_SENT.search(result.err):
            raise self._failure(result)
        raise Unclear(f"The push to {self._source.slug} broke off: {_gist(result.err)}. Check the branch.")

    async def delete(self, branch: str) -> None:
        await self.push("", branch)

    async def _remote(self, command: list[str], ref: str) -> _Result:
        result = await self._run(*command, "--", self._url, ref)
        if result.code and _MOVED.search(result.err) and (url := await self._new_address()):
            self._url = url
            result = await self._run(*command, "--", self._url, ref)
        return result

    async def _new_address(self) -> str | None:
        """Of a renamed repository. Git would take the token along to any host, so it follows no redirect."""
        old, login = httpx.URL(self._url), (self._source.username, token_of(self._source, self._host) or "")
        with contextlib.suppress(httpx.HTTPError):
            async with httpx.AsyncClient(transport=Routing(), event_hooks=CLIENT_HOOKS, timeout=15) as client:
                answer = await client.get(f"{old}/info/refs?service=git-upload-pack", auth=login)
            if (onward := answer.next_request) and (onward.url.scheme, onward.url.netloc) == (
                old.scheme,
                old.netloc,
            ):
                return str(onward.url.copy_with(query=None)).removesuffix("/info/refs")
        return None

    def _failure(self, result: _Result) -> BackendError:
        name = self._source.slug
        if _DENIED.search(result.err):
            return Refused(
                f"{name} refused access: {_gist(result.err)}. Check `git.url` and its token or key."
            )
        return Unreachable(
            f"Git could not reach {name}: {_gist(result.err)}. Check `git.url`, or try again shortly."
        )

    async def _home(self) -> str:
        if self._folder is None or not Path(self._folder.name, "HEAD").exists():  # noqa: ASYNC240
            try:
                folder = tempfile.TemporaryDirectory(prefix="handrail-git-", ignore_cleanup_errors=True)
            except OSError as error:
                raise Refused(
                    f"Git needs a temporary folder ({error.strerror}). Make TMPDIR writable."
                ) from None
            try:
                await self._execute(
                    ("init", "--quiet", "--bare", "--template="), {"GIT_DIR": folder.name}, ""
                )
            except BaseException:
                folder.cleanup()
                raise
            if self._folder and Path(self._folder.name, "HEAD").exists():  # noqa: ASYNC240
                folder.cleanup()  # another call made one meanwhile
            else:
                self._discard()
                self._folder = folder
        assert self._folder
        return self._folder.name

    async def _local(self, *arguments: str, stdin: str = "", index: Path | None = None) -> str:
        result = await self._run(*arguments, stdin=stdin, index=index)
        if result.code:
            raise Unreachable(f"git {arguments[0]} failed: {_gist(result.err)}. Check the temporary folder.")
        return result.out.decode(errors="replace").strip()

    async def _run(self, *arguments: str, stdin: str = "", index: Path | None = None) -> _Result:
        places = {"GIT_DIR": await self._home(), **({"GIT_INDEX_FILE": str(index)} if index else {})}
        return await self._execute(arguments, places, stdin)

    async def _execute(self, arguments: tuple[str, ...], places: dict[str, str], stdin: str) -> _Result:
        environment, hidden = self._environment()
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                "git", *arguments, env=environment | places, cwd=places["GIT_DIR"],
                stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            raise Refused(f"git could not be run ({error.strerror}). Install Git 2.31 or later.") from None
        try:
            async with asyncio.timeout(TIMEOUT):  # Python 3.11's wait_for can swallow a cancellation
                out, err = await process.communicate(stdin.encode())
        except TimeoutError:
            out, err = b"", f"no answer in {TIMEOUT} s".encode()
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)  # with its ssh or HTTP child; git drops its locks
                await process.wait()
        said = err.decode(errors="replace")
        for secret in hidden:
            said = said.replace(secret, "[redacted]")
        return _Result(process.returncode or 0, out, said)

    def _environment(self) -> tuple[dict[str, str], list[str]]:
        source, host, hidden = self._source, self._host, []
        config = {"core.hooksPath": os.devnull, "gc.autoDetach": "false", "maintenance.autoDetach": "false"}
        if token := token_of(source, host):
            # By the environment, as arguments can be read by every user of the machine.
            login = base64.b64encode(f"{source.username}:{token}".encode()).decode()
            host.secret(login)
            hidden = [login, token]
            config |= {"http.extraHeader": f"Authorization: Basic {login}", "http.followRedirects": "false"}
        ssh = ["ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]
        if source.ssh_key_file:
            ssh += ["-o", "IdentitiesOnly=yes", "-i", str(self._path(source.ssh_key_file))]
        if source.known_hosts_file:
            ssh += ["-o", f'UserKnownHostsFile="{self._path(source.known_hosts_file)}"']
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            **{name: value for name, value in host.environ.items() if _PASSED_ON.fullmatch(name)},
            "LC_ALL": "C",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:file",
            "GIT_SSH_COMMAND": shlex.join(ssh),
            "GIT_CONFIG_COUNT": str(len(config)),
        }
        for number, (key, value) in enumerate(config.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        for role in ("AUTHOR", "COMMITTER"):
            environment |= {f"GIT_{role}_NAME": source.author_name, f"GIT_{role}_EMAIL": source.author_email}
        return environment, hidden

    def _path(self, name: str) -> Path:
        return self._host.folder.absolute() / Path(name).expanduser()


def _gist(err: str) -> str:
    lines = [re.sub(r"^((remote|fatal|error): *)+", "", line).strip() for line in err.splitlines()]
    return shortened("\n".join(lines[:3]), 300).rstrip(". ") or "no reason given"
