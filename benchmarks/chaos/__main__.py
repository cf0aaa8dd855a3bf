"""The fault run: real replicas on PostgreSQL are killed and frozen while people keep working.

    python -m benchmarks.chaos [--operations 2000] [--seed 1] [--unfenced] [--keep FOLDER]

The seed fixes the dice, not the timing, so two runs differ in detail. Exits 1 on any violation.
"""

import argparse
import asyncio
import itertools
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import psycopg

from benchmarks.chaos import checker, disk
from benchmarks.chaos.crowd import Crowd
from benchmarks.chaos.line import Line
from benchmarks.chaos.platform import SETTING, ServedPlatform
from benchmarks.chaos.processes import Process
from bot.sandbox import Channel, Sandbox, Workspace
from bot.store.postgresql import WRITE_LOCK
from tests.lab.cluster import eventually
from tests.postgres import Postgres

REPLICAS = 3
FREEZE = checker.TAKEOVER_LIMIT + 1  # so that waiting for the sleeper would break the limit
SLACK_FAULTS = {"429": 0.02, "drop": 0.01, "drop-after": 0.02, "500-after": 0.005}
# Those that name a write strike the replica that sends the next one.
FAULTS = (
    "freezes with a write in flight",
    "kills after a write, before its receipt",
    "kills with a write in flight",
    "kills at a random moment",
    "freezes at a random moment",
    "cuts of every database connection",
    "cuts of every Slack socket",
    "silences of every open database connection",
    "silences of the platform",
    "times with a full disk",
    "reloads with another policy",
)
LEASES = """
    SELECT lease, lease_until FROM operations WHERE lease IS NOT NULL AND due_at IS NOT NULL
    UNION ALL SELECT lease, lease_until FROM cards WHERE lease IS NOT NULL AND due_at IS NOT NULL
    UNION ALL SELECT lease, lease_until FROM requests WHERE lease IS NOT NULL AND due_at IS NOT NULL
"""
UNFINISHED = """
    SELECT (SELECT count(*) FROM requests WHERE due_at IS NOT NULL)
    + (SELECT count(*) FROM errands WHERE due_at IS NOT NULL AND kind = 'revert')
    + (SELECT count(*) FROM cards WHERE due_at IS NOT NULL AND state != 'previewed')
    + (SELECT count(*) FROM outbox WHERE due_at IS NOT NULL AND priority < 3)
"""
AUDIT = """
    SELECT seq, time, event, operation, action, service, environment, actor, detail, hash
    FROM audit ORDER BY seq
"""


class FaultRun:
    def __init__(self, database, folder, *, operations, seed, fenced=True, faults=None, spacing=25):
        """`faults` are inflicted once each. By default every kind is, one each `spacing` verdicts."""
        self._faults, self._spacing = faults, spacing
        self._url, self._folder, self._operations = database, folder, operations
        self._dice, self._names = random.Random(seed), (f"replica-{n}" for n in itertools.count(1))
        self._quorums = {f"app{n:02}": 1 + n % 2 for n in range(min(30, max(1, operations // 3)))}
        self._gated, self._policy, self._outages = set(list(self._quorums)[::3]), 0, []
        self._groups = {
            f"group{n}": tuple(f"group{n}-{part}" for part in ("worker", "web", "api"))
            for n in range(max(1, len(self._quorums) // 6))
        }
        self._members = {each: 2 for some in self._groups.values() for each in some}
        self._jobs = {f"job{n}": 1 + n % 2 for n in range(len(self._groups))}
        workspace = Workspace.default()
        workspace.channels |= {
            f"C0{n.upper()}": Channel(f"C0{n.upper()}", n) for n in self._quorums | self._groups | self._jobs
        }
        self._slack = Sandbox(workspace, rate_limits=False, echo=False, resend_after=(0, 1, 2, 4, 8, 8, 8, 8))
        self._platform, self._seed = ServedPlatform(seed, fenced=fenced), seed
        for service in self._quorums:
            self._platform.simulation.seed(service, env={SETTING: "5"})
        for job in self._jobs:
            self._platform.simulation.schedule(job)
        self.evidence = checker.Evidence(approvers=("bob", "carol"), audit_key=f"key-of-run-{seed}")
        self._crowd = Crowd(self._slack, self._platform.simulation, self.evidence, seed, operations)
        self._replicas, self._healthy, self._recoveries = {}, set(), []
        self.counts = Counter()

    async def run(self):
        async with AsyncExitStack() as stack:
            self._line = stack.enter_context(Line(self._url))
            await stack.enter_async_context(self._slack)
            await stack.enter_async_context(self._platform)
            self._database = await stack.enter_async_context(
                await psycopg.AsyncConnection.connect(self._url, autocommit=True)
            )
            stack.callback(lambda: [each.kill() for each in self._replicas.values()])
            await asyncio.gather(*(self._start_replica() for _ in range(REPLICAS)))
            await self._slack.connected(REPLICAS, 30)
            await self._install_disk()
            began = time.monotonic()
            self._slack.faults.randomly(SLACK_FAULTS, self._seed)
            timing = asyncio.create_task(self._time_takeovers())
            stack.callback(timing.cancel)
            faults = asyncio.create_task(self._make_trouble())
            stack.callback(faults.cancel)
            work = asyncio.gather(
                *(
                    self._crowd.work(name, quorum, name in self._gated)
                    for name, quorum in (self._quorums | self._jobs).items()
                ),
                *(self._crowd.work_on_group(*each) for each in self._groups.items()),
            )
            stack.callback(work.cancel)
            await asyncio.wait([work, faults], return_when=asyncio.FIRST_COMPLETED)
            if faults.done():
                faults.result()
            await work
            faults.cancel()
            self._platform.ambush = None
            await self._database.execute(disk.FREE)
            await asyncio.gather(*self._recoveries)
            await self._settle()
            await self._crowd.deny_the_rest()
            await self._settle()
            if timing.done():
                timing.result()
            self.seconds = time.monotonic() - began
            await self._collect()
        return self

    async def _install_disk(self):
        async with self._database.transaction():  # behind the bot's own write lock, or the two could deadlock
            await self._database.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
            await self._database.execute(disk.INSTALL)

    def _config(self, name):
        verify = {"hold": f"{checker.HOLD}s", "timeout": f"{checker.TIMEOUT}s"}
        gate = {"verify": {"error_rate": {"max": "2%"}}}
        fixes = {"resources": {"memory": {"max": "64Gi"}}, "settings": {SETTING: {"min": 1, "max": 50}}}
        jobs = {
            job: {"approvals": quorum, "workload": f"cronjob/{job}"} for job, quorum in self._jobs.items()
        }
        return {
            "database": self._line.url,
            "listen": "127.0.0.1:0",
            "slack": {"audit_channel": "C0AUDIT000"},
            "models": {"embedded": {"enabled": False}},
            "backends": {"main": {"kind": "remote", "url": self._platform.url, "replica": name}},
            "environments": {"production": {"approvers": ["S0ONCALL00"], "approval_expiry": self._expiry}},
            "defaults": {"replicas": {"max": 10}, "verify": verify, "charts": False} | fixes,
            "services": {
                service: {"approvals": quorum} | (gate if service in self._gated else {})
                for service, quorum in (self._quorums | self._members).items()
            }
            | jobs,
            "groups": {name: {"services": list(services)} for name, services in self._groups.items()},
        }

    @property
    def _expiry(self):
        return f"{900 + self._policy}s"

    async def _start_replica(self):
        name = next(self._names)
        config = self._config(name)
        environ = self._slack.environment | {"HANDRAIL_AUDIT_KEY": self.evidence.audit_key}
        self._replicas[name] = Process(self._folder, name, config, environ, "benchmarks.chaos.replica")
        await self._replicas[name].listening(120)
        self._healthy.add(name)

    async def _make_trouble(self):
        order, due = list(self._faults or FAULTS), 0
        while True:
            for fault in order:
                # By progress and not by time, so that a slow machine gets no more faults than a fast one.
                due += self._spacing
                while len(self._healthy) < 2 or len(self._crowd.verdicts) < due:
                    await asyncio.sleep(0.1)
                if dead := [
                    each.ending
                    for name, each in self._replicas.items()
                    if name in self._healthy and not each.alive
                ]:
                    raise RuntimeError(f"A replica died by itself: {dead}")
                await self._inflict(fault)
                self.counts[fault] += 1
                await asyncio.sleep(self._dice.uniform(0, 1))
            if self._faults:
                return
            self._dice.shuffle(order)

    async def _inflict(self, fault):
        strike = self._freeze if fault.startswith("freezes") else self._kill
        if "open database" in fault:
            self._outages.append((time.monotonic(), time.monotonic() + 12))
            self._line.silence()
        elif "platform" in fault:
            self.evidence.platform_silent.append((time.time(), time.time() + 40))
            self._platform.go_silent(seconds=20, calls=5)
        elif "disk" in fault:
            await self._fill_disk()
        elif "reloads" in fault:
            await self._reload()
        elif "database" in fault:
            await self._rows(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        elif "Slack" in fault:
            await self._slack.drop_connections()
        elif "random" in fault:
            strike(self._dice.choice(sorted(self._healthy)))
        else:
            struck = asyncio.Event()

            def ambush(name):
                if name not in self._healthy:
                    self._platform.ambush = ambush
                    return None, None
                struck.set()
                # A write in flight is held until long after the takeover, and only then let through.
                if "in flight" in fault:
                    strike(name)
                    self._recoveries.append(held := asyncio.create_task(asyncio.sleep(FREEZE)))
                    return held, None
                return asyncio.sleep(0), lambda: strike(name)

            self._platform.ambush = ambush
            await struck.wait()

    async def _fill_disk(self):
        self._outages.append((time.monotonic(), time.monotonic() + 6))
        await self._database.execute(disk.FILL)
        await asyncio.sleep(2)
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=10) as http:
            for name in sorted(self._healthy):
                if (await http.get(f"{self._replicas[name].url}/readyz?exclude=slack")).status_code != 503:
                    self.evidence.other.append(f"{name} was ready on a full disk")
        await asyncio.sleep(3)
        await self._database.execute(disk.FREE)

    async def _reload(self):
        self._policy += 1
        for name, replica in self._replicas.items():
            replica.configure(self._config(name))
        recorded = (
            f"SELECT 1 FROM audit WHERE event = 'configured' AND strpos(detail, '\"{self._expiry}\"') > 0"
        )
        await eventually(lambda: self._rows(recorded), every=1)

    def _kill(self, name):
        self._healthy.discard(name)
        self._replicas[name].kill()
        self._recoveries.append(asyncio.create_task(self._start_replica()))

    def _freeze(self, name):
        async def thaw():
            await asyncio.sleep(FREEZE)
            self._replicas[name].thaw()
            self._healthy.add(name)

        self._healthy.discard(name)
        self._replicas[name].freeze()
        self._recoveries.append(asyncio.create_task(thaw()))

    async def _time_takeovers(self):
        """From a holder's last sign of life until its lease is gone, for each lease that it let lapse."""
        known = {}
        while True:
            held, now = dict(await self._rows(LEASES)), time.monotonic()
            for token, (until, since) in list(known.items()):
                if held.get(token) != until:
                    del known[token]
                    if now - since > 7:  # a live holder renews well before that
                        outage = any(start < now and since < end for start, end in self._outages)
                        (self.evidence.resumptions if outage else self.evidence.takeovers).append(now - since)
            for token, until in held.items():
                known.setdefault(token, (until, now))
            await asyncio.sleep(0.2)

    async def _settle(self):
        """Until all is answered and sent, but for the paced lines: progress and the audit channel."""
        for _ in range(180):
            await asyncio.sleep(0.5)
            if await self._rows(UNFINISHED) == [(0,)]:
                return
        self.evidence.other.append("Requests or messages were still waiting 90 s after the last fault")

    async def _rows(self, query):
        return await (await self._database.execute(query)).fetchall()

    async def _collect(self):
        evidence = self.evidence
        evidence.writes, evidence.said = self._platform.ledger, self._crowd.chat()
        evidence.pods = self._platform.pods(self._quorums | self._members)
        evidence.audit = [list(row) for row in await self._rows(AUDIT)]
        evidence.other += self._slack.violations
        evidence.other += [
            f"{name} died by itself" for name in self._healthy if not self._replicas[name].alive
        ]
        outcomes = Counter(call.outcome for call in self._slack.calls())
        self.counts += self._crowd.counts + self._platform.counts
        self.counts["Slack calls answered 429"] = outcomes["429"]
        self.counts["Slack answers lost"] = outcomes["drop"] + outcomes["drop-after"] + outcomes["500-after"]
        self.counts["copies deleted by a woken replica"] = len(self._slack.calls("chat.delete"))
        self.endings = Counter(self._crowd.verdicts.values())
        if (done := sum(bool(each.operation) for each in evidence.asked)) < self._operations:
            evidence.other.append(f"Only {done} of {self._operations} operations were previewed")
        (self._folder / "chat.txt").write_text(self._slack.transcript())

    def report(self, violations):
        evidence, takeovers = self.evidence, self.evidence.takeovers
        lines = [
            f"{self._operations} operations, {REPLICAS} replicas, seed {self._seed}, {self.seconds:.0f} s",
            "verdicts: " + ", ".join(f"{count} {name}" for name, count in self.endings.most_common()),
            f"{len(evidence.writes)} writes, {len(evidence.audit)} audit entries",
            f"{len(takeovers)} takeovers: median {statistics.median(takeovers or [0]):.1f} s, "
            f"longest {max(takeovers, default=0):.1f} s, limit {checker.TAKEOVER_LIMIT} s",
            f"{len(evidence.resumptions)} more while the database was silent or full: "
            f"longest {max(evidence.resumptions, default=0):.1f} s, limit {checker.RESUME_LIMIT} s",
            "",
            *(f"{count:6} {name}" for name, count in self.counts.items()),
            "",
        ]
        for kind, found in violations.items():
            lines += [f"{len(found):6} {kind}", *(f"         {each}" for each in found[:5])]
        return "\n".join([*lines, "", "FAILED" if any(violations.values()) else "PASSED"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--operations", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unfenced", action="store_true", help="the platform takes late writes: must fail")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the logs and the chat here")
    asked = parser.parse_args()
    if asked.operations < 1:
        parser.error("--operations must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no replica is left behind
    with Postgres() as server, tempfile.TemporaryDirectory() as scratch:
        (folder := (asked.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        options = {"operations": asked.operations, "seed": asked.seed, "fenced": not asked.unfenced}
        run = asyncio.run(FaultRun(server.new_database(), folder, **options).run())
    violations = checker.check(run.evidence)
    print(run.report(violations))
    return int(any(violations.values()))


if __name__ == "__main__":
    sys.exit(main())
