"""The ledger at a million rows, under a large ConfigMap, and while it is migrated."""

import asyncio
import json
import random
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from backends.contract import SystemClock
from benchmarks.speed.rig import SIMULATED, Row, in_turns, ms, on, running, timed
from bot.store.database import Store
from bot.store.postgresql import LONGEST_MIGRATION
from tests.lab.cluster import Cluster, eventually
from tests.postgres import Postgres
from tests.released.installation import connect, fixture_path

MILLION = 1_000_000
KEYS, KEY_BYTES, CHANGES = 15, 60_000, 100


def _multiply(url, table, size, skipped=(), **changed):
    """Copy the table's rows until it has `size`. In `changed`, `n` is the number of the copy."""
    with connect(url) as database:
        names = [each[0] for each in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
        names = [each for each in names if each not in skipped]
        [(now,)] = database.execute(f"SELECT count(*) FROM {table}").fetchall()
        database.execute(
            f"INSERT INTO {table} ({', '.join(names)}) WITH RECURSIVE copies(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {size // now}) "
            f"SELECT {', '.join(changed.get(each, each) for each in names)} "
            f"FROM copies CROSS JOIN {table} LIMIT {size - now}"
        )
        database.commit()


async def _with_a_past(bot, size):
    """One write each second, up to now."""
    for words in ("deploy checkout v2 to production", "scale payments-api to 5", "restart checkout"):
        card, _ = await bot.ask(words, "Who may approve")
        await bot.slack.click("bob", card, "approve")
        await bot.slack.wait_for("succeeded", thread=card, timeout=60)
    await bot.stop()
    moment = f"'{datetime.now(UTC):%F %T}', (n * 3 - {size + 3}) || ' seconds'"
    copied = {
        "at": f"strftime('%Y-%m-%d %H:%M:%f000', {moment})",
        "change": f"json_set(change, '$.at', strftime('%Y-%m-%dT%H:%M:%SZ', {moment}))",
        "change_set": "change_set || n",
    }
    await asyncio.to_thread(
        _multiply, f"sqlite:///{bot.folder}/handrail.db", "changes", size, ["id"], **copied
    )
    await bot.start()


async def reads():
    async with running(SIMULATED) as small, running(SIMULATED) as large:
        await _with_a_past(small, MILLION // 10)
        await _with_a_past(large, MILLION)
        for text in ("history", "history checkout since 2h", "history checkout"):

            async def seconds(bot, text=text):
                return (await bot.ask(text, "v2"))[1]

            few, many = await in_turns(lambda: seconds(small), lambda: seconds(large))
            what = f"`{text}`, {'1,000,000 ledger rows against 100,000' if text == 'history' else 'the same'}"
            yield Row(what, "no slower", f"{ms(many)} against {ms(few)}", many < few * 1.1)


async def large_config():
    """Every key gets new, random text each time, so neither compression nor sharing helps much."""
    chance = random.Random(1)

    async def write(verb):
        data = {f"part-{key}": chance.randbytes(KEY_BYTES // 2).hex() for key in range(KEYS)}
        await cluster.kubectl(verb, "-f", "-", stdin=json.dumps(cluster.config_map("large", **data)))

    async def change(bot, first, last):
        for count in range(first, last + 1):
            await write("replace")

            async def recorded(count=count):
                return f"{count} change" in (await bot.ask("history"))[0].text

            await eventually(recorded)
        await bot.ask("history checkout")
        return bot.megabytes

    async def on_disk(bot):
        await bot.stop()  # which folds the write-ahead log into the file
        size = sum(each.stat().st_size for each in bot.folder.glob("handrail.db*")) / 1e6
        await bot.start()
        await bot.ask("history")
        return size

    async with Cluster() as cluster:
        await write("create")
        mount = {"volumeMounts": [{"name": "large", "mountPath": "/large"}]}
        volumes = {"volumes": [{"name": "large", "configMap": {"name": "large"}}]}
        await cluster.create("checkout", container=mount, pod=volumes)
        async with running(on(cluster, {})) as bot:
            await bot.ask("history")
            before = await on_disk(bot)
            early, late = await change(bot, 1, 20), await change(bot, 21, CHANGES)
            grown = await on_disk(bot) - before
    yield Row(
        "100 changes of a 0.9 MB ConfigMap",
        "under 15 MB of database; flat in memory",
        f"{grown:.1f} MB; {late:.0f} MB of memory, against {early:.0f} MB after 20",
        grown < 15 and late < early * 1.1,
    )


def _released_and_grown(url):
    with connect(url) as database:
        script = fixture_path("b066b16", url, "sql").read_text("utf-8")
        (database.executescript if url.startswith("sqlite") else database.execute)(script)
    own = {"id": "id || n", "origin": "origin || n", "batch": "NULL", "due_at": "NULL"}
    _multiply(url, "operations", MILLION // 5, state="'succeeded'", **own)
    _multiply(url, "changes", MILLION, ["id"], operation="operation || n")
    _multiply(url, "audit", MILLION, seq="seq + n * 1000", operation="operation || n")


async def migration():
    with tempfile.TemporaryDirectory(prefix="handrail-bench-") as folder, Postgres() as server:
        seconds = []
        for url in (f"sqlite:///{folder}/handrail.db", server.new_database()):
            await asyncio.to_thread(_released_and_grown, url)
            store = Store(url, Path(folder), SystemClock())
            seconds.append(await timed(store.open()))
            await store.close()
    yield Row(
        "Migrating 1,000,000 ledger rows from schema 0004",
        f"under {LONGEST_MIGRATION:.0f} s",
        "{:.0f} s on SQLite, {:.0f} s on PostgreSQL".format(*seconds),
        max(seconds) < LONGEST_MIGRATION,
    )
