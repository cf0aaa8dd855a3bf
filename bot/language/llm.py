"""One question to a configured LLM, with its cost, or the reason that it gave no answer."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from backends.limits import TooMuch, check_json
from bot.actions.base import Actions
from bot.config.settings import Model
from bot.domain.calls import Catalogue
from bot.domain.quantities import span
from bot.language import prompt
from bot.language.controls import ASK
from bot.language.examples import NONE
from bot.language.meaning import MOST_PROPOSED, Draft, Proposal, Usage
from bot.language.providers import Closer, Misconfigured, connect

if TYPE_CHECKING:
    from pydantic_ai import models
    from pydantic_ai.messages import ModelMessage, ModelResponse

_MOST_TOKENS = 2048  # for a compatible server; a hosted model may think at length, and has its time-out
_UNREAD, _DECLINED = "gave a reply that I could not read", "declined to read the message"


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

    async def propose(self, request: str, catalogue: Catalogue) -> tuple[Proposal, Usage]:
        model = await self.load()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.settings.timeout.total_seconds()):
                response = await self._request(model, request, catalogue)
        except Exception as error:  # each SDK has its own, and none of them may lose the request
            usage = Usage(model=self.settings.name, seconds=time.perf_counter() - started)
            cause, fix = self._explained(error)
            raise NoAnswer(f"{self.settings.name} {cause}", fix, usage) from error
        seconds = time.perf_counter() - started
        usage = Usage(
            model=self.settings.name,
            input_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.cache_read_tokens,
            output_tokens=response.usage.output_tokens,
            cost=await asyncio.to_thread(self._cost, response),
            seconds=seconds,
        )
        try:
            return _proposal(response, self._actions, self.settings.calls_tools), usage
        except NoAnswer as error:
            raise NoAnswer(f"{self.settings.name} {error}", error.fix, usage) from error

    async def _request(self, model: "models.Model", request: str, catalogue: Catalogue) -> "ModelResponse":
        from pydantic_ai.direct import model_request
        from pydantic_ai.messages import (
            InstructionPart,
            ModelRequest,
            ModelResponse,
            TextPart,
            UserPromptPart,
        )
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.output import OutputObjectDefinition
        from pydantic_ai.settings import ModelSettings
        from pydantic_ai.tools import ToolDefinition

        with_tools, actions = self.settings.calls_tools, self._actions
        told = [InstructionPart(prompt.instructions(actions, catalogue, with_tools=with_tools))]
        turns: list[ModelMessage] = []
        if with_tools:
            offered = [
                ToolDefinition(
                    name=name, description=words, parameters_json_schema=self._fitted(schema), strict=False
                )
                for name, (words, schema) in prompt.tools(actions).items()
            ]
            parameters = ModelRequestParameters(function_tools=offered, instruction_parts=told)
        else:
            shape = OutputObjectDefinition(json_schema=prompt.schema(actions), name="calls", strict=False)
            parameters = ModelRequestParameters(
                output_mode="native" if not self.settings.hosted else "prompted",
                output_object=shape,
                instruction_parts=told,
            )
            for text, answer in prompt.worked(actions):
                turns += [ModelRequest(parts=[UserPromptPart(text)]), ModelResponse(parts=[TextPart(answer)])]
        # Several hosted models refuse a temperature.
        settings = (
            ModelSettings(cache={"messages": False})
            if self.settings.hosted
            else ModelSettings(temperature=0, max_tokens=_MOST_TOKENS)
        )
        # Claude needs a cap, whoever hosts it. Left to itself it gets its largest, and must then be streamed.
        if self.settings.provider == "anthropic" or (
            self.settings.provider == "bedrock" and re.search("anthropic|claude", self.settings.name)
        ):
            settings["max_tokens"] = 4 * _MOST_TOKENS
        turns.append(ModelRequest(parts=[UserPromptPart(request)]))
        return await model_request(model, turns, model_settings=settings, model_request_parameters=parameters)

    def _fitted(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Nova takes only these keys at the top of a schema, and an ARN may hide that a model is Nova."""
        if self.settings.provider != "bedrock":
            return schema
        return {key: schema[key] for key in ("type", "properties", "required") if key in schema}

    def _cost(self, response: "ModelResponse") -> float | None:
        if not self.settings.hosted:
            return None
        try:
            return float(response.cost().total_price)
        except (LookupError, ValueError, AssertionError):
            return None

    def _explained(self, error: Exception) -> tuple[str, str]:
        from pydantic_ai import exceptions as known

        status = getattr(error, "status_code", None)
        code = f" (HTTP {status})" if isinstance(status, int) and status >= 400 else ""
        slow = f"did not answer in {span(self.settings.timeout)}"
        causes: tuple[tuple[object, str, str], ...] = (
            (
                isinstance(error, TimeoutError | known.ModelTimeoutError),
                slow,
                "Raise its `timeout`, or use a faster model.",
            ),
            (isinstance(error, known.ContentFilterError), _DECLINED, "Say it in other words."),
            (
                isinstance(error, known.ModelQuotaExceededError),
                f"has used up its quota{code}",
                "Add credit with the vendor.",
            ),
            (
                isinstance(error, known.ModelContextWindowExceededError),
                f"has too small a context for the tools{code}",
                "Give it 8,192 tokens or more.",
            ),
            (
                status in (401, 403)
                or isinstance(error, known.ModelAuthenticationError)
                or "Credentials" in type(error).__name__,
                "refused or lacks its credentials",
                "Check the key and what it may use.",
            ),
            (status == 404, f"was not found{code}", "Check its `name` and `base_url`."),
            (status == 429, f"is rate limited{code}", "Wait, or raise the quota with the vendor."),
            (code and status < 500, f"rejected the request{code}", "Check its `name`, and `tool_calling`."),  # type: ignore[operator]
            (code, f"failed{code}", "Check the vendor's status."),
            (
                isinstance(error, known.ModelConnectionError | OSError) or "Connect" in type(error).__name__,
                "could not be reached",
                "Check its `base_url` and the network.",
            ),
            (
                isinstance(error, known.UserError | known.ModelRequestRejectedError),
                f"was not asked: its client library refused the request ({type(error).__name__})",
                "Check `tool_calling`, or upgrade Handrail.",
            ),
        )
        unread = _UNREAD, "Check that `base_url` is this provider's API."
        return next(((cause, fix) for fits, cause, fix in causes if fits), unread)


def _proposal(response: "ModelResponse", actions: Actions, with_tools: bool) -> Proposal:
    if response.finish_reason == "content_filter":
        raise NoAnswer(_DECLINED, "Say it in other words.")
    if response.finish_reason == "length":
        raise NoAnswer("ran out of tokens before it had answered", "Use a model that thinks less.")
    try:
        if with_tools and not (response.parts or response.finish_reason):
            raise ValueError("no reply")
        if response.tool_calls or with_tools:
            calls = [_arguments(each.args) | {"action": each.tool_name} for each in response.tool_calls]
        else:  # a server that ignores the schema may wrap the object in prose or a code fence
            reply = _object((response.text or "").rpartition("</think>")[2])
            calls = reply.get("calls", [reply])
        calls = [call for call in calls if call["action"] != NONE]
        strangers = [call for call in calls if call["action"] not in actions and call["action"] != ASK]
    except (ValueError, KeyError, TypeError, TooMuch) as error:
        raise NoAnswer(_UNREAD, "Use a model or server that supports tool calls or JSON schemas.") from error
    if strangers:
        raise NoAnswer("called a tool that does not exist", "Use a stronger model.")
    if len(calls) > MOST_PROPOSED:
        raise NoAnswer(
            f"made {len(calls)} calls at once, and the most is {MOST_PROPOSED}", "Use a stronger model."
        )
    drafts = (
        Draft(
            action=call["action"],
            arguments={k: x for k, x in call.items() if isinstance(x, str | int | float)},
        )
        for call in calls
        if call["action"] != ASK
    )
    asked = next((str(call.get("question") or "") for call in calls if call["action"] == ASK), None)
    return Proposal(drafts=tuple(drafts), question=asked)


def _arguments(given: str | dict[str, Any] | None) -> dict[str, Any]:
    return _object(given or "{}") if isinstance(given, str) else given or {}


def _object(text: str) -> dict[str, Any]:
    check_json(text.encode(errors="replace"))
    found: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return found
