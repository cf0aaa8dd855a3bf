"""Who may ask and approve, how a card ends, and what holds a change."""

from datetime import timedelta

ALICE, CAROL = "U0ALICE000", "U0CAROL000"


async def a_card_is_denied_or_cancelled(chat):
    await chat.start()
    card = await chat.ask("restart checkout")
    await chat.press("dave", card, "Deny")
    await chat.press("bob", card, "Deny")
    await chat.press("carol", card, "Approve", stale=True)
    card = await chat.ask("scale checkout to 4")
    await chat.press("dave", card, "Cancel")
    await chat.press("alice", card, "Cancel")


async def approvers_are_reminded_and_the_card_expires(chat):
    await chat.start()
    card = await chat.ask("restart checkout")
    chat.skip(minutes=8)
    await chat.expect("still waiting")
    chat.skip(minutes=8)
    await chat.verdict(card)
    await chat.press("bob", card, "Approve", stale=True)


async def a_quorum_needs_two_people(chat):
    await chat.start(production={"approvals": 2})
    card = await chat.ask("deploy checkout v2 to production")
    for user in ("alice", "dave", "bob", "bob"):
        await chat.press(user, card, "Approve")
    await chat.approve(card, "carol")


async def self_approval_covers_only_the_listed_kinds(chat):
    await chat.start(production={"approvers": [ALICE], "self_approval": ["scale-up", "restart"]})
    await chat.approve(await chat.ask("scale checkout to 5"), "alice")
    await chat.approve(await chat.ask("restart checkout"), "alice")
    down = await chat.ask("scale checkout to 4")
    await chat.press("alice", down, "Approve")
    await chat.press("alice", await chat.ask("deploy checkout v2 to production"), "Approve")
    await chat.reconfigure("any scale may be self-approved", production={"self_approval": ["scale"]})
    await chat.press("alice", down, "Approve")  # its card did not offer that
    await chat.approve(await chat.ask("scale checkout to 4"), "alice")


async def only_the_default_rollback_may_be_self_approved(chat):
    await chat.start(production={"self_approval": ["rollback"]})
    await chat.release("v2")
    await chat.release("v3")
    await chat.press("bob", await chat.ask("rollback checkout to v1", "bob"), "Approve")
    await chat.approve(await chat.ask("rollback checkout", "bob"))


async def breaking_glass_is_announced(chat):
    chat.hidden.clear()
    await chat.start(production={"approvals": 2, "break_glass": [ALICE]})
    card = await chat.ask("scale checkout to 20")
    await chat.press("bob", card, "Break glass")
    await chat.press("alice", card, "Break glass")
    await chat.form("alice")
    await chat.submit("alice", reason=" ", confirm="checkout")
    await chat.press("alice", card, "Break glass")
    await chat.submit("alice", reason="nobody answers the page", confirm="checkout")
    await chat.verdict(card)


async def policy_limits_who_asks_and_where(chat):
    await chat.start(
        production={"readers": [ALICE], "requesters": [ALICE], "channels": ["C0OPS00000"]},
        environments={"staging": {"approvers": []}},
        services={"payments-api": {"requesters": []}},
    )
    for request in ("status checkout", "status in production", "restart checkout", "lock checkout"):
        await chat.ask(request, "dave")
    await chat.ask("restart payments")
    await chat.ask("restart checkout in staging")
    await chat.ask("restart checkout", channel="#incident")


async def policy_is_checked_again_after_the_preview(chat):
    await chat.start()
    scale, restart = await chat.ask("scale checkout to 8"), await chat.ask("restart checkout")
    await chat.reconfigure(
        "at most 5 replicas, and only carol may ask",
        defaults={"replicas": {"min": 1, "max": 5}},
        production={"requesters": [CAROL]},
    )
    await chat.press("bob", scale, "Approve")
    await chat.approve(restart)


async def read_only_mode_only_previews(chat):
    await chat.start()
    card = await chat.ask("restart checkout")
    await chat.reconfigure("production is read-only", production={"read_only": True})
    await chat.press("bob", card, "Approve")
    await chat.ask("deploy checkout v2 to production")


async def a_lock_holds_changes_until_it_is_lifted(chat):
    await chat.start()
    card = await chat.ask("scale checkout to 4")
    await chat.ask("lock checkout for 2h database migration", "carol")
    await chat.ask("restart checkout")
    await chat.press("bob", card, "Approve")
    await chat.ask("lock checkout", "dave")
    await chat.ask("unlock checkout", "dave")
    await chat.ask("unlock checkout", "bob")
    await chat.approve(card)


async def a_locked_environment_lets_only_the_default_rollback_pass(chat):
    await chat.start()
    await chat.release("v2")
    await chat.release("v3")
    await chat.ask("lock prod for the sale", "bob")
    await chat.ask("restart payments")
    await chat.ask("unlock payments", "bob")
    await chat.ask("rollback checkout to v1")
    await chat.change("rollback checkout")
    await chat.ask("unlock production", "bob")


async def a_lock_that_cannot_be_read_is_refused(chat):
    await chat.start()
    for request in (
        "lock",
        "lock chekout",
        "lock checkout in prd",
        "lock checkout for 2x",
        "lock checkout for 90d",
        "unlock checkout",
    ):
        await chat.ask(request)


async def a_freeze_lets_only_the_default_rollback_pass(chat):
    now, day = chat.world.clock.now(), timedelta(days=1)
    window = {"from": (now - day).isoformat(), "to": (now + day).isoformat()}
    await chat.start(production={"freezes": [window | {"timezone": "UTC", "reason": "the sale"}]})
    await chat.release("v2", "healthy")
    for request in ("deploy checkout v3 to production", "scale checkout to 4", "restart checkout"):
        await chat.ask(request)
    await chat.change("rollback checkout")


async def an_approver_who_cannot_be_looked_up_is_refused(chat):
    await chat.start()
    card = await chat.ask("restart checkout")
    chat.note("the app loses the scope to read user groups")
    chat.slack.scopes.remove("usergroups:read")
    await chat.press("bob", card, "Approve")
