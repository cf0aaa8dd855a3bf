"""Writes fixtures/ and snapshots/ with the released code, commit 61f3cc9. It refuses any other code.

No test imports it. It needs the dev dependencies and PostgreSQL's binaries. From the checkout's root:

    here=$PWD old=$(mktemp -d)
    git archive 61f3cc9 | tar -x -C "$old"
    git archive "$(git log -1 --format=%H -- tests/released/fixtures tests/released/snapshots)" \\
        tests/released | tar -x -C "$old"
    (cd "$old" && "$here/.venv/bin/python" -m tests.released.make "$here/tests/released")

The second archive is this package as it was at the last run, since its imports follow today's names.
Run it to cover more of the release, never to make a failing test pass.
"""

import asyncio
import hashlib
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing
from pathlib import Path

from bot.cli.routes import Routes

import bot
from tests.postgres import Postgres, binaries
from tests.released import surface
from tests.released.clock import shadow_database_clock
from tests.released.installation import ORIGIN
from tests.released.make_commands import COMMANDS
from tests.released.make_history import History
from tests.world import World

RELEASED_SOURCE = "b8512ccd02009102d8c7e2c31d6b90dbac2927cc140dacac2d72e646262f9c4a"
MESSAGE_FIELDS = ("channel", "ts", "user", "thread", "visible_to", "raw_text", "blocks", "metadata")


def source_digest():
    root = Path(bot.__file__).parents[1]
    files = sorted([*root.glob("bot/**/*.py"), *root.glob("backends/**/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@asynccontextmanager
async def new_world(**options):
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), **options)
        async with world.slack:
            try:
                yield world
            finally:
                await world.stop()
        assert not world.slack.violations


async def make_fixture(out, name, url, dump):
    async with new_world() as world:
        history = History(world, url)
        await history.play()
        head = (await world.audit())[-1].hash
    writes = [
        {"at": write.at.isoformat(), "service": write.service, "write": write.payload}
        for write in world.platform.writes
    ]
    stored = {
        "time": world.clock.now().isoformat(),
        "audit_head": head,
        "config": {key: value for key, value in world.settings.items() if key != "database"},
        "platform": sorted(history.by_others + writes, key=lambda step: step["at"]),
        "names": {name: [each.channel, each.ts] for name, each in history.messages.items()},
        "forms": {name: [form.user, form.definition] for name, form in history.forms.items()},
        "messages": [
            {field: getattr(message, field) for field in MESSAGE_FIELDS if getattr(message, field)}
            for message in world.slack.messages(ephemeral=None)
        ],
    }
    for suffix, text in (("json", as_json(stored, deepest=2) + "\n"), ("sql", dump(url))):
        (out / f"{name}.{suffix}").write_text(text.replace(world.slack.state.origin, ORIGIN), "utf-8")


def dump_sqlite(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def dump_postgresql(url):
    command = [binaries() / "pg_dump", "--inserts", "--no-owner", "--exclude-schema=test_clock", url]
    dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    # Comments, psql's own commands and session settings would tie the dump to one version of PostgreSQL.
    return re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump)


async def make_snapshots(out):
    found = {
        "config": surface.config_schema(),
        "command_line": surface.command_line(),
        "chart": surface.chart_values(),
    }
    async with new_world(http=True) as world:
        await surface.start(world)
        app = Routes(world.bot.runtime, world.bot.tracker, {}, None, slack_events=object()).app
        # /mcp passes every method on to the SDK, and a stateless server needs only POST.
        routes = [f"{method} {r.path}" for r in app.routes for method in sorted(r.methods or ["POST"])]
        found["routes"] = await surface.routes(world, routes)
        found["mcp"] = await surface.mcp_tools(world)
        found["chat"] = await surface.chat(world, COMMANDS)
        found["audit_export"] = await surface.audit_columns(world.folder, world.settings)
    for name, snapshot in found.items():
        (out / f"{name}.json").write_text(as_json(snapshot) + "\n", "utf-8")


def as_json(value, deepest=99, depth=0):
    """Indented, but with short or deep values on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= 90 or depth == deepest or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        ends, items = "{}", [(f"{json.dumps(key)}: ", each) for key, each in value.items()]
    else:
        ends, items = "[]", [("", each) for each in value]
    rows = ",\n".join("  " * (depth + 1) + key + as_json(each, deepest, depth + 1) for key, each in items)
    return f"{ends[0]}\n{rows}\n{'  ' * depth}{ends[1]}"


async def main(out):
    if source_digest() != RELEASED_SOURCE:
        sys.exit("This is not the code of commit 61f3cc9. The top of this file says how to run it.")
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        await make_fixture(out / "fixtures", "sqlite", f"sqlite:///{folder}/handrail.db", dump_sqlite)
        shadow_database_clock(url := server.new_database())
        await make_fixture(out / "fixtures", "postgresql", url, dump_postgresql)
    await make_snapshots(out / "snapshots")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
