"""One question to a configured LLM, with its cost, or the reason that it gave no answer."""

import asyncio
import json
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bot.actions.base import Actions
from bot.config.settings import Model
from bot.domain.quantities import span
from bot.language import prompt
from bot.language.examples import NONE
from bot.language.meaning import Proposal, Usage
from bot.language.providers import Closer, Misconfigured, connect

if TYPE_CHECKING:
    from pydantic_ai import models
    from pydantic_ai.messages import ModelMessage, ModelResponse

_MOST_TOKENS = 1024  # room for models that think first
_TOOL = "choose_action"


class NoAnswer(Exception):
    """Its text is safe to post: a vendor's own error may quote the key or the prompt."""

    def __init__(self, cause: str, fix: str = "", usage: Usage | None = None) -> None:
        super().__init__(cause)
        self.fix, self.usage = fix, usage


class Llm:
    def __init__(self, settings: Model, environ: Mapping[str, str], actions: Actions) -> None:
        self.settings, self._environ, self._actions = settings, environ, actions
        self._connected: tuple[models.Model, Closer] | None = None
        self._lock = threading.Lock()

    async def load(self) -> "models.Model":
        try:
            return (self._connected or await asyncio.to_thread(self._connect))[0]
        except Misconfigured as error:
            raise NoAnswer(
                f"{self.settings.name} cannot be used: {error}", "Set it, then restart."
            ) from error
        except Exception as error:
            cause = f"{self.settings.name} could not be set up ({type(error).__name__})"
            raise NoAnswer(cause, "Check its block under `models`, and its credentials.") from error

    def _connect(self) -> "tuple[models.Model, Closer]":
        with self._lock:
            import pydantic_ai.direct  # noqa: F401  (slow, so done here rather than on the loop)

            self._connected = self._connected or connect(self.settings, self._environ)
            return self._connected

    async def close(self) -> None:
        connected, self._connected = self._connected, None
        if connected:
            await connected[1]()

    async def propose(self, request: str) -> tuple[Proposal, Usage]:
        model = await self.load()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.settings.timeout.total_seconds()):
                response = await self._request(model, request)
        except Exception as error:  # each SDK has its own, and none of them may lose the request
            usage = Usage(model=self.settings.name, seconds=time.perf_counter() - started)
            cause, fix = self._explained(error)
            raise NoAnswer(f"{self.settings.name} {cause}", fix, usage) from error
        seconds = time.perf_counter() - started
        usage = Usage(
            model=self.settings.name,
            input_tokens=response.usage.input_tokens,
            output_tokens=response.usage.output_tokens,
            cost=await asyncio.to_thread(self._cost, response),
            seconds=seconds,
        )
        if proposal := _proposal(response, self._actions):
            return proposal, usage
        fix = "Use a model or server that supports tool calls or JSON schemas."
        raise NoAnswer(f"{self.settings.name} gave a reply that I could not read", fix, usage)

    async def _request(self, model: "models.Model", request: str) -> "ModelResponse":
        from pydantic_ai.direct import model_request
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.output import OutputObjectDefinition
        from pydantic_ai.settings import ModelSettings
        from pydantic_ai.tools import ToolDefinition

        local = self.settings.provider == "openai-compatible"
        schema, messages = prompt.schema(self._actions), _messages(request, local, self._actions)
        tool = ToolDefinition(name=_TOOL, parameters_json_schema=schema, kind="output", strict=False)
        parameters = ModelRequestParameters(
            output_mode="auto",
            output_tools=[tool],
            output_object=OutputObjectDefinition(json_schema=schema, name=_TOOL, strict=False),
        )
        settings = ModelSettings(max_tokens=_MOST_TOKENS)
        if local:  # several hosted models refuse a temperature
            settings["temperature"] = 0
        return await model_request(
            model, messages, model_settings=settings, model_request_parameters=parameters
        )

    def _cost(self, response: "ModelResponse") -> float | None:
        if self.settings.provider == "openai-compatible":
            return None
        try:
            return float(response.cost().total_price)
        except (LookupError, ValueError, AssertionError):
            return None

    def _explained(self, error: Exception) -> tuple[str, str]:
        from pydantic_ai.exceptions import ModelConnectionError, ModelTimeoutError

        status = getattr(error, "status_code", None)
        if isinstance(error, TimeoutError | ModelTimeoutError):
            return (
                f"did not answer in {span(self.settings.timeout)}",
                "Raise its `timeout`, or use a faster model.",
            )
        if status in (401, 403) or "Credentials" in type(error).__name__:
            return "refused or lacks its credentials", "Check the key and what it may use."
        if status == 404:
            return "was not found (HTTP 404)", "Check its `name` and `base_url`."
        if status == 429:
            return "is rate limited (HTTP 429)", "Wait, or raise the quota with the vendor."
        if isinstance(status, int) and status >= 400:
            return f"failed (HTTP {status})", "Check the vendor's status, and the model's `name`."
        if isinstance(error, ModelConnectionError | OSError) or "Connect" in type(error).__name__:
            return "could not be reached", "Check its `base_url` and the network."
        return "gave a reply that I could not read", "Check that `base_url` is this provider's API."


def _messages(request: str, as_turns: bool, actions: Actions) -> "list[ModelMessage]":
    """Small models learn best from turns. Where the answer is a tool call, text turns would mislead."""
    from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

    system = prompt.instructions(actions)
    turns: list[ModelMessage] = []
    for text, action in prompt.shown(actions):
        if as_turns:
            answer = json.dumps({"action": action})
            turns += [ModelRequest(parts=[UserPromptPart(text)]), ModelResponse(parts=[TextPart(answer)])]
        else:
            system += f'\n"{text}" is {action}'
    return [
        ModelRequest(parts=[SystemPromptPart(system)]),
        *turns,
        ModelRequest(parts=[UserPromptPart(request)]),
    ]


def _proposal(response: "ModelResponse", actions: Actions) -> Proposal | None:
    try:
        if response.tool_calls:
            reply: Any = response.tool_calls[0].args_as_dict()
        else:  # a server that ignores the schema may wrap the object in prose or a code fence
            text = (response.text or "").rpartition("</think>")[2]
            reply = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        action = reply["action"]
        if action != NONE and action not in actions:
            return None
    except (ValueError, KeyError, TypeError, AssertionError, RecursionError):
        return None
    hints = {name: reply[name] for name in ("service", "filter") if isinstance(reply.get(name), str)}
    return Proposal(action=None if action == NONE else action, **hints)
