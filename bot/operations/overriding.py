"""How operations lay overrides on fields, and end them.

Overrides stack on a field's lasting value. When one ends, the field gets the newest that is left, or that
value. A lasting write ends them all at once.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from backends.contract import Address, Json
from bot.cards.previews import movement
from bot.cards.verdicts import receipt
from bot.domain.calls import Located
from bot.domain.meanings import Extend
from bot.domain.people import SYSTEM, Actor
from bot.domain.plans import Lift
from bot.domain.quantities import span
from bot.domain.replies import Button, Piece, code, flat, say, text
from bot.operations.trail import record
from bot.store import ledger, outbox, overrides, queues
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.tables import FollowUp, Operation, Override


def extend_button(timed: Operation, ends: datetime) -> Button:
    label = f"Extend by {span(timed.plan.revert_after or timedelta())}"
    return Button(action="extend", label=label, meaning=Extend(operation=timed.id, ends=ends))


def keep_button(timed: Operation) -> Button:
    return Button(action="keep", label="Keep it as it is", value=timed.id)


def timer_buttons(timed: Operation) -> list[Button]:
    """For a put-back that is still owed."""
    confirm = Button(action="confirm", label="Confirm the put-back", value=timed.id)
    return [*([confirm] if timed.progress.unconfirmed else []), keep_button(timed)]


def begin(tx: Transaction, operation: Operation) -> None:
    """Before the write, so that no timer beneath it fires in between."""
    names: Json = {
        "operation": operation.id,
        "service": operation.service,
        "environment": operation.environment,
    }
    for address in operation.plan.addresses if operation.plan.revert_after else ():
        tx.add(Override(**names, address=address))


async def after_write(tx: Transaction, operation: Operation) -> None:
    """All its steps have landed, or it has ended while its write was on the way."""
    plan, ending = operation.plan, list[Override]()
    if plan.revert_after:
        return
    lifts = {each.address: each for each in plan.lifts}
    for address in dict.fromkeys((*plan.addresses, *lifts)):
        rows = await overrides.stack(tx, operation, address)
        names = [each.operation for each in rows]
        if not ((lift := lifts.get(address)) or operation.puts_back):
            ending += rows
        elif lift and lift.operation in names:
            ending += (lifted := await overrides.above(tx, rows, lift.onto))
            await _uncover(tx, rows[: len(rows) - len(lifted)])
        elif not lift and operation.parent in names:  # a put-back that was planned before schema 0006
            ending += rows[names.index(operation.parent) :]
    shared = [each for each in ending if operation.puts_back and each.address.source]
    rereads = tuple(each.operation for each in shared if each.service != operation.service)
    if operation.waiting_step:  # A restart now would only read the timed value again.
        operation.progress = operation.progress.model_copy(update={"rereads": rereads})
    else:
        for name in rereads:
            await queues.follow_up(tx, name, "reread", tx.now)
    cause = text(operation.requester.shown, f" made a later change ({plan.title}, ", movement(plan), ")")
    await end(tx, ending, cause, unsaid=operation.parent if operation.puts_back else None)
    if (
        operation.parent
        and operation.puts_back
        and await tx.count(Override, operation=operation.parent, lapsed=False)
    ):
        await queues.follow_up(tx, operation.parent, "revert", tx.now)  # its other fields go back elsewhere


async def after_end(tx: Transaction, operation: Operation) -> None:
    """A timed operation that wrote nothing overrides nothing. One that was superseded may not either."""
    if operation.plan.lifts and operation.is_on_its_way:  # Git's value counts, and that is no longer timed.
        await after_write(tx, operation)
    if not operation.plan.revert_after:
        return
    if operation.outcome and (operation.outcome.written or operation.outcome.may_arrive):
        if operation.state == "superseded":
            await overrides.check_soon(tx, operation)
        return
    await overrides.remove(tx, own := await tx.all(Override, operation=operation.id))
    for row in own:
        await _uncover(tx, await overrides.stack(tx, operation, row.address))


async def _uncover(tx: Transaction, rows: Sequence[Override]) -> None:
    """If the top one's time ran out while it was left to a later one, its own put-back is due again."""
    if rows and rows[-1].lapsed:
        rows[-1].lapsed = False
        await queues.follow_up(tx, rows[-1].operation, "revert", tx.now)


async def end(
    tx: Transaction, rows: Sequence[Override], *cause: Piece, unsaid: str | None = None, stays: str = ""
) -> None:
    """End these overrides with no put-back, and tell the threads of those in force."""
    told = dict.fromkeys(each.operation for each in rows if not each.lapsed and each.operation != unsaid)
    await overrides.remove(tx, rows)
    for name in told:
        timed = await tx.one(Operation, name)
        rest = await tx.count(Override, operation=name, lapsed=False)
        fields = ", ".join(each.address.path for each in rows if each.operation == name)
        words = text(
            f"The timed change of {timed.service} in {timed.environment} to ",
            code(timed.plan.prepared.after),
            f" has ended for {fields}: " if rest else " has ended early: ", *cause,
            ". The rest is still put back on time." if rest else ". Nothing will be put back.",
            f" {stays}" if stays else "",
        )  # fmt: skip
        if not rest and (timer := await tx.get(FollowUp, f"{name}:revert")):
            timer.waiting = words
        noted = await record(tx, timed, "overtaken", SYSTEM, {"summary": flat(words)})
        reply = say(timed.requester.shown, ": ", words, tone="ended").plus(receipt(timed, noted))
        await outbox.post(
            tx, f"{timed.key}:overtaken:{noted.seq}", timed.thread, reply, outbox.Priority.URGENT
        )


async def keep(tx: Transaction, timed: Operation, addresses: Sequence[Address], by: Actor) -> Entry:
    """Make its value the lasting one. That ends the overrides beneath it, and none that came later."""
    for address in addresses:
        rows = await overrides.stack(tx, timed, address)
        same = [each for each in rows if (await tx.one(Operation, each.operation)).card == timed.card]
        if same:
            await end(tx, rows[: rows.index(same[0])], by.shown, " made a later timed change last")
            await overrides.remove(tx, same)
        for each in same:
            if not await tx.count(Override, operation=each.operation):
                await ledger.make_lasting(tx, each.operation, by.user)
    return await record(tx, timed, "kept", by, {"summary": "It will not be put back."})


async def due(tx: Transaction, timed: Operation) -> tuple[list[Lift], Operation | None]:
    """What its put-back must lift now, and the operation whose old values those fields get.

    A field that another override holds is left to that one. If all are, it gives no lifts and that holder.
    """
    lifts: dict[str, list[Lift]] = {}
    holder = None
    for own in await tx.all(Override, order="id", operation=timed.id, lapsed=False):
        rows = await overrides.stack(tx, timed, own.address)
        others = [
            (each, await tx.one(Operation, each.operation))
            for each in rows
            if not each.lapsed and each is not own
        ]
        holders = [
            other for row, other in others if rows.index(row) > rows.index(own) or other.card == timed.card
        ]
        if holders:
            own.lapsed, holder = True, holders[-1]
        else:
            at = await overrides.going_back_to(tx, rows, own, tx.now)
            for overdue in rows[at : rows.index(own)]:
                overdue.lapsed = True
            lift = Lift(address=own.address, operation=timed.id, onto=rows[at - 1].operation if at else None)
            lifts.setdefault(rows[at].operation, []).append(lift)
    if not lifts:
        return [], holder
    name, some = next(iter(lifts.items()))
    return some, await tx.one(Operation, name)


async def on_top(tx: Transaction, subject: Located, address: Address) -> Operation | None:
    """The timed operation whose value the field has."""
    rows = [each for each in await overrides.stack(tx, subject, address) if not each.lapsed]
    return await tx.one(Operation, rows[-1].operation) if rows else None


async def showing(tx: Transaction, timed: Operation) -> list[Address]:
    """The fields that have its value, since no later override lies on top."""
    tops = {each: await on_top(tx, timed, each) for each in timed.plan.addresses}
    return [address for address, each in tops.items() if each and each.id == timed.id]


async def goes_back_to(tx: Transaction, timed: Operation, *, at_last: bool = False) -> str:
    """The value that it leaves behind at its end, or when all on its field have ended, in a card's words."""
    for own in await tx.all(Override, order="id", limit=1, operation=timed.id):
        rows, ends = await overrides.stack(tx, timed, own.address), await overrides.ends(tx, own)
        at = 0 if at_last else await overrides.going_back_to(tx, rows, own, max(ends or tx.now, tx.now))
        timed = await tx.one(Operation, rows[at].operation)
    return timed.plan.prepared.undone or timed.plan.prepared.before


async def ends_unseen(tx: Transaction, timed: Operation) -> bool:
    """Whether later overrides outlast it on all its fields, so that its end writes nothing."""
    for own in await tx.all(Override, operation=timed.id, lapsed=False):
        rows, ends = await overrides.stack(tx, timed, own.address), await overrides.ends(tx, own)
        above = [each for each in rows[rows.index(own) + 1 :] if not each.lapsed]
        others = [each for each in above if (await tx.one(Operation, each.operation)).card != timed.card]
        if not (ends and any([(await overrides.ends(tx, each) or ends) > ends for each in others])):
            return False
    return True


async def still_there(tx: Transaction, operation: Operation) -> bool:
    """Whether the overrides that a plan lifts or keeps have not been ended by a later decision."""
    plan = operation.plan
    if not (plan.lifts or plan.keeps):
        return True
    gone = {each.address for each in plan.lifts if not await tx.count(Override, operation=each.operation)}
    tops = {each: await on_top(tx, operation, each) for each in plan.keeps}
    gone |= {address for address, top in tops.items() if not (top and top.id in plan.kept_from)}
    # An earlier operation of its own card may have ended one on a key that the two share.
    earlier = [each.plan for each in await tx.all(Operation, card=operation.card) if each.outcome]
    return gone <= {
        address for each in earlier for address in (*each.addresses, *each.keeps) if address.source
    }


async def effects(tx: Transaction, operation: Operation) -> list[str]:
    """For a card: what it does to the overrides in force."""
    said = []
    for address in operation.plan.addresses:
        if timed := await on_top(tx, operation, address):
            after, back = timed.plan.prepared.after, await goes_back_to(tx, timed, at_last=True)
            said.append(
                f"An earlier timed change, to {after}, is in force. "
                f"When all have ended, it goes back to {back}."
                if operation.plan.revert_after
                else f"This ends the timed change to {after}, so its timer will do nothing."
            )
    return said
