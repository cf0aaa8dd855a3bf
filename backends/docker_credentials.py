"""Registry logins from a Docker config file and the credential helpers that it names."""

import asyncio
import base64
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from backends.contract import Host, Json, Unreachable
from backends.limits import TooMuch, load_json, read_file
from backends.redaction import shortened

Cloud = Literal["aws", "google", "azure", "none"]  # whose identity logs in to a registry
DOCKER_HUB = "docker.io"
HUB_ALIASES = frozenset({DOCKER_HUB, "index.docker.io", "registry-1.docker.io"})
HELPER_SECONDS = 10


@dataclass(frozen=True)
class Login:
    username: str
    secret: str = field(repr=False)

    @property
    def is_identity_token(self) -> bool:
        """Such a secret is exchanged by OAuth, not sent as a password."""
        return self.username == "<token>"

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.secret}".encode()).decode()


class DockerCredentials:
    """Caches nothing: it is asked only when a registry challenges, and so always gives a fresh login."""

    def __init__(self, host: Host, config: str | None = None) -> None:
        self._host = host
        self._required = config is not None
        self._path: Path | None = None
        if config is not None:
            self._path = host.folder / Path(config).expanduser()
        elif folder := host.environ.get("DOCKER_CONFIG"):
            self._path = Path(folder, "config.json")
        elif home := host.environ.get("HOME"):
            self._path = Path(home, ".docker", "config.json")

    async def login(self, registry: str) -> Login | None:
        try:
            config = await asyncio.to_thread(self._read)
            helper = _entry(config.get("credHelpers"), registry) or config.get("credsStore")
            stored = stored_login(_entry(config.get("auths"), registry) or {})
        except TooMuch as error:
            raise Unreachable(f"{self._path} {error}. Fix or remove that file.") from error
        except (OSError, ValueError, AttributeError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not a valid Docker config"
            raise Unreachable(f"Could not read {self._path}: {cause}. Fix or remove that file.") from error
        login = (await self._ask(helper, registry) if helper else None) or stored
        if login:
            self._host.secret(login.secret)
            self._host.secret(login.basic)
        return login

    def _read(self) -> Json:
        if self._path is None or not (self._required or self._path.exists()):
            return {}
        path = self._path / "config.json" if self._path.is_dir() else self._path
        config: Json = load_json(read_file(path))
        return config

    async def _ask(self, helper: str, registry: str) -> Login | None:
        name = f"docker-credential-{helper}"
        program = shutil.which(name, path=self._host.environ.get("PATH", ""))
        if program is None:
            raise Unreachable(f"{self._path} names {name}, which is not on PATH. Install it.")
        server = "https://index.docker.io/v1/" if registry == DOCKER_HUB else registry
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                program, "get", stdin=pipe, stdout=pipe, stderr=pipe, env=dict(self._host.environ)
            )
            try:
                async with asyncio.timeout(HELPER_SECONDS):
                    out, err = await process.communicate(server.encode())
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
            if process.returncode == 0:
                answer = load_json(out)
                return Login(answer["Username"], answer["Secret"]) if answer["Secret"] else None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Unreachable(f"{name} gave no usable login for {registry}. Try it by hand.") from error
        said = (out + err).decode(errors="replace").strip()
        if "credentials not found" in said.lower():
            return None
        raise Unreachable(
            f"{name} failed for {registry}: {shortened(said, 200).rstrip('.')}. Check its own login."
        )


def _entry(entries: Json | None, registry: str) -> Any:
    """Keys are written as hosts or as URLs."""
    for key, value in (entries or {}).items():
        host = key.split("://")[-1].split("/")[0]
        if host == registry or (registry == DOCKER_HUB and host in HUB_ALIASES):
            return value
    return None


def stored_login(entry: Json) -> Login | None:
    if entry.get("identitytoken"):
        return Login("<token>", entry["identitytoken"])
    if entry.get("auth"):
        username, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
        return Login(username, password)
    if entry.get("username") and entry.get("password"):
        return Login(entry["username"], entry["password"])
    return None
