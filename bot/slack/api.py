"""Slack's Web API, with every failure sorted by what the caller should do about it."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient

from backends.contract import Json

TIMEOUT = 6
# Slack's own failures, and migrations of a workspace or a channel. They say nothing against the request.
_PASSING = (
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed"),
    *("team_added_to_org", "org_login_required", "external_channel_migrating", "migration_in_progress"),
)


class SlackFailure(Exception):
    pass


class Throttled(SlackFailure):
    def __init__(self, seconds: float) -> None:
        super().__init__("Slack is rate limiting me")
        self.seconds = seconds


class Offline(SlackFailure):
    """The request never left."""


class NoAnswer(SlackFailure):
    """The request may or may not have taken effect."""


class Rejected(SlackFailure):
    """Its message is Slack's error code."""


@dataclass(frozen=True)
class Identity:
    user: str
    bot: str | None
    team: str
    enterprise: str | None
    url: str
    scopes: frozenset[str] | None  # None if Slack did not say
    org_wide: bool = False  # installed for a whole Enterprise Grid


class SlackApi:
    def __init__(self, environ: Mapping[str, str]) -> None:
        base_url = (environ.get("SLACK_API_URL") or AsyncWebClient.BASE_URL).rstrip("/") + "/"
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT))
        # No retry handlers: the SDK would resend a post after a dropped connection.
        self.client = AsyncWebClient(
            environ.get("SLACK_BOT_TOKEN", "").strip(),
            base_url=base_url,
            timeout=TIMEOUT,
            session=self._session,
            retry_handlers=[],
        )
        self._identity: Identity | None = None
        self.socket_not_before = 0.0  # By the event loop's clock, this is when a Retry-After ends.

    async def identity(self) -> Identity:
        if not self._identity:
            answer = await sorted_out(self.client.auth_test())
            scopes = {name.lower(): value for name, value in answer.headers.items()}.get("x-oauth-scopes")
            self._identity = Identity(
                user=answer["user_id"],
                bot=answer.get("bot_id"),
                team=answer.get("team_id") or answer["enterprise_id"],
                org_wide=bool(answer.get("is_enterprise_install")),
                enterprise=answer.get("enterprise_id"),
                url=answer.get("url") or "https://slack.com/",
                scopes=frozenset(scope.strip() for scope in scopes.split(",")) if scopes else None,
            )
        return self._identity

    @property
    def workspace_url(self) -> str:
        return self._identity.url if self._identity else "https://slack.com/"

    async def socket_url(self, app_token: str) -> str:
        try:
            return str((await sorted_out(self.client.apps_connections_open(app_token=app_token)))["url"])
        except Throttled as error:
            self.socket_not_before = asyncio.get_running_loop().time() + error.seconds
            raise

    async def open_socket(self, url: str) -> aiohttp.ClientWebSocketResponse:
        """Pings and pongs are left to the caller, which counts them as signs of life."""
        try:
            return await self._session.ws_connect(url, autoping=False, proxy=self.client.proxy)
        except aiohttp.WSServerHandshakeError as error:  # Its own text has the address, with its ticket.
            raise NoAnswer(f"Slack answered {error.status}") from None

    async def respond(self, url: str, content: Json) -> None:
        """A private answer by `response_url`. By default Slack would replace the pressed card."""

        async def send() -> None:
            body = content | {"response_type": "ephemeral", "replace_original": False}
            async with self._session.post(url, json=body, proxy=self.client.proxy) as answer:
                if answer.status == 429:
                    raise Throttled(_retry_after(answer.headers))
                if answer.status >= 400:
                    raise (NoAnswer if answer.status >= 500 else Rejected)(f"HTTP {answer.status}")

        await sorted_out(send())

    async def close(self) -> None:
        await self._session.close()


async def sorted_out(call: Awaitable[Any]) -> Any:
    try:
        return await call
    except SlackApiError as error:
        answer = error.response
        status = getattr(answer, "status_code", None) or getattr(answer, "status", 500)
        data = getattr(answer, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if status == 429 or code in ("ratelimited", "rate_limited", "message_limit_exceeded"):
            raise Throttled(_retry_after(answer.headers)) from None
        if status >= 500 or not code or code in _PASSING:
            raise NoAnswer(f"Slack answered {code or status}") from None
        raise Rejected(code) from None
    except aiohttp.ClientConnectorError as error:
        raise Offline(f"Slack cannot be reached at {error.host}") from None
    except (TimeoutError, aiohttp.ClientError, SlackClientError, OSError) as error:
        raise NoAnswer(f"Slack did not answer: {type(error).__name__}") from None


def _retry_after(headers: Mapping[str, Any]) -> float:
    try:
        return min(float(headers.get("Retry-After") or headers.get("retry-after") or 1), 300)
    except ValueError:
        return 1
