"""`handrail demo`: the bot, the sandbox and a simulated platform, on the morning of a bad release."""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import httpx

from backends.contract import Json
from backends.demo import Behaviour, DemoPlatform
from bot.app import log_format
from bot.app.assembly import Handrail
from bot.app.credentials import Secrets
from bot.app.registry import built_in
from bot.cli import serving
from bot.config.loading import parse
from bot.sandbox import Sandbox

CONFIG = """
listen: 127.0.0.1:0
slack: {audit_channel: C0AUDIT000}
backends:
  simulation: {kind: demo}
alerts: {channel: C0OPS00000}
environments:
  production:
    aliases: [prod]
    default: true
    approvers: [S0ENGINEER]
    self_approval: [rollback, restart, resize, scale-up]
    break_glass: [U0CAROL000]
  staging:
    approvers: [S0ENGINEER]
    self_approval: true
defaults:
  channel: C0AUDIT000
  replicas: {min: 1, max: 40}
  verify: {hold: 4s, timeout: 1m, stable_after: 1m, error_rate: {max: 2%}}
services:
  checkout:
  payments-api: {aliases: [payments]}
  search: {settings: {PAGE_SIZE: {min: 10, max: 100}}}
  thumbnails: {resources: {memory: {min: 128Mi, max: 2Gi}}}
  orders-worker:
  orders-web:
  invoices:
groups:
  orders: {services: [orders-worker, orders-web, invoices]}
pipelines:
  everywhere: {waves: [[staging], [production]]}
"""
REVISIONS = {
    "v1.4.0": Behaviour(),
    "v1.4.1": Behaviour(),
    "v1.4.2": Behaviour(error_rate=0.18),
    "v1.4.3": Behaviour(fault="crash"),
    "v1.4.4": Behaviour(),
    "thumbnails:v1.4.1": Behaviour(fault="oom", after=2 * 86400 - 540),  # its uploads have grown
}
SUGGESTIONS = (
    "@Handrail checkout is throwing 500s, roll it back",
    "@Handrail incident start checkout 500s at payment",
    "@Handrail what's wrong?",
    "@Handrail what changed?",
    "@Handrail roll back orders",
    "@Handrail deploy search v1.4.4 to staging then production",
    "@Handrail deploy checkout v1.4.3 to staging",
    "@Handrail incident end",
    "@Handrail help",
)
ALERTS = {
    "checkout": ("HighErrorRate", "More than 2% of checkout's requests are failing."),
    "thumbnails": ("OutOfMemory", "The pods of thumbnails are being OOM-killed."),
}
BANNER = "Demo: the platform and its alerts are simulated. Nothing here touches a real system."


async def run(environ: Mapping[str, str], port: int, browser: bool) -> None:
    stop = serving.stop_signal()
    log_format.configure(Secrets(), environ, "warning")
    async with demo(environ, port) as slack:
        await serving.announce("The demo, with a simulated platform,", slack.url, browser)
        await stop.wait()


@asynccontextmanager
async def demo(environ: Mapping[str, str], port: int = 0) -> AsyncIterator[Sandbox]:
    platform, token = DemoPlatform(startup=2), secrets.token_hex()
    platform.revisions = dict(REVISIONS)
    now, registry = platform.clock.now(), built_in().with_backends(demo=platform.kind)
    slack = Sandbox(port=port, banner=BANNER, suggestions=SUGGESTIONS, shortcuts=serving.SHORTCUTS)
    with tempfile.TemporaryDirectory(prefix="handrail-demo-") as folder:
        config = parse(CONFIG, registry, folder=Path(folder))
        for service, environment in config.services:
            platform.seed(service, environment, revision="v1.4.1", since=now - timedelta(days=2))
        platform.seed("thumbnails", "staging", revision="v1.4.4", since=now - timedelta(days=1))
        for environment in config.file.environments:
            platform.schedule("invoices", environment)
            platform.add_config("search", environment=environment, name="search", values={"PAGE_SIZE": "20"})
        async with slack:
            own = {name: value for name, value in environ.items() if name == "HANDRAIL_MODEL_DIR"}
            own |= slack.environment | {"HANDRAIL_ALERTS_TOKEN": token}
            async with Handrail(config, registry, own, show_progress=True, drain_seconds=1) as bot:
                await _the_morning_so_far(platform, bot, now)
                await slack.connected()
                alerting = asyncio.create_task(
                    _alertmanager(platform, bot, token, now - timedelta(minutes=9))
                )
                try:
                    with suppress(TimeoutError):  # on a slow machine the alert arrives after the page opens
                        await slack.wait_for("HighErrorRate is firing")
                    yield slack
                finally:
                    alerting.cancel()
                    await asyncio.gather(alerting, return_exceptions=True)


async def _the_morning_so_far(platform: DemoPlatform, bot: Handrail, now: datetime) -> None:
    async def noticed(name: str) -> None:
        await bot.tracker.catch_up(bot.runtime.config.services[name, "production"])

    orders = [(name, "v1.4.4", 50) for name in bot.runtime.config.file.groups["orders"].services]
    for name, revision, minutes in (*orders, ("checkout", "v1.4.2", 12)):
        await noticed(name)
        platform.deploy(name, revision=revision, tool="GitHub Actions", at=now - timedelta(minutes=minutes))
        await noticed(name)
    await noticed("search")
    platform.edit_config("search", values={"PAGE_SIZE": "50"})
    await noticed("search")


async def _alertmanager(platform: DemoPlatform, bot: Handrail, token: str, since: datetime) -> None:
    """Plays two alert rules, through the bot's real webhook."""
    metrics, began = bot.runtime.fleet.bindings["checkout", "production"].metrics, dict[str, datetime]()
    assert metrics
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
        while True:
            traffic, pods = (
                await metrics.traffic(None, timedelta(seconds=6)),
                platform.observe("thumbnails").instances,
            )
            holds = {
                "thumbnails": any(pod.trouble for pod in pods)
                or ("thumbnails" in began and not all(pod.ready for pod in pods)),
                "checkout": bool(traffic and traffic.rate > 0.02),
            }
            for service, firing in holds.items():
                if firing != (service in began):
                    start = began.setdefault(service, since) if firing else began.pop(service)
                    await client.post(f"{bot.url}/alerts", json=_webhook(service, firing, start))
            since = platform.clock.now()
            await asyncio.sleep(1)


def _webhook(service: str, firing: bool, since: datetime) -> Json:
    name, summary = ALERTS[service]
    alert = {
        "labels": {
            "alertname": name,
            "service": service,
            "environment": "production",
            "severity": "critical",
        },
        "annotations": {"summary": summary},
        "startsAt": since.isoformat(),
    }
    return {"status": "firing" if firing else "resolved", "groupKey": service, "alerts": [alert]}
