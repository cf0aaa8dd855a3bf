"""An operation's entries in the audit log."""

from backends.contract import Json
from bot.domain.history import describe
from bot.domain.replies import Reply
from bot.store import audit
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.tables import Operation


async def record(tx: Transaction, operation: Operation, event: str, actor: object, detail: Json) -> Entry:
    return await audit.append(
        tx,
        event,
        actor,
        detail | ({"batch": operation.card} if operation.has_company else {}),
        operation=operation.id,
        action=operation.call.action,
        service=operation.service,
        environment=operation.environment,
    )


async def record_shown(tx: Transaction, operation: Operation, shown: Reply) -> None:
    plan = operation.plan
    detail = {
        "title": plan.title,
        "from": plan.prepared.before,
        "to": plan.prepared.after,
        "release": plan.prepared.version.release if plan.prepared.version else None,
        "steps": [step.description for step in plan.prepared.steps],
        "differences": [describe(each) for each in plan.prepared.differences],
        "shown": str(shown.model_copy(update={"parts": [p for p in shown.parts if p.kind != "logs"]})),
    }
    await record(tx, operation, "previewed", operation.requester, detail)
