"""Plays a drill in a fresh namespace, through chat or through its kubectl runbook."""

import asyncio
import shlex
import time
import traceback
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from benchmarks.drills import end_state
from benchmarks.drills.drill import Stage
from tests.end_to_end.rig import PATIENCE, on_cluster
from tests.lab.cluster import Cluster, CommandFailed
from tests.world import VERDICT

HOLD = 3
BLOCKED_AFTER = 15
_STARTING = defaultdict(asyncio.Lock)


@dataclass
class Result:
    verdict: str
    seconds: float
    words: str
    follow_up: str | None = None  # the verdict of the rollback or promotion that came next
    faults: tuple[str, ...] = ()


def complaints(drill, result):
    if isinstance(result, BaseException):
        return "".join(traceback.format_exception(result))
    found = list(result.faults)
    if result.verdict != drill.true[0]:
        found.append(f"the verdict is {result.verdict}, not {drill.true[0]}")
    if result.follow_up not in (None, "succeeded"):
        found.append(f"the follow-up ended as {result.follow_up}")
    if drill.says not in result.words:
        found.append(f"it does not say {drill.says!r}")
    return "\n".join([*found, result.words]) if found else None


async def play(drill, folder, *, chat, turn):
    """`turn` is a semaphore. A runbook that blocks gives it back, since it may wait for minutes."""
    folder.mkdir(parents=True)
    async with AsyncExitStack() as stack, AsyncExitStack() as busy:
        await busy.enter_async_context(turn)
        cluster = await stack.enter_async_context(
            Cluster(scraped="error_rate" in drill.config.get("verify", ()))
        )
        world = await stack.enter_async_context(on_cluster(cluster, folder)) if chat else None
        stage = Stage(cluster, folder, drill.workload, world)
        await cluster.apply(_neighbour(cluster), cluster.service("checkout"))
        if world and not drill.bot_starts_late:
            await _start(world, drill)
        await drill.set_up(stage)
        await cluster.ready("neighbour", PATIENCE)
        if world and drill.bot_starts_late:
            await _start(world, drill)
        before = await end_state.snapshot(cluster)

        others = asyncio.create_task(drill.meanwhile(stage) if drill.meanwhile else asyncio.sleep(0))
        stack.callback(others.cancel)
        if world:
            result = await _chat(drill, world)
        else:
            stack.callback((running := asyncio.create_task(_runbook(drill, stage))).cancel)
            if not (await asyncio.wait([running], timeout=BLOCKED_AFTER))[0]:
                await busy.aclose()
            result = await running
        await others
        if drill.afterwards:
            with suppress(CommandFailed):  # the checker will find that it never went out
                await drill.afterwards(stage)
        await busy.aclose()
        result.faults = tuple(await end_state.faults(cluster, drill.workload, drill.end, before))
        return result


def _neighbour(cluster):
    """Another team's workload, on the same image."""
    manifest = cluster.manifest("neighbour", container={"readinessProbe": None})
    manifest["spec"]["selector"]["matchLabels"] = labels = {"name": "neighbour"}
    manifest["spec"]["template"]["metadata"]["labels"] = labels
    return manifest


async def start_alone(world, **config):
    # Alembic keeps its connection in a global, so one process must not migrate two databases at once.
    async with _STARTING[asyncio.get_running_loop()]:
        await world.start(verify={"hold": f"{HOLD}s"}, **config)


async def _start(world, drill):
    await start_alone(world, services={"checkout": {"workload": drill.workload, **drill.config}})


async def _chat(drill, world):
    """Someone approves at once, takes the next step that a verdict offers, and types only for an `outage`."""
    began = time.monotonic()
    answer = await world.ask(drill.message)
    must_type = drill.outage and "approve" in answer.action_ids
    if not (must_type or any(button.label == "Approve" for button in answer.buttons)):
        return Result("refused", answer.posted_at - began, answer.text)
    shown = answer.text
    verdict = await (world.confirm(answer, "checkout") if must_type else world.approve(answer))
    result = Result(verdict_word(verdict), verdict.posted_at - began, f"{shown}\n{verdict.text}")
    offer = {"failed": "rollback", "succeeded": "promote"}.get(result.verdict)
    if offer in verdict.action_ids:
        await world.slack.click("alice", verdict, offer)
        card = await world.hears("", button="approve", thread=answer, after=verdict)
        result.follow_up = verdict_word(await world.approve(card))
    elif "Rolling back now" in verdict.text:
        result.follow_up = verdict_word(await world.hears(VERDICT, thread=answer, after=verdict))
    return result


def verdict_word(verdict):
    found = VERDICT.search(verdict.text)
    return (found[1] or found[2]).split()[-1]


async def _runbook(drill, stage):
    async def run(commands):
        try:
            for command in commands:
                command = command.replace("$IMAGE", f"{stage.cluster.registry}/demo")
                said = await stage.kubectl(*shlex.split(command.replace("$FOLDER", str(stage.folder))))
        except CommandFailed as error:
            return "failed", str(error)
        return "succeeded", said

    began = time.monotonic()
    verdict, words = await run(drill.runbook)
    result = Result(verdict, time.monotonic() - began, words)
    if following := drill.if_failed if verdict == "failed" else drill.if_succeeded:
        result.follow_up, _ = await run(following)
    return result
