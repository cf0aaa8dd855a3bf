import asyncio
import base64
import hashlib
import json
import os

import pytest
from aiohttp import web

from backends.contract import Refused, UnknownRevision, Unreachable
from backends.oci import MANIFEST_TYPES, Image, Registries
from tests.backends.kubernetes.rig import host
from tests.lab.loopback import serving

BODY = b'{"schemaVersion": 2, "manifests": []}'
DIGEST = "sha256:" + hashlib.sha256(BODY).hexdigest()
PASSWORD = "pass" + "-one"


def basic(password):
    return base64.b64encode(f"bot:{password}".encode()).decode()


class Registry:
    """Has shop/web:v1, and lists tags two to a page."""

    scheme, password, token, states_digest, page, stall = None, PASSWORD, "first", True, None, 0

    def __init__(self):
        self.logins = 0

    async def handle(self, request):
        await asyncio.sleep(self.stall)
        given = request.headers.get("Authorization")
        if request.path == "/token":
            self.logins += 1
            form = await request.post() or request.query
            assert (form["scope"], form["service"]) == ("repository:shop/web:pull", "a, b")
            known = given == f"Basic {basic(self.password)}" or form.get("refresh_token") == self.password
            return web.json_response({"access_token": self.token}, status=200 if known else 401)
        wanted = {None: given, "Basic": f"Basic {basic(self.password)}", "Bearer": f"Bearer {self.token}"}
        if given != wanted[self.scheme]:
            challenge = f'{self.scheme} realm="http://{request.host}/token",service="a, b"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        if self.page:
            return web.Response(text=self.page)
        if request.path == "/v2/shop/web/tags/list":
            more = {} if "last" in request.query else {"Link": '</v2/shop/web/tags/list?last=v1>; rel="next"'}
            return web.json_response({"tags": ["latest", "v1"] if more else ["v2"]}, headers=more)
        assert all(kind in request.headers["Accept"] for kind in MANIFEST_TYPES)
        if request.path not in ("/v2/shop/web/manifests/v1", f"/v2/shop/web/manifests/{DIGEST}"):
            return web.Response(status=404)
        return web.Response(
            body=BODY, headers={"Docker-Content-Digest": DIGEST} if self.states_digest else {}
        )


@pytest.fixture
async def registry(tmp_path):
    fake = Registry()
    fake.secrets = set()
    environ = {"DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    fake.client = Registries(host(environ, seen=fake.secrets), timeout=2)
    fake.configure = lambda config: (tmp_path / "config.json").write_text(json.dumps(config))
    async with serving(fake.handle) as fake.address:
        fake.image = Image.parse(f"{fake.address}/shop/web:v1")
        yield fake
        await fake.client.close()


@pytest.mark.parametrize(
    ("reference", "parts"),
    [
        ("nginx", ("docker.io", "library/nginx", "latest")),
        ("index.docker.io/nginx:1.27", ("docker.io", "library/nginx", "1.27")),
        ("shop/web:v1", ("docker.io", "shop/web", "v1")),
        ("localhost/web", ("localhost", "web", "latest")),
        ("registry.example:5000/a/b", ("registry.example:5000", "a/b", "latest")),
        (f"registry.example/web:v1@{DIGEST}", ("registry.example", "web", "v1")),
        (f"registry.example/web@{DIGEST}", ("registry.example", "web", DIGEST[7:19])),
    ],
)
def test_references(reference, parts):
    image = Image.parse(reference)
    assert ((image.registry, image.repository, image.revision), str(image)) == (parts, reference)


@pytest.mark.parametrize(
    "revision", ["", "@", "-v1", "a b", "../x", "other/image:v1", "v1@sha256:12", "é", "v" * 129]
)
def test_what_is_no_tag_is_refused(revision):
    with pytest.raises(Refused, match="not an image tag"):
        Image.parse("web:v1").at(revision)


@pytest.mark.parametrize("states_digest", [True, False])
async def test_a_tag_is_pinned(registry, states_digest):
    registry.states_digest = states_digest
    pinned = await registry.client.pin(registry.image, "v1")
    assert (str(pinned.image), pinned.warning) == (f"{registry.image}@{DIGEST}", None)
    assert not await registry.client.exists(registry.image.at("sha256:" + "0" * 64))


async def test_an_unknown_tag_comes_with_the_known_ones(registry):
    with pytest.raises(UnknownRevision) as unknown:
        await registry.client.pin(registry.image, "v9")
    assert unknown.value.known == ("v1", "v2")


@pytest.mark.parametrize("fault", [{"scheme": "Basic"}, {"page": "<html>Sign in</html>"}, {"stall": 5}])
async def test_a_registry_that_cannot_be_asked(registry, fault):
    vars(registry).update(fault)
    pin, image = registry.client.pin, registry.image
    refused, trusted, exact = await asyncio.gather(
        pin(image, "v2"),
        pin(image, "v2", immutable_tags=True),
        pin(image, "v2", DIGEST),
        return_exceptions=True,
    )
    assert (type(refused), "immutable_tags" in str(refused)) == (Refused, True)
    assert (trusted.image.digest, "not checked" in trusted.warning) == (None, True)
    assert (exact.image.digest, "not checked" in exact.warning) == (DIGEST, True)


@pytest.mark.parametrize("entry", [{"auth": basic(PASSWORD)}, {"identitytoken": PASSWORD}])
async def test_a_token_is_kept_until_it_expires(registry, entry):
    registry.scheme = "Bearer"
    registry.configure({"auths": {f"https://{registry.address}/v2/": entry}})
    assert [await registry.client.digest(registry.image) for _ in range(2)] == [DIGEST] * 2
    assert registry.logins == 1
    registry.token = "second"
    assert await registry.client.digest(registry.image) == DIGEST
    assert {PASSWORD, "first", "second"} <= registry.secrets


async def test_a_credential_helper_is_asked_again_when_its_login_expires(registry, tmp_path):
    registry.scheme = "Basic"
    registry.configure({"credHelpers": {registry.address: "cloud"}})
    with pytest.raises(Unreachable, match="docker-credential-cloud, which is not on PATH"):
        await registry.client.digest(registry.image)
    helper = tmp_path / "docker-credential-cloud"
    for registry.password in (PASSWORD, PASSWORD + "-renewed"):
        answer = json.dumps({"Username": "bot", "Secret": registry.password})
        helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {registry.address}' ] && echo '{answer}'\n")
        helper.chmod(0o755)
        assert await registry.client.digest(registry.image) == DIGEST


async def test_a_broken_docker_config_is_named(registry, tmp_path):
    registry.scheme = "Basic"
    (tmp_path / "config.json").write_text("[")
    with pytest.raises(Unreachable, match=r"config\.json: it is not a valid"):
        await registry.client.digest(registry.image)


@pytest.mark.parametrize(
    ("count", "breaks_at", "read"), [(1500, None, 1500), (1500, 700, 700), (30_000, None, 20_000)]
)
async def test_a_registry_that_pages_by_100_gives_all_its_tags_or_the_refusal_says_so(
    virtual_time, count, breaks_at, read
):
    async def handle(request):
        if not request.path.endswith("/tags/list"):
            return web.Response(status=404)
        if (start := int(request.query.get("last", 0))) == breaks_at:
            return web.Response(status=429)
        more = (
            {"Link": f'<{request.path}?last={start + 100}&n=100>; rel="next"'} if start + 100 < count else {}
        )
        return web.json_response({"tags": [f"v{n}" for n in range(start, start + 100)]}, headers=more)

    client = Registries(host())
    async with serving(handle) as address:
        with pytest.raises(UnknownRevision) as refusal:
            await client.pin(Image.parse(f"{address}/web:v1"), "nope")
    await client.close()
    assert len(refusal.value.known) == read
    assert (f"only its first {read:,} tags" in str(refusal.value)) == (read < count)
