"""500 and 5,000 services: the start, reloads of one changed service, and memory."""

import asyncio
import time
from statistics import median

from benchmarks.speed.load import acks_until
from benchmarks.speed.rig import SIMULATED, Row, ms, running
from tests.lab.cluster import eventually

RELOADS = 20


def _settings(count, edits=0):
    """Each service has an alias, a workload and bounds of its own. Each edit changes one service."""
    services = {
        f"service-{n}": {
            "aliases": [f"edited-{n}" if n < edits else f"s{n}"],
            "workload": f"deployment/{'moved' if n < edits else 'app'}-{n}",
            "replicas": {"min": 1, "max": 10 + n % 20 + (n < edits)},
        }
        for n in range(count)
    }
    production = SIMULATED["environments"]["production"]
    return SIMULATED | {"environments": {"production": production}, "services": services}


async def _at_rest(bot):
    spent = -1
    while bot.cpu_seconds - spent > 0.05:
        spent = bot.cpu_seconds
        await asyncio.sleep(1)


def _reloads(bot):
    return sum("config was reloaded" in each.text for each in bot.slack.messages("#audit"))


async def _measure(count):
    async with running(_settings(count)) as bot:
        await _at_rest(bot)
        await bot.stop()
        await bot.start()
        await _at_rest(bot)
        assert f"{count} healthy" in (await bot.ask("status"))[0].text
        start, sizes, cpu, waits, acks = bot.cpu_seconds, [bot.megabytes], [], [], []
        for edit in range(1, RELOADS + 1):
            await asyncio.to_thread(bot.configure, _settings(count, edit))
            written, before = time.monotonic(), bot.cpu_seconds
            reloaded = asyncio.create_task(eventually(lambda edit=edit: _reloads(bot) == edit, every=0.05))
            if edit % 2:  # half of them are for the acks, whose own work would count as the reload's
                acks += await acks_until(bot.slack, "help", 20, lambda _, task=reloaded: task.done())
            await reloaded
            waits.append(time.monotonic() - written)
            await _at_rest(bot)
            cpu += [] if edit % 2 else [bot.cpu_seconds - before]
            await bot.ask(f"status edited-{edit - 1}", "is healthy")
            sizes.append(bot.megabytes)
    return {"start": start, "cpu": median(cpu), "wait": median(waits), "ack": max(acks), "sizes": sizes}


async def run():
    few, many = await _measure(500), await _measure(5000)
    sizes = many["sizes"]
    yield Row(
        "Reloading one changed service of 5,000",
        "under 1 s, with acks unharmed",
        f"{many['cpu']:.2f} s of CPU, the slowest ack {ms(many['ack'])}; "
        f"in force {many['wait']:.1f} s after the write",
        many["cpu"] < 1 and many["ack"] < 0.5,
    )
    yield Row(
        f"Memory at 5,000 services, after {RELOADS} reloads",
        "300 MB, flat",
        f"{sizes[-1]:.0f} MB; {sizes[0]:.0f} MB at the start, {sizes[RELOADS // 2]:.0f} MB halfway",
        sizes[-1] <= 300 and sizes[-1] - sizes[RELOADS // 2] < 5,
    )
    growth = {
        "start": many["start"] / few["start"],
        "reload": many["cpu"] / few["cpu"],
        "memory": sizes[-1] / few["sizes"][-1],
    }
    yield Row(
        "5,000 services against 500",
        "at most 10×",
        ", ".join(f"{name} {times:.1f}×" for name, times in growth.items())
        + f"; a start takes {many['start']:.1f} s of CPU",
        max(growth.values()) <= 10,
    )
