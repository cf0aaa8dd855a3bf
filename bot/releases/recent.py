"""What changed lately in a service, whoever changed it."""

from datetime import datetime, timedelta

from bot.actions.history import entry
from bot.cards.previews import movement
from bot.config.resolved import Service
from bot.domain.quantities import span
from bot.domain.replies import Text, joined, text, when
from bot.releases import changes as recorded
from bot.releases import records
from bot.store import audit
from bot.store.database import Transaction
from bot.store.tables import Operation

LATELY = timedelta(hours=6)
MOST = 6


async def changes(tx: Transaction, service: Service) -> list[tuple[datetime, Text]]:
    """Newest first."""
    since = tx.now - LATELY
    history = await records.history(tx, service)
    found = [(period.began, entry(period, history).happening) for period in history.periods]
    for each in await tx.all(
        Operation, order="-created_at", limit=30, service=service.name, environment=service.environment
    ):
        if each.started_at and each.progress.receipts and not each.plan.traits.in_history:
            found.append(
                (
                    each.started_at,
                    text(f"{each.plan.title}, ", movement(each.plan), ", by ", each.requester.shown),
                )
            )
    for noted in await audit.latest(
        tx, 30, since=since, event="observed", service=service.name, environment=service.environment
    ):
        if noted.details.get("change") in ("scale", "restart"):
            found.append((noted.moment, text(noted.details["summary"], " outside Handrail")))
    config = (each for each in await recorded.of(tx, service) if each.kind in ("config", "secret"))
    found += [(each.at, each.happening) for each in config if not each.operation]
    return sorted(
        (change for change in found if change[0] >= since), key=lambda change: change[0], reverse=True
    )


def told(found: list[tuple[datetime, Text]], most: int = MOST) -> Text:
    rows = [text("• ", when(moment), ": ", what) for moment, what in found[:most]]
    rows += [text(f"And {len(found) - most} earlier.")] if len(found) > most else []
    return joined(rows) or text(f"Nothing in the last {span(LATELY)}.")
