"""Each cloud's own library or protocol, against a stand-in that follows that cloud's reference.

The libraries read the process's environment, so the client is a process with nothing else in it. Its
proxy is the stand-in too, so a call to any other host would arrive there and fail the test.
"""

import asyncio
import base64
import json
import sys
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from backends.registry_clouds import cloud_of
from tests.backends.test_oci import BODY, DIGEST
from tests.lab.loopback import serving

CLIENT = """
import asyncio, datetime, json, os, sys
from backends.contract import Unreachable
from backends.oci import Image, Registries
from tests.backends.kubernetes.rig import host

async def main(address, cloud):
    secrets = set()
    own = host(dict(os.environ), seen=secrets)
    registries = Registries(own, clouds={address: cloud})
    while line := await asyncio.to_thread(sys.stdin.readline):
        repository, hours = line.split()
        own.clock.ahead = datetime.timedelta(hours=float(hours))
        try:
            said = await registries.digest(Image.parse(f"{address}/{repository}:v1"))
        except Unreachable as error:
            said = str(error)
        print(json.dumps([said, sorted(secrets)]), flush=True)
    await registries.close()

asyncio.run(main(*sys.argv[1:]))
"""


class StandIn:
    """A cloud's identity service and its registry."""

    def __init__(self, cloud, own_token):
        self.cloud, self.own_token = cloud, own_token
        self.issued, self.revoked, self.strays, self.allowed, self.ahead = [], set(), [], True, 0

    def issue(self):
        self.issued.append(f"issued-login-{len(self.issued)}")
        return self.issued[-1]

    def good(self, secret):
        return self.allowed and secret in set(self.issued) - self.revoked

    async def handle(self, request):
        form, given = await request.post() or request.query, request.headers.get("Authorization", "")
        user, _, password = (
            base64.b64decode(given[6:] if given[:5] == "Basic" else "").decode().partition(":")
        )
        if request.host != self.address:
            self.strays.append(request.host)
        elif request.path.startswith("/v2/") and request.path != "/v2/token":
            if self.cloud == "aws":
                known, challenge = user == "AWS" and self.good(password), f'Basic realm="{request.host}"'
            else:
                realm = f"http://{request.host}/{'v2' if self.cloud == 'google' else 'oauth2'}/token"
                known = self.good(given.removeprefix("Bearer for-"))
                challenge = f'Bearer realm="{realm}",service="{request.host}"'
            if known:
                return web.Response(body=BODY, headers={"Docker-Content-Digest": DIGEST})
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        else:
            return getattr(self, self.cloud)(request, form, user, password)
        return web.Response(status=502)

    def aws(self, request, form, *_):
        if form.get("Action") == "AssumeRoleWithWebIdentity":
            assert form["WebIdentityToken"] == self.own_token.read_text()
            until = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
            keys = "<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
            keys += f"<SessionToken>t</SessionToken><Expiration>{until}</Expiration>"
            result = "AssumeRoleWithWebIdentityResult"
            return web.Response(text=f"<R><{result}><Credentials>{keys}</Credentials></{result}></R>")
        assert request.headers["X-Amz-Target"].endswith("V20150921.GetAuthorizationToken")
        assert "Credential=ROLE/" in request.headers["Authorization"]
        token = base64.b64encode(f"AWS:{self.issue()}".encode()).decode()
        expires = time.time() + (12 + self.ahead) * 3600
        return web.json_response({"authorizationData": [{"authorizationToken": token, "expiresAt": expires}]})

    def google(self, request, _, user, password):
        if request.path == "/v2/token":
            known = user == "oauth2accesstoken" and self.good(password)
            return web.json_response({"token": f"for-{password}"}, status=200 if known else 401)
        assert request.headers["Metadata-Flavor"] == "Google"
        flavour = {"Metadata-Flavor": "Google"}
        if request.path.endswith("/token"):
            lasts = int((1 + self.ahead) * 3600)
            return web.json_response({"access_token": self.issue(), "expires_in": lasts}, headers=flavour)
        if "service-accounts" in request.path:
            return web.json_response({"email": "bot@shop.example", "scopes": []}, headers=flavour)
        return web.Response(text="googleapis.com" if "universe" in request.path else "shop", headers=flavour)

    def azure(self, request, form, *_):
        if request.path == "/tenant/oauth2/v2.0/token":
            assert (form["grant_type"], form["client_id"]) == ("client_credentials", "client")
            assert form["scope"] == "https://containerregistry.azure.net/.default"
            assert form["client_assertion"] == self.own_token.read_text()
            return web.json_response({"access_token": "from-entra", "expires_in": 3599})
        assert form["service"] == request.host
        if request.path == "/oauth2/exchange":
            assert (form["grant_type"], form["access_token"]) == ("access_token", "from-entra")
            return web.json_response({"refresh_token": self.issue()})
        refresh = request.method == "POST" and form["grant_type"] == "refresh_token" and form["refresh_token"]
        return web.json_response(
            {"access_token": f"for-{refresh}"}, status=200 if self.good(refresh) else 401
        )


def environment(cloud, address, token):
    url = f"http://{address}"
    return {
        "aws": {
            "AWS_ENDPOINT_URL": url,
            "AWS_DEFAULT_REGION": "eu-west-1",
            "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/handrail",
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(token),
        },
        "google": {"NO_GCE_CHECK": "false"},
        "azure": {
            "AZURE_AUTHORITY_HOST": f"{url}/",
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
            "AZURE_FEDERATED_TOKEN_FILE": str(token),
        },
    }[cloud]


@asynccontextmanager
async def logged_in(cloud, folder, *, identity=True):
    (token := folder / "token").write_text("the-pods-own-token")
    fake = StandIn(cloud, token)
    async with serving(fake.handle) as fake.address:
        environ = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        environ |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), fake.address)
        environ |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://{fake.address}")
        environ |= {"NO_PROXY": "127.0.0.1", "AWS_ENDPOINT_URL": f"http://{fake.address}"}
        environ |= environment(cloud, fake.address, token) if identity else {}
        pipe = asyncio.subprocess.PIPE
        client = await asyncio.create_subprocess_exec(
            sys.executable, "-c", CLIENT, fake.address, cloud, stdin=pipe, stdout=pipe, env=environ
        )

        async def digest(repository):
            client.stdin.write(f"{repository} {fake.ahead}\n".encode())
            said, fake.secrets = json.loads(await client.stdout.readline())
            return said

        try:
            yield fake, digest
        finally:
            client.stdin.close()
            await client.wait()
    assert not fake.strays


@pytest.mark.parametrize("cloud", ["aws", "google", "azure"])
async def test_a_login_is_shared_until_it_expires_or_is_revoked(cloud, tmp_path):
    async with logged_in(cloud, tmp_path) as (fake, digest):
        assert [await digest("shop/web"), await digest("shop/api"), len(fake.issued)] == [DIGEST, DIGEST, 1]

        fake.ahead, fake.revoked = 13, set(fake.issued)
        fake.own_token.write_text("the-pods-next-token")
        assert [await digest("shop/web"), len(fake.issued)] == [DIGEST, 2]

        fake.ahead, fake.revoked = 13.1, set(fake.issued)
        assert [await digest("shop/web"), len(fake.issued)] == [DIGEST, 3]
        assert set(fake.issued) <= set(fake.secrets)

        fake.allowed = False
        for repository in ("shop/web", "shop/api"):
            assert "Give Handrail's service account" in await digest(repository)
        assert len(fake.issued) == 3


@pytest.mark.parametrize(
    ("cloud", "words"), [("aws", "IAM role"), ("google", "Workload Identity"), ("azure", "AZURE_CLIENT_ID")]
)
async def test_a_missing_identity_is_named(cloud, words, tmp_path):
    async with logged_in(cloud, tmp_path, identity=False) as (_, digest):
        said = await digest("shop/web")
    assert "No cloud identity could log in" in said and words in said


@pytest.mark.parametrize(
    ("registry", "cloud"),
    [
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", "aws"),
        ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", "aws"),
        ("123456789012.dkr-ecr.us-east-1.on.aws", "aws"),
        ("europe-west1-docker.pkg.dev", "google"),
        ("eu.gcr.io", "google"),
        ("shop.azurecr.io", "azure"),
        ("closed.azurecr.io", "none"),
        ("shop.azurecr.io.example", "none"),
        ("notgcr.io", "none"),
        ("registry.example", "none"),
    ],
)
def test_a_host_gives_its_cloud(registry, cloud):
    assert cloud_of(registry, {"closed.azurecr.io": "none"}) == cloud
