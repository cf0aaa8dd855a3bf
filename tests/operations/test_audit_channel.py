"""The audit channel is only appended to, and the bot notices when the log no longer matches it."""

import asyncio
import json
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from bot.app.reloading import Reloader
from bot.operations import restores
from bot.operations.audit_channel import AuditWatch
from bot.store import audit
from bot.store.database import StoreError
from tests.cli.test_audit import KEY, Log
from tests.world import CONFIG, merged


def cut(log):
    log.tamper("DELETE FROM audit WHERE seq > 6")


def rewrite_unkeyed(log):
    with closing(sqlite3.connect(log.folder / "handrail.db")) as database:
        entries = [audit.Entry(*row) for row in database.execute("SELECT * FROM audit ORDER BY seq")]
    previous, statements = "", []
    for entry in entries:
        previous = audit.link(previous, entry, None)
        statements.append(f"UPDATE audit SET hash = '{previous}' WHERE seq = {entry.seq}")
    log.tamper(*statements)


def alarms(world):
    return [each for each in world.slack.messages("#audit") if "log is broken" in each.text]


@pytest.fixture
async def log(world):
    world.environ["HANDRAIL_AUDIT_KEY"] = KEY
    await world.start()
    await world.change("restart checkout")
    await world.quiet()
    return Log("sqlite:///handrail.db", world.folder)


async def verify(log, *flags):
    return (await asyncio.to_thread(log.run, "verify", *flags, key=KEY))[0]


@pytest.mark.parametrize("tamper", [cut, rewrite_unkeyed])
@pytest.mark.parametrize("when", ["busy", "idle", "stopped"])
async def test_a_cut_or_a_rewrite_is_raised_once_and_nothing_there_is_edited(world, log, tamper, when):
    assert await verify(log, "--strict") == 0
    if when == "stopped":
        await world.stop()
        log.tamper("DELETE FROM outbox")
    tamper(log)
    if when == "stopped":
        await world.start()
    if when == "idle":
        world.skip(minutes=1)
    else:
        await world.change("scale checkout to 4")
    await world.slack.wait_for("The audit log is broken", channel="#audit")
    await world.stop()
    await world.start()
    await world.change("scale checkout to 5")
    await asyncio.sleep(3)
    assert len(alarms(world)) == 1 and not any(each.earlier for each in world.slack.messages("#audit"))
    assert await verify(log, "--strict") == 1


async def test_a_break_that_is_found_while_the_database_refuses_writes_is_raised_afterwards(world, log):
    runtime = world.bot.runtime
    watch = AuditWatch(runtime, partial(restores.hold_everything, runtime))
    cut(log)
    with runtime.store.database.writers.connect() as connection:
        connection.exec_driver_sql("PRAGMA query_only = ON")
    with pytest.raises(StoreError):
        await watch.tick()
    runtime.store.database.writers.dispose()
    assert await watch.tick()


async def test_an_edit_in_the_middle_is_found_by_the_daily_walk(world, log):
    log.tamper("UPDATE audit SET actor = 'U0MALLORY0' WHERE seq = 3")
    world.skip(minutes=11)
    assert "Entry 3 was edited" in (await world.slack.wait_for("log is broken", channel="#audit")).text


async def test_a_log_that_was_honestly_keyed_partway_passes_the_plain_check(world):
    await world.start()
    await world.change("restart checkout")
    await world.stop()
    world.environ["HANDRAIL_AUDIT_KEY"] = KEY
    await world.start()
    await world.slack.wait_for("are not keyed. Unless HANDRAIL_AUDIT_KEY has just been set", channel="#audit")
    await asyncio.sleep(3)
    log = Log("sqlite:///handrail.db", world.folder)
    assert (await verify(log), await verify(log, "--strict"), alarms(world)) == (0, 1, [])


async def approvers_on_record(world):
    policies = (entry.details.get("policy") for entry in await world.audit(event="configured"))
    return [each["environments"]["production"]["approvers"] for each in policies if each]


async def test_a_policy_that_changes_across_a_restart_is_on_record(world):
    for approvers in (["S0ONCALL00"], ["S0ONCALL00"], ["U0DAVE0000"]):
        await world.stop()
        await world.start(production={"approvers": approvers})
    assert await approvers_on_record(world) == [["S0ONCALL00"], ["U0DAVE0000"]]
    await world.slack.wait_for("Its policy has changed", channel="#audit")


async def test_one_that_changes_while_the_database_is_away_waits_until_it_is_on_record(world):
    (path := world.folder / "handrail.yaml").write_text(json.dumps(CONFIG))
    await world.start()
    before = world.bot.runtime.config
    reloader = Reloader(world.bot, path, world.registry, before)
    path.write_text(
        json.dumps(merged(CONFIG, {"environments": {"production": {"approvers": ["U0DAVE0000"]}}}))
    )
    await reloader.look()
    async with world.bot.runtime.store.write() as tx:
        await tx.run(lambda session: session.connection().exec_driver_sql("PRAGMA query_only = ON"))
    with pytest.raises(StoreError):
        await reloader.look()
    assert world.bot.runtime.config is before
    world.bot.runtime.store.database.writers.dispose()
    await reloader.look()
    assert (await approvers_on_record(world))[-1] == ["U0DAVE0000"] and world.bot.runtime.config is not before
