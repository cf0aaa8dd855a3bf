"""Registry logins from the cloud identity of the pod or machine: ECR, Artifact Registry and ACR."""

import asyncio
import base64
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from backends.contract import Host, Unreachable
from backends.docker_credentials import Cloud, Login
from backends.limits import read_file
from backends.redaction import shortened

Issued = tuple[Login, datetime]  # and when it expires

_ECR = re.compile(
    r"\d{12}\.dkr[.-]ecr(?:-fips)?\.(?P<region>[a-z0-9-]+)"
    r"\.(?:amazonaws\.com(?:\.cn)?|on\.aws|on\.amazonwebservices\.com\.cn)"
)
_USUAL: dict[Cloud, re.Pattern[str]] = {
    "aws": _ECR,
    "google": re.compile(r"(?:[a-z0-9-]+[-.])?docker\.pkg\.dev|(?:[a-z]+\.)?gcr\.io"),
    "azure": re.compile(r"[a-z0-9-]+\.azurecr\.(?:io|cn|us)"),
}
_RIGHTS = {
    "aws": "Give Handrail's service account an IAM role with AmazonEC2ContainerRegistryReadOnly",
    "google": "Give Handrail's service account the role Artifact Registry Reader, by Workload Identity",
    "azure": "Give Handrail's service account a workload identity with the role AcrPull",
}
SECONDS = 5
RENEWED_BEFORE = timedelta(minutes=5)
FAILURE_LASTS = timedelta(seconds=30)  # or each of thousands of services would ask in turn
ACR_LOGIN_LASTS = timedelta(hours=3)


def cloud_of(registry: str, configured: Mapping[str, Cloud]) -> Cloud:
    usual = (cloud for cloud, hosts in _USUAL.items() if hosts.fullmatch(registry))
    return configured.get(registry) or next(usual, "none")


class CloudLogins:
    def __init__(self, host: Host, configured: Mapping[str, Cloud]) -> None:
        self._host, self._configured = host, configured
        self._known: dict[str, tuple[Login | str, datetime]] = {}  # a login, or why there is none
        self._issued_at: dict[str, datetime] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}

    def advice(self, registry: str) -> str | None:
        return _RIGHTS.get(cloud_of(registry, self._configured))

    async def login(self, registry: str, client: httpx.AsyncClient, origin: str) -> Login | None:
        """None for a registry of no cloud. Raises Unreachable."""
        if (cloud := cloud_of(registry, self._configured)) == "none":
            return None
        if registry not in self._known or self._known[registry][1] <= self._host.clock.now():
            if registry not in self._asking:
                self._asking[registry] = asyncio.create_task(self._renew(cloud, registry, client, origin))
            await asyncio.shield(self._asking[registry])  # a caller that gives up leaves it for the next
        if isinstance(found := self._known[registry][0], str):
            raise Unreachable(f"No cloud identity could log in to {registry} ({found}). {_RIGHTS[cloud]}.")
        return found

    def refused(self, registry: str, login: Login) -> None:
        """It may have been revoked, so it is renewed at its next use, unless it is new."""
        old = self._host.clock.now() - self._issued_at[registry] > FAILURE_LASTS
        if old and self._known[registry][0] == login:
            self._known[registry] = login, self._host.clock.now()

    async def close(self) -> None:
        for task in (asking := list(self._asking.values())):
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def _renew(self, cloud: Cloud, registry: str, client: httpx.AsyncClient, origin: str) -> None:
        try:
            if cloud == "azure":
                login, expires = await self._azure(registry, client, origin)
            else:
                login, expires = await asyncio.to_thread(_aws if cloud == "aws" else _google, registry)
            self._host.secret(login.secret)
            self._host.secret(login.basic)
            self._known[registry] = login, expires - RENEWED_BEFORE
            self._issued_at[registry] = self._host.clock.now()
        except Exception as error:  # each cloud's library has many of its own
            cause = shortened(str(error), 200).rstrip(".") or type(error).__name__
            self._known[registry] = cause, self._host.clock.now() + FAILURE_LASTS
        finally:
            del self._asking[registry]

    async def _azure(self, registry: str, client: httpx.AsyncClient, origin: str) -> Issued:
        """The pod's token buys one from Entra ID, and that buys the registry's refresh token."""
        environ = self._host.environ
        for name in ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"):
            if not environ.get(name):
                raise LookupError(f"{name} is not set")

        async def ask(url: str, wanted: str, **form: str) -> str:
            response = await client.post(url, data=form, follow_redirects=False, timeout=SECONDS)
            if not response.is_success:
                raise LookupError(f"{response.url.host} answered {response.status_code}: {response.text}")
            self._host.secret(token := str(response.json()[wanted]))
            return token

        own = (
            (await asyncio.to_thread(read_file, Path(environ["AZURE_FEDERATED_TOKEN_FILE"]))).decode().strip()
        )
        self._host.secret(own)
        authority = environ.get("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com").rstrip("/")
        access = await ask(
            f"{authority}/{environ['AZURE_TENANT_ID']}/oauth2/v2.0/token",
            "access_token",
            grant_type="client_credentials",
            client_id=environ["AZURE_CLIENT_ID"],
            scope="https://containerregistry.azure.net/.default",
            client_assertion_type="urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            client_assertion=own,
        )
        refresh = await ask(
            f"{origin}/oauth2/exchange",
            "refresh_token",
            grant_type="access_token",
            service=registry,
            access_token=access,
        )
        return Login("<token>", refresh), self._host.clock.now() + ACR_LOGIN_LASTS


def _aws(registry: str) -> Issued:
    import boto3
    from botocore.config import Config

    usual = _ECR.fullmatch(registry)
    config = Config(connect_timeout=SECONDS, read_timeout=SECONDS, retries={"total_max_attempts": 2})
    client = boto3.Session(region_name=usual["region"] if usual else None).client("ecr", config=config)
    try:
        [issued, *_] = client.get_authorization_token()["authorizationData"]
    finally:
        client.close()
    username, _, password = base64.b64decode(issued["authorizationToken"]).decode().partition(":")
    return Login(username, password), issued["expiresAt"]


def _google(_: str) -> Issued:
    import google.auth
    from google.auth.transport.requests import Request

    credentials, _project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    credentials.refresh(Request())  # type: ignore[no-untyped-call]
    assert credentials.token and credentials.expiry
    return Login("oauth2accesstoken", credentials.token), credentials.expiry.replace(tzinfo=UTC)
