from datetime import timedelta

from backends.contract import Evidence
from bot.config.settings import Retention
from bot.domain.alerts import Alerts
from bot.domain.meanings import SendLogFile
from bot.domain.progress import Outcome
from bot.domain.replies import say
from bot.store import audit, outbox, retention
from bot.store.inbox import Inbox
from bot.store.tables import (
    AlertGroup,
    Approval,
    FollowUp,
    Message,
    Operation,
    Request,
    Snapshot,
    StoredMeaning,
    Thread,
)
from tests.store.rows import OPS, card_of, mention, operation


async def delivered(tx, *keys):
    for key in keys:
        await outbox.post(tx, key, OPS, say("words"))
        (await tx.first(Message, key=key)).due_at = None


async def left_after(store, kept=None, **time):
    store.clock.ahead = timedelta(**time)
    await retention.prune(store, kept or Retention())
    names = {Request: "key", Message: "key", Snapshot: "id", Thread: "id", StoredMeaning: "id"}
    async with store.read() as tx:
        return {getattr(row, name) for table, name in names.items() for row in await tx.all(table)}


async def test_old_talk_and_logs_go_while_unfinished_work_and_the_audit_log_stay(store):
    await Inbox(store).put("answered", mention())
    await Inbox(store).put("unanswered", mention())
    async with store.write() as tx:
        (await tx.first(Request, key="answered")).due_at = None
        tx.add(Snapshot(id="snapshot", report={}, content=b"lines", created_at=tx.now))
        tx.add(Thread(id="thread", updated_at=tx.now))
        tx.add(StoredMeaning(id="offer", meaning=SendLogFile(snapshot="logs"), created_at=tx.now))
        await delivered(tx, "reply", "logs:page")
        await outbox.post(tx, "unsent", OPS, say("words"))
        await audit.append(tx, "requested", "U0ALICE000", {"text": "status"})
    unfinished, chat = {"unanswered", "unsent"}, {"answered", "thread", "offer", "reply"}

    assert await left_after(store, hours=23) == unfinished | chat | {"snapshot", "logs:page"}
    assert await left_after(store, hours=25) == unfinished | chat
    assert await left_after(store, days=31) == unfinished
    check = await audit.verify(store)
    assert (check.entries, check.problem) == (1, None)


async def test_a_request_is_kept_for_as_long_as_slack_may_resend_it(store):
    await Inbox(store).put("answered", mention())
    async with store.write() as tx:
        (await tx.first(Request)).due_at = None
    brief = Retention(requests="1m")
    assert await left_after(store, brief, hours=2) == {"answered"}
    assert not await left_after(store, brief, hours=4)


async def test_a_card_stays_while_its_operation_or_a_follow_up_is_to_come(store):
    async with store.write() as tx:
        tx.add(card_of(tx.add(operation("scheduled", tx.now, state="approved"))))
        tx.add(operation("timed", tx.now, state="succeeded"))
        tx.add(FollowUp(id="revert", kind="revert", operation="timed", created_at=tx.now, due_at=tx.now))
        tx.add(operation("over", tx.now, state="succeeded"))
        await delivered(tx, "op:scheduled", "op:timed", "op:over")
    assert await left_after(store, days=31) == {"op:scheduled", "op:timed"}


async def test_more_than_one_batch_is_pruned(store):
    async with store.write() as tx:
        for number in range(retention.BATCH + 1):
            tx.add(Thread(id=str(number), updated_at=tx.now))
    assert not await left_after(store, days=31)


async def test_operations_their_log_tails_and_alert_groups_go_only_when_a_retention_is_set(store):
    failed = Outcome(verdict="failed", summary="It crashed.", evidence=Evidence(log_tail="FATAL"))
    async with store.write() as tx:
        for name in ("over", "timed"):
            tx.add(operation(name, tx.now, state="failed", ended_at=tx.now, outcome=failed))
            tx.add(Approval(operation=name, approver="U0BOB00000", at=tx.now))
        tx.add(operation("scheduled", tx.now, state="approved", due_at=tx.now))
        tx.add(FollowUp(id="revert", kind="revert", operation="timed", created_at=tx.now, due_at=tx.now))
        for key, resolved in (("resolved", tx.now), ("firing", None), ("newest", tx.now)):
            group = Alerts(name=key, firing=0, resolved=1)
            await tx.insert(AlertGroup(key=key, group=group, created_at=tx.now, resolved_at=resolved))
        await audit.append(tx, "failed", "system", {}, operation="over")

    async def left(kept, days):
        await left_after(store, kept, days=days)
        async with store.read() as tx:
            tails = {
                each.id: each.outcome and each.outcome.evidence.log_tail for each in await tx.all(Operation)
            }
            return tails, await tx.count(Approval), {each.key for each in await tx.all(AlertGroup)}

    whole = {"over": "FATAL", "timed": "FATAL", "scheduled": None}, 2, {"resolved", "firing", "newest"}
    kept = Retention(operations="90d", log_tails="7d", alerts="30d")
    assert await left(Retention(), 365) == await left(kept, 6) == whole
    assert await left(kept, 8) == ({"over": "", "timed": "", "scheduled": None}, *whole[1:])
    assert await left(kept, 91) == ({"timed": "", "scheduled": None}, 1, {"firing", "newest"})
    assert (await audit.verify(store)).entries == 1
