"""The health of many services at once, read the way that `status` reads one."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from backends.contract import BackendError, Observation
from bot.config.resolved import Service
from bot.domain.summaries import ServiceSummary
from bot.releases.tracker import Tracker
from bot.runtime import Runtime

FEW = 25  # up to this many are read afresh. More have their pods from the watch.
AT_ONCE = 8
PATIENCE = 3.0
ERRORS_LAST = timedelta(seconds=15)


async def summaries(runtime: Runtime, tracker: Tracker, services: Sequence[Service]) -> list[ServiceSummary]:
    latest, few = tracker.latest, len(services) <= FEW
    due = [
        each
        for each in services
        if few or (each.rules.verify.error_rate and latest.errors_age(each) > ERRORS_LAST)
    ]
    waiting = iter(sorted(due, key=latest.errors_age, reverse=True))

    async def refresh() -> None:
        for service in waiting:
            with suppress(BackendError):
                if isinstance(
                    seen := await latest.read(service) if few else latest.seen(service), Observation
                ):
                    await latest.read_errors(service, seen)
                    if few:
                        await tracker.history(service, seen, measure=False)

    tasks = [asyncio.create_task(refresh()) for _ in range(AT_ONCE)]
    try:
        await asyncio.wait(tasks, timeout=PATIENCE)
    finally:
        await runtime.store.interrupts.stop(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()
    return [latest.summary(service) for service in services]
