"""A member that the words leave out is never on the card, whichever way the request comes in."""

import asyncio

import pytest

from bot.store import lookups
from bot.store.tables import Card, Lock
from tests.language.conftest import vendor
from tests.language.vendors import ENVIRON
from tests.mcp.test_mcp import MCP, TOKENS, connect, result

__all__ = ["vendor"]
ORDERS = ("web", "orders-worker", "invoices")
WITHOUT_INVOICES = {"web production", "orders-worker production"}
STAGING = {"web staging", "orders-worker staging"}


async def opened(world, **changes):
    await world.start(
        services={name: {} for name in (*ORDERS, "search")},
        environments={name: {"approvers": ["S0ONCALL00"]} for name in ("eu", "us")},
        groups={"orders": {"services": list(ORDERS)}},
        pipelines={"regions": {"waves": [["eu"], ["us"]]}},
        verify={"stable_after": "1s"},
        **changes,
    )
    for name in (*ORDERS, "search"):
        await world.recorded("v1", "stable", service=name)
    for name in (*ORDERS, "search"):
        world.platform.deploy(name, revision="v3", tool="CI")
        await world.recorded("v3", "stable", service=name)
    return world


@pytest.fixture
async def shop(world):
    return await opened(world, models={"embedded": {"enabled": True}})


@pytest.fixture
async def with_llm(world, vendor):
    world.environ |= ENVIRON
    return await opened(world, models={"default": vendor.model("openai"), "calls_per_minute": 100})


async def on(world, card):
    """The services and environments that approving the card would change."""
    if "approve" not in card.action_ids:
        return card.text
    name = next(each.value for each in card.buttons if each.action_id == "approve")
    async with world.bot.runtime.store.read() as tx:
        [newest] = await tx.all(Card, order="-created_at", limit=1)
        assert name in (newest.id, *(each.id for each in await lookups.on_card(tx, newest)))
        assert "Not done" not in card.text
        return {f"{each.service} {each.environment}" for each in await lookups.on_card(tx, newest)}


async def cards_for(world, texts):
    return {text: await on(world, await world.ask(text)) for text in texts}


async def test_exact_commands(shop):
    wanted = {
        "rollback orders except invoices": WITHOUT_INVOICES,
        "deploy orders v2 to staging except invoices and orders-worker": {"web staging"},
        "deploy orders v2 except invoices, web to staging": {"orders-worker staging"},
        "undo orders except invoices": WITHOUT_INVOICES,
        "rollback since 1h except search and invoices": WITHOUT_INVOICES,
        "rollback since 1h except orders": {"search production"},
        "restart web in regions except eu": {"web us"},
        "scale orders to 5 except invoices": WITHOUT_INVOICES,
        "restart web and search except search": {"web production"},
    }
    assert await cards_for(shop, wanted) == wanted
    for text, word in (("except invoces", "invoices"), ("except search", "does not include it")):
        refusal = await shop.ask(f"restart orders {text}")
        assert word in refusal.text and "approve" not in refusal.action_ids
    assert "[except NAME]" in (await shop.ask("help")).text


async def test_only_the_rest_is_changed(shop):
    assert "succeeded" in (await shop.change("rollback orders except invoices")).text
    assert [shop.live(name).version.revision for name in ORDERS] == ["v1", "v1", "v3"]


PLAIN = {
    "roll back orders but don't touch orders-worker": {"web production", "invoices production"},
    "roll back orders but not invoices": WITHOUT_INVOICES,
    "roll back orders, not invoices": WITHOUT_INVOICES,
    "roll back orders, no invoices please": WITHOUT_INVOICES,
    "roll back orders without invoices": WITHOUT_INVOICES,
    "roll back orders without touching the invoices job": WITHOUT_INVOICES,
    "roll back orders and leave invoices alone": WITHOUT_INVOICES,
    "leave invoices alone and roll back orders": WITHOUT_INVOICES,
    "don't touch invoices, orders needs a rollback": WITHOUT_INVOICES,
    "roll back everything in orders but invoices": WITHOUT_INVOICES,
    "roll back all of orders except for invoices please": WITHOUT_INVOICES,
    "roll back orders (apart from invoices)": WITHOUT_INVOICES,
    "roll back orders, keep invoices on v3": WITHOUT_INVOICES,
    "roll back orders, invoices stays": WITHOUT_INVOICES,
    "roll back orders but don't roll back invoices": WITHOUT_INVOICES,
    "roll back orders, skip invoices and web": {"orders-worker production"},
    "roll back orders, skipping invoices, web": {"orders-worker production"},
    "roll back orders but don't touch search": {*WITHOUT_INVOICES, "invoices production"},
    "web is crashing, roll back orders": {*WITHOUT_INVOICES, "invoices production"},
}
UNCLEAR = (
    "roll back orders, invoices is in the middle of a run",
    "invoices is crashing but leave it alone, roll back orders",
    "roll back orders, skip invoces",
    "roll back orders, skip invoices and the worker",
    "roll back orders, invoices not",
    "roll back orders, invoices is stuck and must not be rolled back",
    "roll back orders except the cron job",
    "roll back orders, but skip invoices in staging",
    "roll back orders and don't restart invoices",
)


async def test_plain_words(shop):
    wanted = PLAIN | {
        "deploy orders v2 to staging, skip invoices": STAGING,
        "bounce web in regions but not in eu": {"web us"},
        "roll back everything since 1h but leave search and invoices alone": WITHOUT_INVOICES,
        "restart everything but invoices in orders": WITHOUT_INVOICES,
    }
    assert await cards_for(shop, wanted) == wanted
    for text in (*UNCLEAR, "roll back everything since 1h, search is fine"):
        assert "approve" not in (await shop.ask(text)).action_ids, text


async def test_a_model_that_drops_the_exception_never_gets_the_wider_card(with_llm, vendor):
    vendor.calls = [{"action": "rollback", "service": "orders"}]
    assert await cards_for(with_llm, PLAIN) == PLAIN
    for text in (*UNCLEAR, "orders zurückrollen, aber invoices bitte nicht anfassen"):
        question = await with_llm.ask(text)
        assert "approve" not in question.action_ids and "choose" in question.action_ids, text
    await with_llm.slack.click("alice", question, "Leave it out")
    card = await with_llm.slack.wait_for("", button="approve", after=question)
    assert await on(with_llm, card) == WITHOUT_INVOICES


async def test_a_model_may_leave_out_only_what_the_words_name(with_llm, vendor):
    vendor.calls = [{"action": "rollback", "service": "orders", "excluding": "invoices"}]
    card = await with_llm.ask("orders zurückrollen, aber invoices bitte nicht anfassen")
    assert await on(with_llm, card) == WITHOUT_INVOICES
    question = await with_llm.ask("please roll back orders")
    assert "What should I leave out?" in question.text
    card = await with_llm.ask("web and invoices", thread=question.thread)
    assert await on(with_llm, card) == {"orders-worker production"}


async def test_replies_keep_an_exception_and_can_add_one(shop):
    card = await shop.card("deploy orders v2 to staging except invoices")
    for reply, members in (
        ("make that v4", STAGING),
        ("no, deploy orders v2 to staging instead", STAGING),
        ("skip web", {"orders-worker staging"}),
        ("same in eu", {"orders-worker eu"}),
    ):
        asked = await shop.slack.say("alice", "#ops", f"@Handrail {reply}", card.thread)
        card = await shop.slack.wait_for("", button="approve", after=asked)
        assert await on(shop, card) == members, reply


async def test_an_exception_outlasts_a_question(shop):
    question = await shop.ask("deploy orders v2, skip invoices")
    assert await on(shop, await shop.ask("staging", thread=question.thread)) == STAGING
    question = await shop.ask("rollback")
    assert await on(shop, await shop.ask("orders, not invoices", thread=question.thread)) == WITHOUT_INVOICES


async def test_the_form(shop):
    await shop.slack.command("alice", "#ops", "")
    answers = {"action": "restart", "service": "orders", "excluding": "invoices,web"}
    await shop.slack.submit("alice", await shop.slack.wait_for_modal("alice"), answers)
    card = await shop.slack.wait_for(button="approve", channel="#ops")
    assert await on(shop, card) == {"orders-worker production"}


async def test_an_agent(world):
    world.environ |= TOKENS
    await opened(world, mcp=MCP)
    async with connect(world) as client:
        handle = await result(client, "rollback", service="orders", excluding="invoices")
        overview = await result(client, "status", service="orders", excluding="invoices")
    assert {each["service"] for each in overview["services"]} == {"web", "orders-worker"}
    assert len(handle["members"]) == 2 and "invoices in production: left out, as asked." in handle["warnings"]


async def locked(world):
    await world.quiet()
    async with world.bot.runtime.store.read() as tx:
        return {f"{each.service} {each.environment} {each.reason}".strip() for each in await tx.all(Lock)}


async def test_locks(world):
    await opened(world)
    for words, locks in {
        "regions except eu for 5m": {"us"},
        "regions for 5m except in eu, the sale": {"us the sale"},
        "regions but not eu": {"us"},
        "regions but eu for 5m": {"us"},
        "web and search except web, search is migrating": {"search production search is migrating"},
        "web in regions except eu for 2m": {"web us"},
        "orders in regions except eu, web and invoices": {"orders-worker us"},
        "orders in regions except invoices and web except in us": {"orders-worker eu"},
        "orders except web and invoices in staging": {"orders-worker staging"},
        "orders and search except orders": {"search production"},
        "web but search keeps crashing": {"web production but search keeps crashing"},
        "web except for hotfixes": {"web production except for hotfixes"},
    }.items():
        await world.ask(f"lock {words}")
        assert await locked(world) == locks, words
        await world.ask(f"unlock {words}")
        assert not await locked(world), words
    for words, answer in {
        "regions except staging": "does not include it",
        "web except in staging": "does not include it",
        "regions except regions": "leaves no service",
        "regions except orders": "covers all its services",
        "regions except stagin": 'environment called "stagin"',
        "orders except invoces": "Did you mean invoices",
    }.items():
        assert answer in (await world.ask(f"lock {words}")).text and not await locked(world), words
    await world.ask("lock regions")
    await world.ask("unlock regions except eu")
    assert await locked(world) == {"eu"}


async def test_reads(shop):
    for words in (
        "history orders since 10m except web",
        "history except web and search",
        "status orders except web",
        "versions except web",
        "logs orders except web",
        "what changed in the last 10 minutes, apart from search and web?",
        "how is orders doing, except for web?",
    ):
        shown, _, footer = (await shop.ask(words)).text.partition("Left out, as asked: ")
        assert "invoices" in shown and "web" not in shown and "web" in footer, (words, shown)
    for words, answer in {
        "diagnose orders except web": "I diagnosed 2 services",
        "status web in regions except eu": "web in us is",
        "history orders except search": "does not include it",
        "status orders except invoces": "Did you mean invoices",
        "show the orders history except the cron job": 'no account of "except the cron job"',
        "audit production except web": "cannot leave anything out",
        "handover except web": 'no account of "except web"',
        "please lock regions but leave eu alone": "lock regions except eu",
    }.items():
        assert answer in (await shop.ask(words)).text, words


async def test_the_buttons_of_a_feed_keep_its_exception(shop):
    for count in range(4, 18):
        for name in ("search", "web"):
            shop.platform.scale(name, replicas=count)
        await asyncio.sleep(120)
    shop.platform.scale("search", "eu", replicas=9)
    feed = await shop.ask("history since 1h except web and eu")
    older = await shop.press("alice", feed, "older")
    for page in (feed, older):
        shown, _, footer = page.text.partition("Left out, as asked: ")
        assert "search" in shown and "web" not in shown and " eu" not in shown and "web, eu" in footer
    card = await shop.press("alice", older, "rollback")
    assert await on(shop, card) == {"search production", "orders-worker production", "invoices production"}
