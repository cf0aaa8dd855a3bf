"""How many requests one process answers each second, when they come faster than that."""

import asyncio
import time

from benchmarks.speed.rig import SIMULATED, Row, ms, running

TARGET, OFFERED, SECONDS = 150, 250, 10
CHANNELS = [f"C0TEAM{number:04}" for number in range(50)]


async def _answered(channels):
    async with running(SIMULATED, channels=channels) as bot:
        slack = bot.slack
        for channel in channels:
            await slack.command("alice", channel, "status checkout")
        await _posted(slack, len(channels))
        began, sent = time.monotonic(), []
        for number in range(OFFERED * SECONDS):
            await asyncio.sleep(began + number / OFFERED - time.monotonic())
            sent.append(
                asyncio.create_task(
                    slack.command("alice", channels[number % len(channels)], "status checkout")
                )
            )
        await asyncio.gather(*sent)
        await _posted(slack, len(channels) + len(sent))
        answers = [each for each in slack.messages() if each.from_bot][len(channels) :]
        assert len(answers) == len(sent) and all("is healthy" in each.text for each in answers)
        return len(sent) / (max(each.posted_at for each in answers) - began), max(slack.ack_latencies)


async def _posted(slack, count):
    async with asyncio.timeout(300):
        while len(slack.calls("chat.postMessage")) < count:
            await asyncio.sleep(0.25)


async def run():
    (rate, ack), (in_one, _) = await _answered(CHANNELS), await _answered(CHANNELS[:1])
    yield Row(
        "Requests answered each second by one process",
        f"{TARGET}, with acks inside 3 s",
        f"{rate:.0f}, the slowest ack {ms(ack)}; {in_one:.0f} if all are in one channel",
        rate >= TARGET and ack < 3,
    )
