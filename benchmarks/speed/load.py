"""Acks under load, ten megabytes of logs, and fifty rollouts at once."""

import asyncio
import sys
import time
from statistics import median

from backends.contract import LogStream
from backends.redaction import Redactor
from benchmarks.speed.rig import INHERITED, SIMULATED, Row, ms, on, p99, running, timed
from bot.domain.log_text import page, readable
from bot.sandbox import Sandbox
from tests.lab.cluster import Cluster
from tests.world import merged

RATE, SECONDS = 100, 10
# 4 pods write 2.7 MB each, with a secret on every 50th line, so the 10 MB limit is what stops the read.
CHATTY = (
    'awk \'BEGIN { for (i = 0; i < 17000; i++) printf "level=info msg=\\"request served\\" method=GET '
    "path=/api/v2/orders/%d status=200 duration_ms=%d trace_id=4bf92f3577b34da6a3ce929d%08d "
    'region=eu-west-1 %s\\n", '
    'i, i % 97, i, i % 50 ? "cache=hit" : "password=swordfish" i }\'; exec /bin/app'
)


async def acks_until(slack, text, rate, until):
    """Seconds to each ack. Requests go out on schedule, whether or not earlier ones were acked."""
    known, began, sent = len(slack.acks), time.monotonic(), []
    while not until(len(sent)):
        await asyncio.sleep(began + len(sent) / rate - time.monotonic())
        sent.append(asyncio.create_task(slack.command("alice", "#ops", text)))
    await asyncio.gather(*sent)
    return [ack.seconds for ack in slack.acks[known:] if ack.kind == "command"]


async def acks():
    def enough(count):
        return count >= RATE * SECONDS

    async with Sandbox(rate_limits=False) as slack:
        bare = await asyncio.create_subprocess_exec(
            sys.executable,
            "-m",
            "benchmarks.speed.bare_bolt",
            env=INHERITED | slack.environment,
            stdout=asyncio.subprocess.DEVNULL,
        )
        try:
            await slack.connected(timeout=30)
            await slack.command("alice", "#ops", "warm up")
            baseline = await acks_until(slack, "status checkout", RATE, enough)
        finally:
            bare.kill()
            await bare.wait()
    async with running(SIMULATED) as bot:
        await bot.ask("status checkout")
        ours = await acks_until(bot.slack, "status checkout", RATE, enough)
        began = time.monotonic()
        while len(bot.slack.calls("chat.postMessage")) <= len(ours) and time.monotonic() - began < 120:
            await asyncio.sleep(0.5)
        answered = len(bot.slack.calls("chat.postMessage")) - 1
    measured = (
        f"p99 {ms(p99(ours))}, bare Bolt {ms(p99(baseline))}; {answered} of {len(ours)} answered, the "
        f"last {time.monotonic() - began:.0f} s after the load"
    )
    yield Row(
        f"Ack, request stored, at {RATE} a second",
        "p99 under 100 ms",
        measured,
        p99(ours) < 0.1 and answered == len(ours),
    )


async def logs():
    async with Cluster() as cluster:
        await cluster.create("checkout", replicas=4, container={"command": ["/bin/sh", "-c", CHATTY]})
        async with running(on(cluster, {})) as bot:
            await bot.ask("status checkout")
            pods = [pod["metadata"]["name"] for pod in await cluster.pods("checkout")]
            took, fetches, during = [], [], []
            for _ in range(7):
                reading = asyncio.create_task(bot.ask("logs checkout", "cut to stay within 10 MB"))
                during += await acks_until(bot.slack, "help", 20, lambda _, reading=reading: reading.done())
                took.append((await reading)[1])
                await asyncio.sleep(1)
                fetching = asyncio.gather(*(cluster.kubectl("logs", pod, "--timestamps") for pod in pods))
                fetched = asyncio.create_task(timed(fetching))
                await acks_until(bot.slack, "help", 20, lambda _, fetched=fetched: fetched.done())
                fetches.append(await fetched)
                await asyncio.sleep(1)
    alone = await timed(asyncio.to_thread(_redact_and_page, fetching.result()))
    ours, theirs = median(took), median(fetches)
    yield Row(
        "10 MB of logs, redacted and paged",
        "at most 1.2× `kubectl logs`, acks unaffected",
        f"{ours / theirs:.2f}×: {ours:.2f} s against {theirs:.2f} s; redacting and paging alone take "
        f"{alone:.2f} s; acks meanwhile p99 {ms(p99(during))}",
        ours <= 1.2 * theirs and p99(during) < 0.1,
    )


def _redact_and_page(logs):
    rows = [[line.split(" ", 1) for line in log.splitlines()] for log in logs]
    streams = [
        LogStream(str(n), [text for _, text in each], [at for at, _ in each]) for n, each in enumerate(rows)
    ]
    page(readable(streams, Redactor(), None)[0], 1)


async def rollouts():
    names = [f"service-{number}" for number in range(50)]
    settings = merged(SIMULATED, {"defaults": {"verify": {"hold": "5s"}}}) | {
        "services": {name: {} for name in names}
    }
    async with running(settings, rate_limits=True) as bot:
        slack = bot.slack
        cards = []
        for name in names:
            cards.append((await bot.ask(f"deploy {name} v2 to production", "Who may approve"))[0])
            await asyncio.sleep(1)
        known, began = len(slack.calls()), time.monotonic()
        await asyncio.gather(*(slack.click("bob", card, "approve") for card in cards))
        verdicts = [await slack.wait_for("succeeded after", thread=card, timeout=300) for card in cards]
        last = max(verdict.posted_at for verdict in verdicts) - began
        calls = slack.calls()[known:]
    throttled = sum(call.outcome in ("429", "ratelimited") for call in calls)
    measured = (
        f"{len(verdicts)} of 50 in one channel, the last after {last:.0f} s; {throttled} of {len(calls)} "
        "calls got a 429"
    )
    yield Row(
        "50 rollouts at once", "every verdict delivered, inside Slack's limits", measured, len(verdicts) == 50
    )
