"""Stores an alert group, and decides whether it gets a thread or a line in a storm's digest."""

import asyncio
from datetime import timedelta

from backends.redaction import with_variables
from bot.alerts import episodes, webhook
from bot.config.settings import AlertsIn
from bot.domain.alerts import Alerts
from bot.releases.config_changes import known_values
from bot.runtime import Runtime
from bot.store import audit
from bot.store.database import Transaction
from bot.store.tables import AlertGroup

LIMIT_BYTES = 5_000_000
THREADS_BEFORE_A_STORM = 4
STORM_WINDOW = timedelta(minutes=1)
LONGEST_STORM = timedelta(minutes=30)  # then the digest has scrolled away, and a new one starts
DIGEST_DELAY = timedelta(seconds=2)
MOST_OF_A_KEY = 100  # The latest firings of one key are searched, from however many senders.
MOST_AUDITED = 50  # services of one group


class Intake:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turn = asyncio.Semaphore(1)  # a storm queues here, not in front of cards at the database

    async def take(self, body: bytes, settings: AlertsIn) -> None:
        store, fleet = self._runtime.store, self._runtime.fleet
        async with self._turn:
            hook = await asyncio.to_thread(webhook.parse, body)
            known = [
                pair
                for service in webhook.named(hook, fleet, settings)
                for pair in await known_values(self._runtime, service)
            ]
            key, group = await asyncio.to_thread(
                lambda: webhook.read(hook, fleet, settings, with_variables(store.redact, known))
            )
            async with store.write() as tx:
                await _keep(tx, key, group)


async def _keep(tx: Transaction, key: str, group: Alerts) -> None:
    group = group.model_copy(update={"heard_at": tx.now})
    rows = await tx.all(AlertGroup, order="-id", limit=MOST_OF_A_KEY, key=key)
    same = [each for each in rows if episodes.continues(each.group, group)]
    exact = [each for each in same if episodes.shares_an_alert(each.group, group)]
    row = next((each for each in exact or same if not each.resolved_at), None)
    goes_on = any(not each.resolved_at for each in same)
    if (
        not row and same and (goes_on or not group.firing)
    ):  # A peer or a retry tells of a firing that is over.
        return
    if not row:
        for old in rows:
            if not old.resolved_at and episodes.replaces(old.group, group):
                old.group, old.resolved_at = old.group.model_copy(update={"replaced": True}), tx.now
                old.revision += 1
                await _announce(tx, old)
        row = AlertGroup(key=key, group=group, created_at=tx.now)
        recent = await tx.all(AlertGroup, order="-id", limit=THREADS_BEFORE_A_STORM)
        await tx.insert(row)
        if len(recent) == THREADS_BEFORE_A_STORM and tx.now - recent[-1].created_at < STORM_WINDOW:
            leader = await tx.get(AlertGroup, recent[0].storm) if recent[0].storm else None
            row.storm = leader.id if leader and tx.now - leader.created_at < LONGEST_STORM else row.id
        if not group.over:
            await _audit(tx, group)
    else:
        # A resolved group's alerts may be fewer than those that fired.
        services = tuple(dict.fromkeys((*row.group.services, *group.services)))
        row.group, row.revision = group.model_copy(update={"services": services}), row.revision + 1
    if group.over:
        row.resolved_at = tx.now
        await _audit(tx, row.group)
    await _announce(tx, row)


async def _announce(tx: Transaction, row: AlertGroup) -> None:
    if row.storm and row.storm != row.id:
        row = await tx.one(AlertGroup, row.storm)
        row.revision += 1
    tx.schedule(row, row.due_at or tx.now + (DIGEST_DELAY if row.storm else timedelta()))


async def _audit(tx: Transaction, group: Alerts) -> None:
    began = min(group.since, tx.now).isoformat() if group.firing and group.since else None
    detail = {"name": group.name, "status": "resolved" if group.over else "firing", "began": began}
    detail["summary"] = group.summaries[0] if group.firing and group.summaries else None
    for service, environment in group.services[:MOST_AUDITED] or [(None, None)]:
        await audit.append(tx, "alert", "alerts", detail, service=service, environment=environment)
