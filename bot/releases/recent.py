"""What changed lately in a service, whoever changed it."""

from datetime import timedelta

from bot.config.resolved import Service
from bot.domain.ledger import ChangeSet, change_sets
from bot.domain.quantities import span
from bot.domain.replies import Text, joined, text, when
from bot.store import ledger
from bot.store.database import Transaction

LATELY = timedelta(hours=6)
MOST = 6


async def changes(tx: Transaction, service: Service) -> list[ChangeSet]:
    """Newest first."""
    writes = await ledger.of(tx, service.name, service.environment)
    return change_sets(each for each in writes if each.at >= tx.now - LATELY)


def told(found: list[ChangeSet], most: int = MOST) -> Text:
    rows = [text("• ", when(each.lead.at), ": ", each.happening) for each in found[:most]]
    rows += [text(f"And {len(found) - most} earlier.")] if len(found) > most else []
    return joined(rows) or text(f"Nothing in the last {span(LATELY)}.")
