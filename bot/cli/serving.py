"""`handrail serve` and `handrail sandbox`: a bot that runs until it is told to stop."""

import asyncio
import faulthandler
import gc
import logging
import os
import re
import signal
import sys
import webbrowser
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from bot.app import log_format, reloading
from bot.app.assembly import CannotStart, Handrail
from bot.app.credentials import Secrets, database_url
from bot.app.registry import Registry
from bot.config.placeholder import PLACEHOLDER, has_placeholder
from bot.config.resolved import Config, Service
from bot.config.settings import Address
from bot.domain.people import SYSTEM
from bot.store import audit

if TYPE_CHECKING:
    from bot.sandbox import Workspace

log = logging.getLogger(__name__)
LONGEST_DRAIN = 25  # seconds, inside the 30 that Kubernetes allows by default
SHORTCUTS = {"add_to_timeline": "Add to timeline"}


def stop_signal() -> asyncio.Event:
    stop, loop, asked = asyncio.Event(), asyncio.get_running_loop(), list[int]()

    def handle(number: int, _: object) -> None:
        if not asked:
            # Needs neither the loop nor the GIL, and leaves in the log where the process hung.
            faulthandler.dump_traceback_later(LONGEST_DRAIN, file=sys.__stderr__ or 2, exit=True)
            loop.call_soon_threadsafe(stop.set)
        asked.append(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


async def serve(config: Config, registry: Registry, path: Path, environ: Mapping[str, str]) -> None:
    stop, secrets = stop_signal(), Secrets()
    log_format.configure(secrets, environ)
    bot = Handrail(
        listening(config, environ), registry, environ, secrets=secrets, show_progress=sys.stderr.isatty()
    )
    reloader = reloading.Reloader(bot, path, registry, config)
    async with bot:
        bot.every(reloading.EVERY, reloader.look)
        _keep_acks_quick()
        log.info("Listening on %s", bot.url)
        if has_placeholder(config):
            log.warning("The approver %s is a placeholder for nobody. Replace it in %s.", PLACEHOLDER, path)
        del config  # so that a reload can free it
        await stop.wait()
        log.info("Draining")


async def sandbox(
    config: Config, registry: Registry, path: Path, environ: Mapping[str, str], port: int, browser: bool
) -> None:
    from bot.sandbox import Sandbox

    if not database_url(config, environ).startswith("sqlite"):
        raise CannotStart(
            "The sandbox would take the real bot's work and messages from that database. "
            "Give it its own: HANDRAIL_DATABASE_URL=sqlite:///sandbox.db handrail sandbox"
        )
    stop, secrets = stop_signal(), Secrets()
    log_format.configure(secrets, environ, "warning")
    first = _likeliest(config)
    where = "" if first.environment == config.catalogue.default_environment else f" in {first.environment}"
    workspace = _workspace(config)
    slack = Sandbox(
        workspace,
        port=port,
        private=True,
        command=config.file.slack.command,
        banner="The chat is a sandbox, but the platform is real: what you approve here happens.",
        suggestions=[
            "@Handrail status",
            *(f"@Handrail {action} {first.name}{where}" for action in ("history", "rollback")),
            "@Handrail help",
        ],
        shortcuts=SHORTCUTS,
    )

    def admit(changed: Config) -> None:
        named = _workspace(changed)
        workspace.people.update(named.people)
        workspace.groups.update(named.groups)
        workspace.channels.update(named.channels)

    # Something else often has port 8080 on a laptop, and the chat does not need it.
    anywhere = {} if "listen" in config.file.model_fields_set else {"HANDRAIL_LISTEN": "127.0.0.1:0"}
    async with slack:
        bot = Handrail(
            listening(config, {**anywhere, **environ}),
            registry,
            against(slack.environment, environ),
            secrets=secrets,
            show_progress=True,
        )
        reloader = reloading.Reloader(bot, path, registry, config, admit)
        async with bot:
            async with bot.runtime.store.write() as tx:
                summary = "The people in the entries that follow are the sandbox's"
                await audit.append(tx, "sandbox", SYSTEM, {"summary": summary})
            bot.every(reloading.EVERY, reloader.look)
            await slack.connected()
            await announce("The sandbox", slack.url, browser)
            await stop.wait()


def listening(config: Config, environ: Mapping[str, str]) -> Config:
    """HANDRAIL_LISTEN overrides `listen`, so that one config serves on a laptop and in a pod."""
    if not (address := environ.get("HANDRAIL_LISTEN", "").strip()):
        return config
    try:
        TypeAdapter(Address).validate_python(address)
    except ValidationError:
        raise CannotStart("HANDRAIL_LISTEN is not an address. Write it like 0.0.0.0:8080.") from None
    return replace(config, file=config.file.model_copy(update={"listen": address}))


def _likeliest(config: Config) -> Service:
    default = config.catalogue.default_environment
    return min(config.services.values(), key=lambda service: service.environment != default)


def _workspace(config: Config) -> "Workspace":
    """Everyone and everywhere that the config names. The page opens as the first person, so an approver."""
    from bot.sandbox import Workspace

    workspace = Workspace.including(re.findall(r'"([^"\\]+)"', config.file.model_dump_json()))
    approvers = [workspace.people[name] for name in _likeliest(config).rules.approvers if name[0] != "S"]
    workspace.people = {person.id: person for person in approvers[:1]} | workspace.people
    return workspace


def _keep_acks_quick() -> None:
    # A full collection would walk every imported module, and stall the loop for 100 ms.
    gc.freeze()
    # A large config is many objects and no cycles. By default, reading it sets off full collections.
    gc.set_threshold(20_000, 50)
    # An ack takes the GIL dozens of times, and each would wait 5 ms while a thread redacts logs.
    sys.setswitchinterval(0.0005)


def against(stand_in: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """Real Slack settings in the environment must not reach a bot that talks to the sandbox."""
    return {name: value for name, value in environ.items() if not name.startswith("SLACK_")} | dict(stand_in)


async def announce(what: str, url: str, browser: bool) -> None:
    print(f"{what} is at {url}\nPress Ctrl-C to stop it.", flush=True)
    if browser:
        # A text-mode browser would take over the terminal and never return.
        await asyncio.to_thread(lambda: _has_a_screen() and webbrowser.open(url))


def _has_a_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
