"""Image references, and the questions that a plan asks an OCI registry."""

import asyncio
import contextlib
import copy
import hashlib
import re
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.contract import Host, Refused, UnknownRevision, Unreachable
from backends.docker_credentials import DOCKER_HUB, HUB_ALIASES, Cloud, DockerCredentials, Login
from backends.proxies import Oversized, Routing
from backends.registry_clouds import CloudLogins

# Without the two list types, a multi-arch tag resolves to one architecture.
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")
MOST_TAGS = 20_000
TAGS_SECONDS = 5
MOST_REMEMBERED = 500
OCI = "org.opencontainers.image."


@dataclass(frozen=True)
class Image:
    name: str  # as written, without tag or digest
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, reference: str) -> Self:
        rest, _, digest = reference.partition("@")
        name, colon, tag = rest.rpartition(":")
        if not colon or "/" in tag:  # that colon was a port's
            name, tag = rest, ""
        return cls(name, tag or None, digest or None)

    def __str__(self) -> str:
        return self.name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    @property
    def _parts(self) -> tuple[str, str]:
        first, slash, rest = self.name.partition("/")
        has_host = slash and ("." in first or ":" in first or first == "localhost")
        registry, path = (first, rest) if has_host else (DOCKER_HUB, self.name)
        if registry in HUB_ALIASES:
            return DOCKER_HUB, path if "/" in path else f"library/{path}"
        return registry, path

    @property
    def registry(self) -> str:
        return self._parts[0]

    @property
    def repository(self) -> str:
        return self._parts[1]

    @property
    def revision(self) -> str:
        """What people call it."""
        return self.tag or (self.digest.partition(":")[2][:12] if self.digest else "latest")

    def shares_repository(self, other: "Image") -> bool:
        return self._parts == other._parts

    def at(self, revision: str) -> Self:
        """The same repository at a tag, a digest or `tag@digest`."""
        tag, at, digest = ("", "@", revision) if DIGEST.fullmatch(revision) else revision.partition("@")
        if not revision or (tag and not TAG.fullmatch(tag)) or (at and not DIGEST.fullmatch(digest)):
            raise Refused(f'"{revision[:140]}" is not an image tag or digest. Give a tag such as v1.4.2.')
        return replace(self, tag=tag or None, digest=digest or None)


@dataclass(frozen=True)
class Pinned:
    image: Image
    warning: str | None = None  # set when the registry could not be asked


class Registries:
    """Raises Unreachable whenever a registry cannot be asked, a refused login included."""

    def __init__(
        self,
        host: Host,
        *,
        docker_config: str | None = None,
        insecure: Sequence[str] = (),
        ca_file: str | None = None,
        clouds: Mapping[str, Cloud] | None = None,
        timeout: float = 3.0,
    ) -> None:
        self._host = host
        self._credentials = DockerCredentials(host, docker_config)
        self._clouds = CloudLogins(host, clouds or {})
        self._whose = ""
        self._own_logins: Callable[[Image], Awaitable[Sequence[Login]]] | None = None
        self._insecure = frozenset(insecure)
        self._ca_file = ca_file
        self._timeout = timeout
        self._clients: dict[bool, httpx.AsyncClient] = {}
        self._opening = asyncio.Lock()
        self._labels: dict[Image, dict[str, str]] = {}
        self._authorizations: dict[tuple[str, str, str], str] = {}

    def with_logins(self, whose: str, logins: Callable[[Image], Awaitable[Sequence[Login]]]) -> Self:
        """Over the same connections, with logins that are tried first and serve nobody else."""
        own = copy.copy(self)
        own._whose, own._own_logins, own._labels = whose, logins, {}
        return own

    async def digest(self, image: Image) -> str | None:
        """What the image's digest, or else its tag, points to now. None if the registry has no such thing."""
        path = f"manifests/{image.digest or image.tag or 'latest'}"
        response = await self._ask("HEAD", image, path)
        if response.status_code == 404:
            return None
        stated: str = response.headers.get("Docker-Content-Digest", "")
        if response.is_success and DIGEST.fullmatch(stated):
            return stated
        response = await self._ask("GET", image, path)
        if response.status_code == 404:
            return None
        # A proxy's login page is a 200 too, and its hash is no image's digest.
        if not response.is_success or b'"schemaVersion"' not in response.content:
            raise Unreachable(
                f"{image.registry} did not answer with a manifest. Check that it is a registry."
            )
        return "sha256:" + hashlib.sha256(response.content).hexdigest()

    async def digest_of_copy(self, image: Image, build: Image) -> str | None:
        """The digest that `build`, an image of another repository, has in that of `image`.

        A copy may get another manifest, and so another digest. The tag's digest then counts only if it
        leads to the same config, since the tag may have moved on to another build.
        """
        if found := await self.digest(replace(image, digest=build.digest)):
            return found
        if by_tag := await self.digest(image):
            with contextlib.suppress(ValueError, LookupError, TypeError):
                ours, theirs = (
                    await self._manifests(replace(image, digest=by_tag)),
                    await self._manifests(build),
                )
                if ours[-1]["config"]["digest"] == theirs[-1]["config"]["digest"]:
                    return by_tag
        return None

    async def exists(self, image: Image) -> bool:
        return await self.digest(image) is not None

    async def labels(self, image: Image) -> dict[str, str]:
        """Its labels, over its manifest's annotations. Empty if none can be read."""
        if image not in self._labels or not image.digest:
            found: dict[str, str] = {}
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for manifest in await self._manifests(image):
                    found |= manifest.get("annotations") or {}
                config = await self._document(image, "blobs", manifest["config"]["digest"])
                found |= config["config"].get("Labels") or {}
            self._labels = dict(list(self._labels.items())[-MOST_REMEMBERED:])
            self._labels[image] = {key: str(value) for key, value in found.items() if key.startswith(OCI)}
        return self._labels[image]

    async def _manifests(self, image: Image) -> list[Any]:
        """Its index, if it has one, and its first architecture's manifest. They all come from one build."""
        first = await self._document(image, "manifests", image.digest or image.tag or "latest")
        if "manifests" not in first:
            return [first]
        return [first, await self._document(image, "manifests", first["manifests"][0]["digest"])]

    async def _document(self, image: Image, kind: str, name: str) -> Any:
        if not (DIGEST.fullmatch(name) or TAG.fullmatch(name)):
            raise ValueError(name)
        return (await self._ask("GET", image, f"{kind}/{name}")).json()

    async def tags(self, image: Image) -> list[str]:
        return (await self._tags(image))[0]

    async def _tags(self, image: Image) -> tuple[list[str], bool]:
        """As many as can be read while a person waits, and whether those are all."""
        tags: dict[str, None] = {}
        query = "n=1000"  # A registry may give fewer.
        try:
            async with asyncio.timeout(TAGS_SECONDS):
                while query and len(tags) < MOST_TAGS:
                    response, before = await self._ask("GET", image, f"tags/list?{query}"), len(tags)
                    if not response.is_success:
                        break
                    try:
                        tags |= dict.fromkeys(map(str, response.json().get("tags") or []))
                    except (ValueError, AttributeError, TypeError) as error:
                        raise Unreachable(f"{image.registry} did not answer with a list of tags.") from error
                    # Only the query is followed, so that the login never goes to another host.
                    query = response.links.get("next", {}).get("url", "").partition("?")[2]
                    if len(tags) == before:
                        break
        except (TimeoutError, Unreachable) as error:
            if not tags:
                raise Unreachable(f"{image.registry} did not list its tags. {error}".strip()) from error
        return list(tags), not query

    async def pin(
        self, current: Image, revision: str, release: str | None = None, *, immutable_tags: bool = False
    ) -> Pinned:
        """The `repo:tag@digest` that a deploy of `revision` should write."""
        wanted = current.at(revision)
        if release:
            wanted = replace(wanted, digest=current.at(f"@{release}").digest)
        if wanted.tag == "latest" and not wanted.digest:
            raise Refused("`latest` can mean another image at any moment. Name a fixed tag or a digest.")
        try:
            digest = await self.digest(wanted)
        except Unreachable as error:
            if wanted.digest:
                return Pinned(wanted, f"The image was not checked. {error}")
            if immutable_tags:
                return Pinned(wanted, f"The tag {wanted.tag} was not checked. {error}")
            raise Refused(
                f"The tag {wanted.tag} cannot be pinned to a digest. {error} If this service's tags never "
                "move, set `immutable_tags: true` to deploy without the registry."
            ) from error
        if digest is None:
            known: list[str] = []
            whole = True
            with contextlib.suppress(Unreachable):
                known, whole = await self._tags(wanted)
            missing = f"image {wanted.digest}" if wanted.digest else f"tag {wanted.tag}"
            partly = f" I could read only its first {len(known):,} tags, so a nearer one may exist."
            raise UnknownRevision(
                f"{wanted.name} has no {missing}. Check that it has been pushed."
                + ("" if whole or not known else partly),
                [tag for tag in known if tag != "latest"],
            )
        return Pinned(replace(wanted, digest=wanted.digest or digest))

    async def close(self) -> None:
        await self._clouds.close()
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _client(self, registry: str) -> httpx.AsyncClient:
        local = bool(LOOPBACK.fullmatch(registry))
        async with self._opening:
            if local not in self._clients:
                trust = await asyncio.to_thread(self._trust, local)
                self._clients[local] = httpx.AsyncClient(
                    transport=Routing(trust, limits=httpx.Limits(max_connections=20, keepalive_expiry=60)),
                    event_hooks=CLIENT_HOOKS,
                    timeout=self._timeout,
                    follow_redirects=True,
                )
        return self._clients[local]

    def _trust(self, local: bool) -> ssl.SSLContext:
        # Loading the public roots takes longer than a whole plan, and loopback has no use for them.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if local else httpx.create_ssl_context()
        if self._ca_file:
            context.load_verify_locations(self._host.folder / self._ca_file)
        return context

    def _is_plain(self, registry: str) -> bool:
        return registry in self._insecure or bool(LOOPBACK.fullmatch(registry))

    def _origin(self, registry: str) -> str:
        server = "registry-1.docker.io" if registry == DOCKER_HUB else registry
        return f"{'http' if self._is_plain(registry) else 'https'}://{server}"

    async def _ask(self, method: str, image: Image, path: str) -> httpx.Response:
        registry, key = image.registry, (self._whose, image.registry, image.repository)
        url = f"{self._origin(registry)}/v2/{image.repository}/{path}"
        lacks: list[str] = []
        headers = {
            "Accept": ", ".join(MANIFEST_TYPES) if path.startswith("manifests") else "application/json"
        }
        try:
            client = await self._client(registry)
            if key in self._authorizations:
                headers["Authorization"] = self._authorizations[key]
            response = await client.request(method, url, headers=headers)
            if response.status_code == 403 and "Authorization" in headers:
                self._authorizations.pop(key, None)
                del headers["Authorization"]  # some answer an expired login with 403 and no challenge
                response = await client.request(method, url, headers=headers)
            if response.status_code == 401:
                challenge = response.headers.get("WWW-Authenticate", "")
                async with contextlib.aclosing(self._logins(client, image, lacks)) as logins:
                    async for login in logins:
                        if authorization := await self._answer(client, image, challenge, login):
                            headers["Authorization"] = self._authorizations[key] = authorization
                            response = await client.request(method, url, headers=headers)
                            if response.status_code not in (401, 403):
                                break
        except Oversized as error:
            raise Unreachable(
                f"{registry} could not be read: {error}. Check that it is a registry."
            ) from error
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            cause = "timed out" if isinstance(error, httpx.TimeoutException) else str(error) or "no answer"
            raise Unreachable(f"The registry {registry} could not be reached ({cause}).") from error
        if response.status_code in (401, 403):
            advice = self._clouds.advice(registry) or (
                "Give Handrail a Docker config with a login that may pull it"
            )
            why = " ".join(lacks) or f"{advice}."
            raise Unreachable(f"The registry {registry} refused access to {image.repository}. {why}")
        if response.status_code == 429 or response.is_server_error:
            raise Unreachable(f"The registry {registry} answered {response.status_code}.")
        return response

    async def _logins(
        self, client: httpx.AsyncClient, image: Image, lacks: list[str]
    ) -> AsyncGenerator[Login | None]:
        """Each is asked for only once those before it were refused. The last is none, for a public image."""
        registry = image.registry
        with _noting(lacks):
            for own in await self._own_logins(image) if self._own_logins else ():
                yield own
        with _noting(lacks):
            if stored := await self._credentials.login(registry):
                yield stored
        with _noting(lacks):
            for _ in range(2):
                if issued := await self._clouds.login(registry, client, self._origin(registry)):
                    yield issued
                    self._clouds.refused(registry, issued)
        yield None

    async def _answer(
        self, client: httpx.AsyncClient, image: Image, challenge: str, login: Login | None
    ) -> str | None:
        """The Authorization header that meets a challenge, if we have what it takes."""
        scheme, _, rest = challenge.partition(" ")
        if scheme.lower() == "basic":
            return f"Basic {login.basic}" if login else None
        fields = {name.lower(): a or b for name, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^,\s]+))', rest)}
        realm = fields.get("realm", "")
        allowed = ("https://", "http://") if self._is_plain(image.registry) else ("https://",)
        if scheme.lower() != "bearer" or not realm.startswith(allowed):
            return None
        asked = {"scope": f"repository:{image.repository}:pull"}
        if "service" in fields:
            asked["service"] = fields["service"]
        token = await _token(client, realm, asked, login)
        if not token:
            return None
        if login:  # anonymous tokens are short-lived and open nothing private
            self._host.secret(token)
        return f"Bearer {token}"


@contextlib.contextmanager
def _noting(lacks: list[str]) -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        lacks.append(str(error))


async def _token(
    client: httpx.AsyncClient, realm: str, asked: dict[str, str], login: Login | None
) -> str | None:
    if login and login.is_identity_token:
        grant = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "handrail"}
        response = await client.post(realm, data=asked | grant, follow_redirects=False)
    else:
        headers = {"Authorization": f"Basic {login.basic}"} if login else {}
        response = await client.get(httpx.URL(realm).copy_merge_params(asked), headers=headers)
    if response.is_server_error:
        response.raise_for_status()
    try:
        answer = response.json() if response.is_success else {}
        return str(answer.get("token") or answer.get("access_token") or "")
    except (ValueError, AttributeError):
        return None
