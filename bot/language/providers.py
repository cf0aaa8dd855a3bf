"""Builds each vendor's client. Imports are slow, so this runs off the event loop, and only when needed.

No client retries: with someone waiting, the embedded model is a better answer than a second attempt.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from bot.config.settings import Model

if TYPE_CHECKING:
    from pydantic_ai import models

Closer = Callable[[], Awaitable[None]]
KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}


class Misconfigured(Exception):
    """A few words on what is missing."""


def connect(settings: Model, environ: Mapping[str, str]) -> "tuple[models.Model, Closer]":
    # An OpenAI key is never sent to a compatible server unless the config names it.
    variables = (settings.api_key_env,) if settings.api_key_env else KEY_VARIABLES.get(settings.provider, ())
    key = next((environ[name].strip() for name in variables if environ.get(name, "").strip()), None)
    if variables and not key:
        raise Misconfigured(f"{variables[0]} is not set")
    match settings.provider:
        case "anthropic":
            return _anthropic(settings, key)
        case "google":
            return _google(settings, key)
        case "bedrock":
            return _bedrock(settings, key, environ)
        case "openai-compatible" if not settings.base_url:
            raise Misconfigured("it has no `base_url`")
    return _openai(settings, key)


def _openai(settings: Model, key: str | None) -> "tuple[models.Model, Closer]":
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=settings.base_url, api_key=key or "unused", max_retries=0)
    provider = OpenAIProvider(openai_client=client)
    if not settings.hosted:
        profile = OpenAIModelProfile(
            supports_json_schema_output=True,
            openai_chat_supports_max_completion_tokens=False,
            openai_chat_function_tools_require_reasoning_off=False,
        )
        return OpenAIChatModel(settings.name, provider=provider, profile=profile), client.close
    chat = OpenAIChatModel(settings.name, provider=provider)
    # Newer models take tools only through the Responses API, and a proxy may have only the older one.
    if settings.base_url and not chat.profile.get("openai_chat_function_tools_require_reasoning_off"):
        return chat, client.close
    unstored = OpenAIResponsesModelSettings(openai_store=False)
    return OpenAIResponsesModel(settings.name, provider=provider, settings=unstored), client.close


def _anthropic(settings: Model, key: str | None) -> "tuple[models.Model, Closer]":
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(base_url=settings.base_url, api_key=key, max_retries=0)
    return AnthropicModel(settings.name, provider=AnthropicProvider(anthropic_client=client)), client.close


def _google(settings: Model, key: str | None) -> "tuple[models.Model, Closer]":
    import httpx2
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    client = httpx2.AsyncClient(timeout=max(10, settings.timeout.total_seconds()))  # Gemini's least
    provider = GoogleProvider(
        api_key=key or "",
        base_url=settings.base_url,
        http_client=client,
        retry_options=HttpRetryOptions(attempts=1),
    )
    return GoogleModel(settings.name, provider=provider), client.aclose


def _bedrock(settings: Model, key: str | None, environ: Mapping[str, str]) -> "tuple[models.Model, Closer]":
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    session = boto3.Session(
        aws_access_key_id=environ.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=environ.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=environ.get("AWS_SESSION_TOKEN"),
        region_name=settings.region or environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION"),
    )
    if not session.region_name:
        raise Misconfigured("it has no `region`")
    token = key or environ.get("AWS_BEARER_TOKEN_BEDROCK")
    seconds = settings.timeout.total_seconds()
    config = Config(
        read_timeout=seconds + 1,
        connect_timeout=seconds + 1,
        retries={"total_max_attempts": 1},
        signature_version=UNSIGNED if token else None,
    )
    client = session.client("bedrock-runtime", endpoint_url=settings.base_url, config=config)
    if token:
        client.meta.events.register(
            "before-send", lambda request, **_: request.headers.update({"Authorization": f"Bearer {token}"})
        )

    async def close() -> None:
        await asyncio.to_thread(client.close)

    return BedrockConverseModel(settings.name, provider=BedrockProvider(bedrock_client=client)), close
