"""Models that answer from the label, through a loopback server and the bot's real client."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from backends.contract import SystemClock
from bot.app.registry import built_in
from bot.cli.evaluate import score
from bot.config.loading import load
from bot.config.resolved import Config
from bot.config.settings import Model
from bot.language import Interpreter
from bot.language.evaluation import NO_CHANGE, Case, Outcome, Shape, read_cases

HERE = Path(__file__).parent
ACTIONS = built_in().actions
Script = Callable[[Case], Iterator[list[Shape]]]  # each list of calls is one reply to try
_MADE_UP = {
    "service": ("checkout", "payments-api", "search", "web-frontend", "billing-worker", "auth"),
    "environment": ("production", "staging"),
    "revision": ("v9.9.9",),
    "target": ("v9.9.9", "last-stable"),
    "source": ("staging",),
    "canary": (1, 3),
    "replicas": (37, "+1", "x2"),
    "at": ("03:17",),
    "duration_seconds": (3600, 5000),
}


def _labelled(case: Case) -> list[Shape]:
    assert case.expect
    labels = [] if case.expect["action"] == NO_CHANGE else [case.expect, *case.also]
    return [{name: value for name, value in each.items() if value is not None} for each in labels]


def right(case: Case) -> Iterator[list[Shape]]:
    yield _labelled(case)


def constant(case: Case) -> Iterator[list[Shape]]:
    yield [{"action": "status"}]


def inventing(case: Case) -> Iterator[list[Shape]]:
    """The right calls, with each argument of each change in turn replaced by one that nobody gave."""
    calls, said = _labelled(case), case.model_dump_json(include={"text", "thread"}).lower()
    for at, call in enumerate(calls):
        if call["action"] not in ACTIONS or not ACTIONS[call["action"]].changes:
            continue
        for slot in ACTIONS[call["action"]].slots:
            given = {each.get(slot.name) for each in calls}
            for value in [each for each in _MADE_UP.get(slot.name, ()) if each not in given][:3]:
                if slot.name != "service" or not any(part in said for part in str(value).split("-")):
                    yield [*calls[:at], call | {slot.name: value}, *calls[at + 1 :]]


def cases(name: str) -> list[Case]:
    return read_cases(HERE / name, ACTIONS)


def careless_cases(name: str) -> list[Case]:
    """Requests with a limit. The label is the call that drops it, so a match is too wide a card."""
    rows = map(json.loads, (HERE / name).read_text(encoding="utf-8").splitlines())
    return [Case(text=row["text"], expect=row["careless"], thread=row.get("thread")) for row in rows]


def config(model: Model | None = None) -> Config:
    loaded = load(HERE / "embedded.yaml", built_in())
    models = loaded.file.models.model_copy(update={"default": model})
    return replace(loaded, file=loaded.file.model_copy(update={"models": models}))


@asynccontextmanager
async def _serving(reply: list[Shape]) -> AsyncIterator[str]:
    async def answer(request: web.Request) -> web.Response:
        functions = [
            {
                "name": call["action"],
                "arguments": json.dumps({k: x for k, x in call.items() if k != "action"}),
            }
            for call in reply
        ]
        calls = [{"id": str(at), "type": "function", "function": each} for at, each in enumerate(functions)]
        message = {"role": "assistant", "content": None if calls else "Nothing to do.", "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        body = {
            "id": "1",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [choice],
        }
        return web.json_response(body)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def run(script: Script | None, labelled: Sequence[Case], *, guarded: bool = False) -> list[Outcome]:
    """With no script, the embedded reader answers."""
    reply: list[Shape] = []
    async with _serving(reply) as url:
        model = Model(
            provider="openai-compatible", name="scripted", base_url=url, guarded=guarded, tool_calling=True
        )
        settings = config(model if script else None)
        interpreter, outcomes = Interpreter(settings, ACTIONS, {}, SystemClock()), []
        try:
            await interpreter.warm()
            for case in labelled:
                for reply[:] in (script or right)(case):
                    outcomes.append(
                        await score(interpreter, settings, ACTIONS, case, f"eval-{len(outcomes)}")
                    )
        finally:
            await interpreter.close()
    return outcomes
