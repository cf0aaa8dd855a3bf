"""Nothing waits for good: not on a platform, a database or a stuck task."""

import asyncio
import gc
import secrets
import weakref

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from backends.demo.writer import DemoService
from benchmarks.chaos.line import Line
from benchmarks.chaos.processes import Process
from bot.app import deadlines
from bot.chat.router import Router
from bot.store import database, workers
from tests.lab.cluster import eventually
from tests.operations.test_recovery import stall
from tests.world import CONFIG


async def status(world, path):
    return (await world.http.get(path)).status_code


async def becomes(world, path, code, timeout=30):
    async def answers():
        return await status(world, path) == code

    await eventually(answers, timeout, every=0.5)


@pytest.mark.parametrize(
    ("call", "revision", "ending"),
    [
        ("observe", "v2", "succeeded"),
        ("change_status", "v2", "succeeded"),
        ("apply", "v2", "succeeded"),
        ("landed", "v2", "succeeded"),
        ("explain", "crash", "failed"),
    ],
)
async def test_a_platform_call_that_never_returns_delays_a_verdict_and_no_more(
    world, monkeypatch, call, revision, ending
):
    for name in ("READ", "WORK", "EVIDENCE"):
        monkeypatch.setattr(deadlines, name, 3)
    await world.start()
    card = await world.card(f"deploy checkout {revision} to production")
    await world.quiet()
    world.platform.lose_next_answer(landed=True)
    stuck = stall(monkeypatch, call)
    assert f"{ending} after" in (await world.approve(card)).text
    assert stuck and len(world.platform.writes) == 1


async def test_the_overview_answers_when_the_platform_does_not(world, monkeypatch):
    await world.start()
    monkeypatch.setattr(DemoService, "observe", lambda _: asyncio.Event().wait())
    assert "checkout" in (await world.ask("status")).text


async def test_a_stuck_worker_fails_liveness_and_an_outage_of_slack_does_not(world, monkeypatch):
    monkeypatch.setattr(workers, "STUCK_AFTER", 12)
    await world.start(verify={"hold": "15s"})
    card = await world.card("restart checkout")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("stay so", thread=card)
    await world.slack.go_down()
    await asyncio.sleep(30)
    assert [await status(world, each) for each in ("/healthz", "/readyz?exclude=slack", "/readyz")] == [
        200,
        200,
        503,
    ]
    await world.slack.come_back()
    await world.slack.connected(timeout=20)
    monkeypatch.setattr(Router, "_answer", lambda *_: asyncio.Event().wait())
    await world.slack.say("alice", "#ops", "@Handrail status")
    await becomes(world, "/healthz", 503)
    assert (await world.http.get("/healthz")).json()["stuck"] == ["requests"]


@pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 1"])
async def test_sqlite_that_is_read_only_or_full_fails_readiness(world, pragma):
    await world.start()
    await world.recorded("v1")
    store = world.bot.runtime.store
    assert await status(world, "/readyz") == 200
    async with store.write() as tx:
        await tx.execute(text(f"PRAGMA {pragma}"))
    for _ in range(5):  # until the pages that it already has are full
        await world.slack.say("alice", "#ops", f"@Handrail status {secrets.token_hex(1900)}")
    await world.slack.wait_for("My database is not answering")
    await becomes(world, "/readyz", 503)
    assert await status(world, "/healthz") == 200
    store.database.writers.dispose()
    await becomes(world, "/readyz", 200, database.REFUSAL_LASTS + 20)


async def test_postgresql_that_is_read_only_fails_readiness(world, postgres):
    await world.start(database=(url := postgres.new_database()))
    assert await status(world, "/readyz") == 200
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    await asyncio.sleep(2)
    await world.bot.runtime.store.ping()
    assert await status(world, "/readyz") == 503


async def test_work_resumes_when_every_open_connection_goes_silent(world, postgres):
    with Line(postgres.new_database()) as line:
        await world.start(database=line.url, verify={"hold": "3s", "timeout": "90s"})
        card = await world.card("deploy checkout v2 to production")
        await world.slack.click("bob", card, "approve")
        await world.slack.wait_for("stay so", thread=card)
        async with world.bot.runtime.store.read() as tx:
            await tx.execute(text("SELECT 1"))
            line.silence()
            with pytest.raises(OperationalError):
                await tx.execute(text("SELECT 1"))
        assert "succeeded" in (await world.verdict(card, timeout=60)).text
        assert len(world.platform.writes) == 1 and await status(world, "/readyz") == 200
        await world.stop()


async def test_sigterm_ends_a_process_whose_database_says_nothing_at_all(world, postgres, tmp_path):
    with Line(postgres.new_database()) as line:
        process = Process(tmp_path, "bot", CONFIG | {"database": line.url}, world.slack.environment)
        try:
            await process.listening()
            await world.slack.connected(timeout=60)
            line.silence(new_ones_too=True)
            await asyncio.sleep(1)
            process.terminate()
            assert await process.exit_code(timeout=30) in (0, 1)
        finally:
            process.kill()


async def test_a_reload_lets_go_of_the_config_before_it(world):
    await world.start(models={"embedded": {"enabled": False}})
    configs = []
    for number in range(4):
        await world.reconfigure(defaults={"replicas": {"max": 10 + number}})
        await world.ask("status")
        configs += [weakref.ref(each) for each in world.bot.runtime.config.services.values()]
    await world.reconfigure(defaults={"replicas": {"max": 9}})
    await world.quiet()
    gc.collect()
    assert not [each() for each in configs if each()]


@pytest.mark.parametrize("fault", ["429", "500", "drop"])
async def test_a_click_that_cannot_be_stored_is_answered_although_slack_fails_at_first(world, fault):
    await world.start()
    card = await world.card("restart checkout")
    await world.quiet()
    async with world.bot.runtime.store.write() as tx:
        await tx.execute(text("PRAGMA query_only = ON"))
    world.slack.faults.next("response_url", fault, 2)
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("My database is not answering", to="bob", timeout=60)
    world.bot.runtime.store.database.writers.dispose()
