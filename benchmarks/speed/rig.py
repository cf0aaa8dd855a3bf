"""Runs the bot as its own process, and measures it from outside."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml

from bot.sandbox import Sandbox, Workspace
from tests.end_to_end.rig import ClusterWorld
from tests.lab.cluster import eventually
from tests.postgres import free_port
from tests.world import CONFIG, merged

HANDRAIL = (sys.executable, "-m", "bot.cli")
SIMULATED = merged(CONFIG, {"backends": {"main": {"startup": 0.5}}})
# The bot gets the model cache's settings, and nothing that names a real account or cluster.
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_", "SSL_", "XDG_")) or name in ("PATH", "HOME")
}


@dataclass(frozen=True)
class Row:
    what: str
    target: str
    measured: str
    holds: bool


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


class Bot:
    def __init__(self, slack, folder, settings, environ):
        self.slack, self.folder, self.port = slack, folder, free_port()
        self.environ = INHERITED | slack.environment | {"HANDRAIL_LOG_LEVEL": "warning"} | environ
        self.configure(settings)

    def configure(self, settings):
        text = yaml.dump(settings | {"listen": f"127.0.0.1:{self.port}"}, Dumper=_Dumper, sort_keys=False)
        (self.folder / "handrail.yaml").write_text(text)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self):
        """Seconds until /readyz says yes."""
        async with httpx.AsyncClient(trust_env=False) as client:

            async def ready():
                assert self.process.returncode is None, "the bot exited"
                try:
                    return (await client.get(f"{self.url}/readyz")).is_success
                except httpx.TransportError:
                    return False

            began = time.monotonic()
            self.process = await asyncio.create_subprocess_exec(
                *HANDRAIL, "serve", cwd=self.folder, env=self.environ
            )
            await eventually(ready, 180, every=0.03)
            return time.monotonic() - began

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            await self.process.wait()

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def megabytes(self):
        status = dict(
            line.split(":", 1) for line in Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        )
        return int(status["VmRSS"].split()[0]) * 1024 / 1e6

    async def ask(self, text, expected=""):
        """The answer, and the seconds from the request being posted until the answer is."""
        asked = await self.slack.say("alice", "#ops", f"@Handrail {text}")
        answer = await self.slack.wait_for(thread=asked, timeout=60)
        assert expected in answer.text, answer.text
        return answer, answer.posted_at - asked.posted_at


@asynccontextmanager
async def running(settings, *, environ=None, rate_limits=False, channels=()):
    with tempfile.TemporaryDirectory(prefix="handrail-bench-") as folder:
        async with Sandbox(Workspace.including(channels), rate_limits=rate_limits) as slack:
            bot = Bot(
                slack, Path(folder), settings(Path(folder)) if callable(settings) else settings, environ or {}
            )
            try:
                bot.first_start = await bot.start()
                yield bot
            finally:
                await bot.stop()


async def in_turns(*sides, rounds=30):
    """Each side's median. The pause lets the last answer's bookkeeping finish, as between two people's."""
    samples = [[] for _ in sides]
    for _ in range(rounds + 2):
        for side, own in zip(sides, samples, strict=True):
            await asyncio.sleep(0.2)
            own.append(await side())
    return [statistics.median(own[2:]) for own in samples]


def ratio(what, limit, peer, ours, theirs):
    measured = f"{ours / theirs:.2f}×: {ms(ours)} against {ms(theirs)}"
    return Row(what, f"at most {limit:g}× {peer}", measured, ours <= limit * theirs)


def on(cluster, changes):
    return lambda folder: merged(ClusterWorld(cluster, folder).settings, changes)


async def timed(work):
    began = time.monotonic()
    await work
    return time.monotonic() - began


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


def ms(seconds):
    return f"{seconds * 1000:.0f} ms"
