"""Answers a name that the config lacks, and a platform has, with the lines to add."""

import asyncio
import json
import re
from contextlib import suppress

from backends.contract import BackendError, Finder, Json
from bot.config.resolved import Service
from bot.domain.people import Actor
from bot.domain.replies import Part, Refusal, block, code, line
from bot.operations.reads import Reads
from bot.runtime import Runtime

PATIENCE = 2.0  # seconds; the answer does well enough without this
MOST_SHOWN = 5


async def lines_to_add(runtime: Runtime, reads: Reads, word: str, actor: Actor) -> tuple[Part, ...]:
    """Only what runs beside a service that `actor` may see, or anywhere for someone who may see them all."""
    config, name = runtime.config, word.casefold()
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        return ()
    places: dict[str, Json] = {}
    with suppress(BackendError, Refusal, TimeoutError):
        async with asyncio.timeout(PATIENCE):
            visible = await reads.readable(actor, config.services.values())
            for label, backend in runtime.fleet.backends.items():
                every = [each for each in config.services.values() if each.backend == label]
                if not isinstance(backend, Finder) or not (own := [s for s in visible if s.backend == label]):
                    continue
                for keys in await backend.find(name, [each.target for each in every]):
                    beside = [each for each in own if _namespace(runtime, each) == keys.get("namespace")]
                    if beside or len(own) == len(every):
                        default = config.catalogue.default_environment
                        place = min(beside or own, key=lambda each: each.environment != default).environment
                        if beside or place not in places:
                            places[place] = ({"backend": label} if len(config.backends) > 1 else {}) | keys
    if not places:
        return ()
    shown = dict(list(places.items())[:MOST_SHOWN])
    lines = [f"  {_scalar(name)}:", f"    only_in: [{', '.join(map(_scalar, shown))}]", "    environments:"]
    for place, keys in shown.items():
        lines.append(
            f"      {_scalar(place)}: {{{', '.join(f'{k}: {_scalar(v)}' for k, v in keys.items())}}}"
        )
    return (
        line(
            code(name), " is in the cluster, but not in my config. Add this under ", code("services"),
            ", or run ", code("handrail init --add"), ":",
        ),
        block("\n".join(lines)),
    )  # fmt: skip


def _namespace(runtime: Runtime, service: Service) -> str | None:
    return runtime.fleet.binding(service).labels.get("namespace")


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[a-zA-Z][\w./-]*", text) and text.lower() != "null" else json.dumps(text)
