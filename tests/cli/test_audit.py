"""`handrail audit`, against logs that someone with full rights to the database has tampered with."""

import asyncio
import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from typer.testing import CliRunner

from backends.contract import SystemClock
from benchmarks.chaos.processes import environment
from bot.cli.main import app
from bot.operations.audit_channel import publish_head
from bot.store import audit
from bot.store.database import Store
from tests.world import CONFIG

KEY = "a-key-" + "for-the-test"
only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Log:
    def __init__(self, url, folder):
        self.url, self.folder, self.config = url, folder, folder / "handrail.yaml"
        self.config.write_text(json.dumps(CONFIG | {"database": url}))

    def add(self, count=6, key=None, actor=None):
        async def write():
            await (store := Store(self.url, self.folder, SystemClock(), audit_key=key)).open()
            async with store.write() as tx:
                for number in range(1, count + 1):
                    service, event = ("checkout", "read") if number % 2 else ("payments-api", "refused")
                    detail, names = (
                        {"text": f"número {number}"},
                        {"service": service, "environment": "production"},
                    )
                    last = await audit.append(tx, event, actor or f"U{number}", detail, **names)
            await store.close()
            return last.hash

        return asyncio.run(write())

    def tamper(self, *statements):
        if self.url.startswith("sqlite"):
            database = sqlite3.connect(self.folder / "handrail.db")
            guards = [f"DROP TRIGGER IF EXISTS audit_no_{verb}" for verb in ("update", "delete")]
        else:
            database, guards = psycopg.connect(self.url), ["ALTER TABLE audit DISABLE TRIGGER ALL"]
        with closing(database):
            for statement in (*guards, *statements):
                database.execute(statement)
            database.commit()

    def run(self, *arguments, key=None):
        result = CliRunner().invoke(
            app,
            ["audit", *arguments, "--config", str(self.config)],
            env={"HANDRAIL_AUDIT_KEY": key},
            catch_exceptions=False,
        )
        return result.exit_code, result.output

    def exported(self, *filters):
        code, output = self.run("export", *filters)
        assert code == 0, output
        return [json.loads(line) for line in output.splitlines()]

    def command(self, *arguments):
        return [sys.executable, "-m", "bot.cli", "audit", *arguments, "--config", str(self.config)]


@pytest.fixture
def log(database_url, tmp_path):
    return Log(database_url, tmp_path)


def move(old, new):
    return f"UPDATE audit SET seq = {new} WHERE seq = {old}"


@pytest.mark.parametrize(
    ("statements", "named"),
    [
        (["UPDATE audit SET actor = 'U9' WHERE seq IN (3, 5)"], "Entry 3 was edited"),
        (["DELETE FROM audit WHERE seq IN (2, 5)"], "Entry 2 was removed"),
        (["DELETE FROM audit WHERE seq = 1"], "Entry 1 was removed"),
        ([move(2, 99), move(4, 2), move(99, 4)], "Entry 2 was reordered: what belongs there is now entry 4"),
        ([move(3, 7)], "Entry 3 was reordered: what belongs there is now entry 7"),
    ],
    ids=["edited", "removed", "first removed", "swapped", "moved to the end"],
)
def test_verify_names_the_first_entry_that_was_tampered_with(log, statements, named):
    head = log.add()
    code, output = log.run("verify")
    assert code == 0 and f"6 entries, head {head}" in output
    log.tamper(*statements)
    code, output = log.run("verify")
    assert code == 1 and named in output


@only_sqlite
@pytest.mark.parametrize("column", audit.Entry._fields[1:])
def test_every_column_is_covered_and_a_damaged_log_still_exports(log, column):
    log.add()
    log.tamper(f"UPDATE audit SET {column} = X'7B' WHERE seq = 6")
    assert "Entry 6 was edited" in log.run("verify")[1]
    assert len(log.exported()) == 6


def test_a_cut_tail_shows_only_against_a_head(log):
    earlier, head = log.add(4), log.add(2)
    assert log.run("verify", "--head", earlier)[0] == log.run("verify", "--head", head[:12])[0] == 0
    log.tamper("DELETE FROM audit WHERE seq > 4")
    code, output = log.run("verify")
    assert code == 0 and "--head" in output
    code, output = log.run("verify", "--head", head)
    assert code == 1 and "Entries after 4 were cut off" in output
    assert log.run("verify", "--head", "abc")[0] == 2


def test_a_keyed_log_cannot_be_rewritten_without_the_key(log):
    log.add(key=KEY)
    assert log.run("verify", key=KEY)[0] == 0
    for wrong in (None, "another"):
        code, output = log.run("verify", key=wrong)
        assert code == 1 and "HANDRAIL_AUDIT_KEY" in output

    log.tamper("DELETE FROM audit WHERE seq > 3")
    log.add(3, actor="forger")
    assert "Entry 4 was edited" in log.run("verify", key=KEY)[1]
    log.tamper("DELETE FROM audit")
    log.add(actor="forger")
    code, output = log.run("verify", key=KEY)
    assert code == 1 and "No entry is keyed" in output


@only_sqlite
def test_a_key_may_be_set_later_and_verify_says_which_entries_lack_it(log):
    log.add(2), log.add(2, key=KEY)
    code, output = log.run("verify", key=KEY)
    assert code == 0 and "Entries 1 to 2 are not keyed" in output


def test_export_is_oldest_first_across_batches_and_filters_combine(log, monkeypatch):
    monkeypatch.setattr(audit, "BATCH", 2)
    head, entries = log.add(), log.exported()
    assert [list(each) for each in entries] == [list(audit.Entry._fields)] * 6
    assert (entries[-1]["hash"], entries[-1]["detail"]) == (head, {"text": "número 6"})
    for filters, wanted in {
        "--service payments --environment prod": [2, 4, 6],
        "--event read --actor U3": [3],
        "--since 1h --until 2999-01-01": [1, 2, 3, 4, 5, 6],
        "--until 1h": [],
        "--since 2999-01-01T10:00+02:00": [],
        "--actor U1'OR'1'='1": [],
    }.items():
        assert [each["seq"] for each in log.exported(*filters.split())] == wanted
    code, output = log.run("export", "--since", "soon")
    assert code == 2 and '"soon" is not a time' in output


@only_sqlite
def test_csv_cells_stay_text_in_a_spreadsheet(log):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "007", "1e5"]
    for actor in (*risky, 'a,"b"\nc'):
        log.add(1, actor=actor)
    rows = list(csv.DictReader(io.StringIO(log.run("export", "--format", "csv", "--event", "read")[1])))
    assert [row["actor"] for row in rows] == [*(f"'{each}" for each in risky), 'a,"b"\nc']
    assert json.loads(rows[0]["detail"]) == {"text": "número 1"}


@only_sqlite
def test_a_missing_database_is_named_and_not_made(log):
    for command in ("verify", "export"):
        code, output = log.run(command)
        assert code == 2 and "There is no database at" in output
    assert not list(log.folder.glob("*.db"))


@only_sqlite
@pytest.mark.parametrize("entries", [1, 600], ids=["within a buffer", "beyond it"])
def test_a_closed_pipe_ends_the_export_quietly(log, entries):
    log.add(entries)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(log.command("export"), env=environment({}), **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


async def test_the_head_in_the_audit_channel_verifies_beside_the_running_bot(log, world):
    world.environ["HANDRAIL_AUDIT_KEY"] = KEY
    await world.start(database=log.url)
    await world.change("restart checkout")
    heads = [await world.slack.wait_for("Succeeded", channel="#audit")]
    await world.ask("status checkout")
    for _ in range(2):
        await publish_head(world.bot.runtime)
    heads.append(await world.slack.wait_for("has grown", channel="#audit"))
    await world.quiet()
    assert world.slack.messages("#audit") == heads

    command = log.command("verify", "--head", heads[-1].text.split()[-1])
    options = {"env": environment({"HANDRAIL_AUDIT_KEY": KEY}), "capture_output": True, "text": True}
    done = await asyncio.to_thread(subprocess.run, command, **options)
    assert done.returncode == 0 and "is whole" in done.stdout
    exported = await asyncio.to_thread(log.exported, "--action", "restart")
    assert [each["event"] for each in exported] == [
        "requested",
        "previewed",
        "approved",
        "started",
        "succeeded",
    ]
