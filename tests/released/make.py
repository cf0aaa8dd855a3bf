"""Writes the latest release's fixtures and snapshots with that release's own code. It refuses any other code.

No test imports it. It needs the dev dependencies, PostgreSQL's binaries and the test cluster. From the
checkout's root:

    here=$PWD old=$(mktemp -d) release=$(cat tests/released/latest.txt)
    git archive "$release" | tar -x -C "$old"
    rm -r "$old/tests/released" && cp -r tests/released "$old/tests"
    (cd "$old" && "$here/.venv/bin/python" -m tests.released.make "$here" fixtures backends snapshots)

If this package's imports have followed renames since the release, take it from the commit that last wrote
the release's folder. Run it to cover more of the release, never to make a failing test pass.

For a new release, put its commit in latest.txt, and give it a folder with histories like the last one's.
"""

import asyncio
import hashlib
import importlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest import mock

import bot
from bot.app.routes import Routes
from tests.postgres import Postgres, binaries
from tests.released import LATEST, folder_of, surface
from tests.released.api import public_api
from tests.released.clock import shadow_database_clock
from tests.released.commands import COMMANDS
from tests.released.installation import FINGERPRINT_LENGTHS, ORIGIN, connect, fixture_path
from tests.world import World

ROOT = Path(bot.__file__).parents[1]
# Each part is played by a module in the release's folder, and its files have this prefix.
HISTORIES = {"fixtures": ("history", ""), "backends": ("backends_history", "backends-")}
MESSAGE_FIELDS = ("channel", "ts", "user", "thread", "visible_to", "raw_text", "blocks", "metadata")


def is_the_release(checkout):
    archive = ["git", "-C", checkout, "archive", LATEST, "bot", "backends"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive))) as released:
        files = [each for each in released if each.isfile()]
        return all((ROOT / each.name).read_bytes() == released.extractfile(each).read() for each in files)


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


@contextmanager
def noting_what_is_hashed():
    """Yields the digest of each JSON text that is hashed meanwhile."""
    hashed, sha256 = {}, hashlib.sha256

    def noting(content=b"", **options):
        result = sha256(content, **options)
        if content[:1] in (b"{", b"[", b'"'):
            hashed[content.decode()] = result.hexdigest()
        return result

    with mock.patch("hashlib.sha256", noting):
        yield hashed


async def make_fixture(checkout, part, url, dump):
    module, prefix = HISTORIES[part]
    async with new_world() as world:
        history = importlib.import_module(f"tests.released.commit_{LATEST}.{module}").History(world, url)
        with noting_what_is_hashed() as hashed:
            await history.play()
    sql = dump(url)
    writes = [
        {
            "at": each.at.isoformat(),
            "service": each.service,
            "environment": each.environment,
            "write": each.payload | {"operation": each.operation},
        }
        for each in world.platform.writes
    ]
    stored = {
        "time": world.clock.now().isoformat(),
        "audit_head": last_audit_hash(url),
        "config": {key: value for key, value in world.settings.items() if key != "database"},
        **history.more,
        "hashed": [
            text
            for text, digest in hashed.items()
            if digest[: min(FINGERPRINT_LENGTHS)] in sql
            and any(value in text for value in history.more["local"].values())
        ],
        "platform": sorted(history.by_others + writes, key=lambda step: step["at"]),
        "names": {name: [each.channel, each.ts] for name, each in history.messages.items()},
        "forms": {name: [form.user, form.definition] for name, form in history.forms.items()},
        "messages": [
            {field: getattr(message, field) for field in MESSAGE_FIELDS if getattr(message, field)}
            for message in world.slack.messages(ephemeral=None)
        ],
    }
    for suffix, text in (("json", as_json(stored, deepest=2) + "\n"), ("sql", sql)):
        write(
            checkout,
            fixture_path(LATEST, url, suffix, prefix),
            text.replace(world.slack.state.origin, ORIGIN),
        )


def write(checkout, path, text):
    """`path` is in the release's copy of this package. The file goes to the same place in the checkout."""
    (path := checkout / path.relative_to(ROOT)).parent.mkdir(exist_ok=True)
    path.write_text(text, "utf-8")


def last_audit_hash(url):
    with connect(url) as connection:
        return connection.execute("SELECT hash FROM audit ORDER BY seq DESC").fetchone()[0]


def dump_sqlite(url):
    with connect(url) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def dump_postgresql(url):
    command = [binaries() / "pg_dump", "--inserts", "--no-owner", "--exclude-schema=test_clock", url]
    dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    # Comments, psql's own commands and session settings would tie the dump to one version of PostgreSQL.
    return re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump)


async def make_snapshots(checkout):
    found = {
        "config": surface.config_schema(),
        "command_line": surface.command_line(),
        "chart": surface.chart_values(),
        "chart_schema": surface.chart_schema(),
        "api": public_api(),
    }
    async with new_world(http=True) as world:
        await surface.start(world)
        probes = mock.Mock(healthz=lambda request: None, readyz=lambda request: None)
        app = Routes(world.bot.runtime, world.bot.tracker, {}, probes, slack_events=object()).app
        # /mcp passes every method on to the SDK, and a stateless server needs only POST.
        routes = [f"{method} {r.path}" for r in app.routes for method in sorted(r.methods or ["POST"])]
        found["routes"] = await surface.routes(world, routes)
        found["mcp"] = await surface.mcp_tools(world)
        found["chat"] = await surface.chat(world, COMMANDS)
        found["audit_export"] = await surface.audit_columns(world.folder, world.settings)
    for name, snapshot in found.items():
        write(checkout, folder_of(LATEST) / "snapshots" / f"{name}.json", as_json(snapshot) + "\n")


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


async def main(checkout, parts):
    if not is_the_release(checkout):
        sys.exit(f"This is not the code of commit {LATEST}. The top of this file says how to run it.")
    for part in parts:
        if part == "snapshots":
            await make_snapshots(checkout)
            continue
        with tempfile.TemporaryDirectory() as folder, Postgres() as server:
            await make_fixture(checkout, part, f"sqlite:///{folder}/handrail.db", dump_sqlite)
            shadow_database_clock(url := server.new_database())
            await make_fixture(checkout, part, url, dump_postgresql)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
