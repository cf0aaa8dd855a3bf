"""What every backend promises. Tests may ask what a backend can do, and never which one it is.

Real pods are slow to start, so each test follows one service through several related promises.
"""

import asyncio
import re
import socket
from contextlib import aclosing
from datetime import timedelta

import pytest

from backends.contract import (
    BackendError,
    Deploy,
    Observation,
    Prepared,
    PromoteCanary,
    Refused,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    Stale,
    StartCanary,
    Undo,
    UnknownRevision,
    Unreachable,
)
from tests.backends.contract.driver import Journal, apply, carry_out, follow
from tests.backends.contract.worlds import WORLDS
from tests.lab.cluster import eventually


@pytest.fixture(params=WORLDS)
async def world(request, tmp_path):
    async with request.param(tmp_path) as started:
        yield started


class LeaseLost(Exception):
    pass


def deploy(world, name):
    return Deploy(revision=world.revision(name))


async def settled(world):
    async def probe():
        seen = await world.binding.observer.observe()
        return seen.settled and seen.live.ready and seen

    return await eventually(probe, every=0.1)


async def test_a_release_is_deployed_read_and_restored(world):
    binding, first = world.binding, await settled(world)
    assert Observation.model_validate_json(first.model_dump_json()) == first
    assert (first.live.version.revision, first.live.desired) == (world.revision("v1"), 1)
    assert first.live.version.release and first.live.version.config and first.live.ready[0].ready_since
    assert all(finding.ok for finding in await world.backend.check([world.target]))
    assert not (await binding.prepare(deploy(world, "v1"))).steps

    plan, second = await carry_out(binding, deploy(world, "v2"))
    assert (plan.before, plan.after, plan.verify) == (world.revision("v1"), world.revision("v2"), "rollout")
    assert await world.truth() == ("v2", 1)
    assert (second.identity, second.previous) == (first.identity, ())
    assert second.generation >= first.generation
    old, new = first.live.version, second.live.version
    assert new.release != old.release and new.rollout != old.rollout and new.config == old.config
    assert plan.version.release in (None, new.release)
    assert binding.observer.compare(old, new) and not binding.observer.compare(new, new)
    assert not (await binding.prepare(deploy(world, "v2"))).steps

    if binding.logs:
        streams = (await binding.logs.read(timedelta(hours=1), 100_000)).streams
        assert any("starting" in line for stream in streams for line in stream.lines)
        for stream in streams:
            assert len(stream.lines) == len(stream.times) and list(stream.times) == sorted(stream.times)
            assert len(set(map(len, stream.times))) <= 1 and not any("\n" in line for line in stream.lines)
        few = (await binding.logs.read(timedelta(hours=1), 60)).streams
        assert sum(len(line) for stream in few for line in stream.lines) <= 60

    _, third = await carry_out(binding, Restore(version=old, keep_edits_since=new))
    assert await world.truth() == ("v1", 1)
    assert third.live.version.release == old.release


async def test_a_crash_is_explained_and_the_old_release_keeps_serving(world):
    binding, good = world.binding, (await settled(world)).live.version
    plan = await binding.prepare(deploy(world, "crash"))

    def hopeless(seen):
        return any(t and t.hopeless for t in (seen.trouble, *(each.trouble for each in seen.live.instances)))

    _, seen = await follow(binding, plan, await apply(binding, plan), lambda _, seen: hopeless(seen))
    assert not seen.settled and not seen.live.ready
    assert [(old.version.release, len(old.ready)) for old in seen.previous] == [(good.release, 1)]
    evidence = await binding.observer.explain(next(iter(seen.live.instances), None))
    assert "DATABASE_URL is not set" in evidence.log_tail

    back = await binding.prepare(Restore(version=good))
    assert back.replaces_instances is False
    survivor = seen.previous[0].ready[0].name
    receipts = await apply(binding, back)
    _, seen = await follow(
        binding, back, receipts, lambda standing, _: standing.state == "live" or not back.steps
    )
    assert await world.truth() == ("v1", 1)
    assert survivor in [each.name for cohort in (seen.live, *seen.previous) for each in cohort.ready]


async def test_scale_and_its_undo(world):
    binding, before = world.binding, await world.binding.observer.observe()
    plan, seen = await carry_out(binding, Scale(replicas=2))
    assert (plan.verify, await world.truth(), len(seen.live.ready)) == ("count", ("v1", 2), 2)
    assert seen.live.version.rollout == before.live.version.rollout
    assert not (await binding.prepare(Scale(replicas=2))).steps
    await carry_out(binding, Undo(record=plan.undo))
    assert await world.truth() == ("v1", 1)

    waiting = await binding.prepare(Scale(replicas=2))
    await world.scale(3)
    with pytest.raises(Stale):
        await binding.prepare(Undo(record=plan.undo))
    with pytest.raises(Stale):
        await apply(binding, waiting)
    assert await world.truth() == ("v1", 3)


async def test_restart_replaces_instances_and_nothing_else(world):
    before = await settled(world)
    _, after = await carry_out(world.binding, Restart())
    old, new = before.live.version, after.live.version
    assert (new.release, new.config) == (old.release, old.config) and new.rollout != old.rollout
    assert after.live.ready[0].name != before.live.ready[0].name


async def test_a_canary_runs_beside_the_main_instances_or_is_refused(world):
    binding = world.binding
    if not binding.handles(StartCanary):
        for change in (StartCanary(revision=world.revision("v2"), count=1), PromoteCanary()):
            with pytest.raises(Refused):
                await binding.prepare(change)
        return
    await settled(world)
    plan = await binding.prepare(StartCanary(revision=world.revision("v2"), count=1))
    standing, seen = await follow(
        binding, plan, await apply(binding, plan), lambda _, seen: seen.canary and seen.canary.ready
    )
    assert (plan.verify, standing.state, seen.canary.version.revision) == ("canary", "live", "v2")
    _, seen = await carry_out(binding, RemoveCanary())
    assert (seen.canary, await world.truth()) == (None, ("v1", 1))

    await apply(binding, await binding.prepare(StartCanary(revision=world.revision("v3"), count=1)))
    _, seen = await carry_out(binding, PromoteCanary())
    assert (seen.canary, await world.truth()) == (None, ("v3", 1))


async def test_nothing_is_written_before_its_intent_or_against_a_moved_workload(world):
    binding = world.binding
    with pytest.raises(UnknownRevision) as unknown:
        await binding.prepare(deploy(world, "nope"))
    assert world.revision("v1") in unknown.value.known
    plan = await binding.prepare(deploy(world, "v2"))
    assert Prepared.model_validate_json(plan.model_dump_json()) == plan

    async def lose_the_lease(_):
        raise LeaseLost

    with pytest.raises(LeaseLost):
        await apply(binding, plan, Journal(lose_the_lease))
    assert await world.truth() == ("v1", 1)

    await world.delete()
    with pytest.raises(Refused):
        await binding.prepare(deploy(world, "v2"))
    await world.recreate()
    with pytest.raises(Stale):
        await apply(binding, plan)

    plan, journal = await binding.prepare(deploy(world, "v2")), Journal()
    await world.deploy("v3")
    with pytest.raises(Stale):
        await apply(binding, plan, journal)
    assert not journal.intents


async def test_another_process_can_tell_whether_a_write_landed(world):
    plan, heir = await world.binding.prepare(deploy(world, "v2")), world.open().bind(world.target)
    [step], answers = plan.steps, []

    async def freeze_and_be_taken_over(tries):
        if tries > 1:
            raise LeaseLost
        answers.append(await heir.writer.landed(step, frozen.operation, frozen.intents[0]))
        if answers != ["no"]:
            raise LeaseLost  # "unknown" promises nothing about the frozen worker

    frozen = Journal(freeze_and_be_taken_over)
    with pytest.raises((LeaseLost, Stale)):
        await world.binding.writer.apply(step, frozen.attempt)
    assert answers in (["no"], ["unknown"])
    assert await world.truth() == ("v1", 1)

    journal = Journal()
    await heir.writer.apply(step, journal.attempt)
    receipt = await world.binding.writer.landed(step, journal.operation, journal.intents[-1])
    assert isinstance(receipt, dict)
    await follow(world.binding, plan, [receipt], lambda standing, _: standing.state == "live")

    await world.deploy("v3")
    await follow(world.binding, plan, [receipt], lambda standing, _: standing.state == "superseded")
    assert await heir.writer.landed(step, journal.operation, journal.intents[-1]) != "no"


async def test_watch_gives_the_state_then_outside_changes_and_failures(world):
    async with aclosing(world.backend.watch([world.target])) as sightings, asyncio.timeout(60):
        first = await anext(sightings)
        assert (first.target, first.seen.live.version.revision) == (world.target, world.revision("v1"))
        await world.deploy("v2")
        async for sighting in sightings:
            assert sighting.seen.generation >= first.seen.generation
            if sighting.seen.live.version.revision == world.revision("v2"):
                break
        await world.delete()
        async for sighting in sightings:
            if isinstance(sighting.seen, BackendError):
                break
        assert isinstance(sighting.seen, Refused)


async def test_a_platform_that_is_down_says_so(world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        backend = world.cut_off(f"https://127.0.0.1:{deaf.getsockname()[1]}")
        binding = backend.bind(world.target)
        for call in (binding.observer.observe, lambda: binding.prepare(Scale(replicas=2))):
            with pytest.raises(Unreachable) as error:
                await call()
            assert re.fullmatch(r"[A-Z].+\. [A-Z].+\.", str(error.value))  # the cause, then the next step
        assert (await binding.observer.explain(None)).log_tail == ""
        assert any(not finding.ok and finding.fix for finding in await backend.check([world.target]))
        async with aclosing(backend.watch([world.target])) as sightings:
            assert isinstance((await anext(sightings)).seen, Unreachable)
