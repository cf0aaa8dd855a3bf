"""Adds a write to the ledger, under its author and in its change set."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import timedelta

from backends.contract import Address
from bot.domain.calls import Located
from bot.domain.ledger import Life, Write, change_sets
from bot.store import ledger, overrides
from bot.store.database import Transaction
from bot.store.tables import Operation, WriteRow

# One run of a tool writes its objects within moments. A person types kubectl commands only a little slower.
ONE_RUN, ONE_COMMAND, UNNAMED = timedelta(seconds=10), timedelta(seconds=2), timedelta(seconds=1)
RELOADED_WITHIN = timedelta(minutes=2)
LOOK_BACK = 60  # writes, of any service


def write(tx: Transaction, subject: Located, state: str | None, **what: object) -> Write:
    names = {"service": subject.service, "environment": subject.environment}
    return Write.model_validate(
        names | {"at": tx.now, "seen_at": tx.now, "state_before": state or "unknown"} | what
    )


async def add(tx: Transaction, copies: Sequence[Write], operation: Operation | None) -> None:
    """`copies` is one write, as each service that it reaches saw it."""
    change_set = (operation.card if operation else await _change_set(tx, copies)) or secrets.token_hex(8)
    # A reader's restart completes a put-back, whose write may not be on record yet when that is planned.
    if operation and operation.origin == f"{operation.parent}:reread":
        recent = await ledger.of(tx, operation.service, operation.environment, LOOK_BACK)
        change_set = next(
            (each.change_set for each in recent if each.life == "lift" and each.config), change_set
        )
    for copy in copies:
        for each, life in _as_ours(copy, operation) if operation else [(copy, "lasting")]:
            names = each.model_dump(include={"service", "environment", "operation", "at"})
            tx.add(WriteRow(**names, change=each, change_set=change_set, life=life))
        if copy.addresses and not (operation and operation.plan.revert_after):
            await overrides.check_soon(tx, copy)


async def author_of(
    tx: Transaction, subject: Located, address: Address, candidates: Iterable[Operation]
) -> Operation | None:
    """The operation that has sent a write of this field, if the ledger does not have that write yet."""
    senders = [
        each
        for each in candidates
        if address in (*each.plan.addresses, *(lift.address for lift in each.plan.lifts))
    ]
    recent = await ledger.of(tx, subject.service, subject.environment, LOOK_BACK) if senders else []
    recorded = {each.change_set for each in recent if address in each.addresses}
    return next((each for each in senders if each.card not in recorded), None)


def _as_ours(seen: Write, operation: Operation) -> list[tuple[Write, Life]]:
    """A write that lifts an override of one field and gives another a lasting value is recorded as two."""
    plan, lifted = operation.plan, {each.address for each in operation.plan.lifts}
    ours = seen.model_copy(
        update={
            "operation": operation.id,
            "user": operation.requester.user,
            "tool": "Handrail",
            "revert": seen.revert or plan.traits.goes_back or bool(plan.undoes),
            "undoes": plan.undoes,
            "values": _values(seen, operation),
        }
    )
    lasting = [each for each in ours.addresses if each not in lifted and each.kind != "stamp"]
    if plan.revert_after or operation.puts_back or (lifted and not lasting):
        return [(ours, "timed" if plan.revert_after else "lift")]
    if lifted.isdisjoint(ours.addresses):
        return [(ours, "lasting")]

    def part(*, lifts: bool) -> Write:
        return ours.model_copy(
            update={
                "kind": "edit" if lifts and ours.kind == "image" else ours.kind,
                "differences": tuple(each for each in ours.differences if (each.address in lifted) == lifts),
                "config": tuple(each for each in ours.config if (each.address in lifted) == lifts),
            }
        )

    return [(part(lifts=True), "lift"), (part(lifts=False), "lasting")]


def _values(seen: Write, operation: Operation) -> str:
    """Only the service that it was asked for has them, since other readers may have other audiences."""
    prepared = operation.plan.prepared
    own = seen.kind in ("edit", "config") and seen.service == operation.service
    by_revision = prepared.version and prepared.after.startswith(prepared.version.revision)
    return f"{prepared.before} → {prepared.after}" if own and not by_revision else ""


async def _change_set(tx: Transaction, copies: Sequence[Write]) -> str | None:
    """The change set that an outside write belongs to. Where it links several, they become one."""
    new, recent = copies[0], await ledger.latest(tx, LOOK_BACK)
    if new.kind == "restart":
        own = await ledger.of(tx, new.service, new.environment, 1) if new.differences else []
        reloads = own and own[0].kind in ("config", "secret") and tx.now - own[0].at <= RELOADED_WITHIN
        return own[0].change_set if reloads else None
    linked = [each.writes for each in change_sets(recent) if _takes(each.writes, copies)]
    for writes in linked[1:]:
        if not any(_clash(one, other) for one in writes for other in linked[0]):
            await ledger.join(tx, writes, linked[0][0].change_set)
    return linked[0][0].change_set if linked else None


def _takes(writes: Sequence[Write], copies: Sequence[Write]) -> bool:
    new, last = copies[0], writes[0]
    tools = {each.tool for each in (new, *writes) if each.kind != "restart"}
    if (
        len(tools - {None}) > 1
        or last.environment != new.environment
        or any(each.operation for each in writes)
    ):
        return False
    same_tool = new.tool and any(each.tool == new.tool for each in writes)
    window = UNNAMED if not same_tool else ONE_COMMAND if new.tool == "kubectl" else ONE_RUN
    if not (last.seen_at and new.seen_at and new.seen_at - last.seen_at < window):
        return False
    pairs = [(old, copy) for old in writes for copy in copies if old.kind != "restart" or old.differences]
    linked = any(old.service == copy.service or _alike(old, copy) for old, copy in pairs)
    return linked and not any(_clash(old, copy) for old, copy in pairs)


def _alike(earlier: Write, later: Write) -> bool:
    """Whether two services are in one bundle, got one revision, or at once a change of the same fields."""
    if earlier.bundle and earlier.bundle == later.bundle:
        return True
    if "image" in (earlier.kind, later.kind):
        return (earlier.kind, earlier.after) == (later.kind, later.after)
    at_once = earlier.seen_at and later.seen_at and later.seen_at - earlier.seen_at < UNNAMED
    return bool(at_once and earlier.tool == later.tool and set(earlier.addresses) & set(later.addresses))


def _clash(one: Write, other: Write) -> bool:
    """A change set writes each object once."""

    def written(each: Write) -> object:
        return each.service, "template" if each.left else each.after if each.config else each.kind

    return written(one) == written(other)
