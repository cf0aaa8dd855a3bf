"""What every backend promises. Tests may ask what a backend can do, and never which one it is.

Real pods are slow to start, so each test follows one service through several related promises. Of a
change that the backend's table lacks, the only promise is that it is refused.
"""

import asyncio
import re
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import ClassVar

import pytest
import pytest_asyncio

from backends.contract import (
    Backend,
    BackendError,
    Change,
    ChangeStatus,
    Deploy,
    Observation,
    Prepared,
    PromoteCanary,
    Refused,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    SetFields,
    Stale,
    StartCanary,
    Undo,
    UnknownRevision,
    Unreachable,
    WatchEvent,
)
from backends.testing.driver import PATIENCE_SECONDS, Journal, apply, carry_out, follow, wait_for
from backends.testing.world import World


class LeaseLost(Exception):
    pass


@dataclass(frozen=True)
class _Sample:
    """A change for the promises that hold of any write."""

    change: Change
    overwrite: Callable[[], Awaitable[None]]  # someone else sets the same thing to another value


def _sample(world: World) -> _Sample | None:
    if world.own_change:
        return _Sample(world.own_change, world.overwrite_own_change)
    samples = (
        _Sample(_deploy(world, "v2"), partial(world.deploy, "v3")),
        _Sample(Scale(replicas=2), partial(world.scale, 3)),
        _Sample(SetFields(fields={world.field: "ours"}), partial(world.write_field, "theirs")),
    )
    found = next((each for each in samples if world.binding.handles(type(each.change))), None)
    assert found or not world.binding.writer.changes, (
        "No write would be tested. Set the world's `own_change`."
    )
    return found


def _deploy(world: World, name: str) -> Deploy:
    return Deploy(revision=world.revision(name))


async def _handles(world: World, change: Change) -> bool:
    """Having checked that it is refused if not."""
    if world.binding.handles(type(change)):
        return True
    with pytest.raises(Refused):
        await world.binding.prepare(change)
    return False


async def _is_untouched(world: World) -> bool:
    has_field = world.binding.handles(SetFields) and await world.read_field() is not None
    has_own = world.own_change is not None and await world.has_own_change()
    return await world.truth() == ("v1", 1) and not has_field and not has_own


async def _settled(world: World) -> Observation:
    return await wait_for(world.binding.observer.observe, lambda seen: seen.settled and seen.live.ready)


@asynccontextmanager
async def _watching(backend: Backend, world: World) -> AsyncIterator[AsyncIterator[WatchEvent]]:
    events = backend.watch([world.target])
    try:
        yield events
    finally:
        if isinstance(events, AsyncGenerator):
            await events.aclose()


def _is_live(status: ChangeStatus, _: Observation) -> bool:
    return status.state == "live"


def _is_superseded(status: ChangeStatus, _: Observation) -> bool:
    return status.state == "superseded"


@pytest.mark.asyncio
class BackendContract:
    """Subclass it under a name that starts with `Test`, and set `world_class`."""

    world_class: ClassVar[type[World]]

    @pytest_asyncio.fixture
    async def world(self, tmp_path: Path) -> AsyncIterator[World]:
        async with self.world_class(tmp_path) as started:
            yield started

    async def test_a_release_is_deployed_read_and_restored(self, world: World) -> None:
        binding, first = world.binding, await _settled(world)
        assert Observation.model_validate_json(first.model_dump_json()) == first
        assert (first.live.version.revision, first.live.desired) == (world.revision("v1"), 1)
        assert first.live.version.release and first.live.version.config and first.live.ready[0].ready_since
        assert all(finding.ok for finding in await world.backend.check([world.target]))

        if binding.logs:
            streams = (await binding.logs.read(timedelta(hours=1), 100_000)).streams
            assert any(world.startup_line in line for stream in streams for line in stream.lines)
            for stream in streams:
                assert len(stream.lines) == len(stream.times) and list(stream.times) == sorted(stream.times)
                assert len(set(map(len, stream.times))) <= 1 and not any(
                    "\n" in line for line in stream.lines
                )
            few = (await binding.logs.read(timedelta(hours=1), 60)).streams
            assert sum(len(line) for stream in few for line in stream.lines) <= 60

        if not await _handles(world, _deploy(world, "v1")):
            return
        with pytest.raises(UnknownRevision) as unknown:
            await binding.prepare(_deploy(world, "nope"))
        assert world.revision("v1") in unknown.value.known
        assert not (await binding.prepare(_deploy(world, "v1"))).steps
        plan, second = await carry_out(binding, _deploy(world, "v2"))
        assert (plan.before, plan.after, plan.verify) == (
            world.revision("v1"),
            world.revision("v2"),
            "rollout",
        )
        assert await world.truth() == ("v2", 1)
        assert (second.identity, second.previous) == (first.identity, ())
        assert second.generation >= first.generation
        old, new = first.live.version, second.live.version
        assert new.release != old.release and new.rollout != old.rollout and new.config == old.config
        assert plan.version and plan.version.release in (None, new.release)
        assert binding.observer.compare(old, new) and not binding.observer.compare(new, new)
        assert not (await binding.prepare(_deploy(world, "v2"))).steps

        if not await _handles(world, restore := Restore(version=old, keep_edits_since=new)):
            return
        _, third = await carry_out(binding, restore)
        assert await world.truth() == ("v1", 1)
        assert third.live.version.release == old.release

    async def test_a_crash_is_explained_and_the_old_release_keeps_serving(self, world: World) -> None:
        binding, good = world.binding, (await _settled(world)).live.version
        if not await _handles(world, crash := _deploy(world, "crash")):
            return
        plan = await binding.prepare(crash)

        def hopeless(seen: Observation) -> bool:
            return any(
                t and t.hopeless for t in (seen.trouble, *(each.trouble for each in seen.live.instances))
            )

        _, seen = await follow(binding, plan, await apply(binding, plan), lambda _, seen: hopeless(seen))
        assert not seen.settled and not seen.live.ready
        assert [(old.version.release, len(old.ready)) for old in seen.previous] == [(good.release, 1)]
        evidence = await binding.observer.explain(next(iter(seen.live.instances), None))
        assert world.crash_line in evidence.log_tail

        if not await _handles(world, Restore(version=good)):
            return
        back = await binding.prepare(Restore(version=good))
        assert back.replaces_instances is False
        survivor = seen.previous[0].ready[0].name
        receipts = await apply(binding, back)
        _, seen = await follow(
            binding, back, receipts, lambda status, _: status.state == "live" or not back.steps
        )
        assert await world.truth() == ("v1", 1)
        assert survivor in [each.name for cohort in (seen.live, *seen.previous) for each in cohort.ready]

    async def test_scale_and_its_undo(self, world: World) -> None:
        if not await _handles(world, Scale(replicas=2)):
            return
        binding, before = world.binding, await world.binding.observer.observe()
        plan, seen = await carry_out(binding, Scale(replicas=2))
        assert (plan.verify, await world.truth(), len(seen.live.ready)) == ("count", ("v1", 2), 2)
        assert seen.live.version.rollout == before.live.version.rollout
        assert not (await binding.prepare(Scale(replicas=2))).steps
        assert plan.undo
        undo = Undo(record=plan.undo)
        await carry_out(binding, undo if await _handles(world, undo) else Scale(replicas=1))
        assert await world.truth() == ("v1", 1)

        waiting = await binding.prepare(Scale(replicas=2))
        await world.scale(3)
        with pytest.raises(Stale if binding.handles(Undo) else Refused):
            await binding.prepare(undo)
        with pytest.raises(Stale):
            await apply(binding, waiting)
        assert await world.truth() == ("v1", 3)

    async def test_a_field_is_set_and_put_back(self, world: World) -> None:
        binding = world.binding
        change, removal = SetFields(fields={world.field: "ours"}), SetFields(fields={world.field: None})
        if not await _handles(world, change):
            return
        before = await _settled(world)
        assert not (await binding.prepare(removal)).steps
        plan, seen = await carry_out(binding, change)
        assert (plan.verify, await world.read_field(), len(plan.differences)) == ("write", "ours", 1)
        assert plan.before != plan.after and Prepared.model_validate_json(plan.model_dump_json()) == plan
        assert (seen.live.version.rollout, await world.truth()) == (before.live.version.rollout, ("v1", 1))
        assert not (await binding.prepare(change)).steps
        assert plan.undo
        undo = Undo(record=plan.undo)
        await carry_out(binding, undo if await _handles(world, undo) else removal)
        assert await world.read_field() is None

        waiting = await binding.prepare(change)
        await world.write_field("theirs")
        await follow(binding, plan, [], _is_superseded)
        with pytest.raises(Stale if binding.handles(Undo) else Refused):
            await binding.prepare(undo)
        with pytest.raises(Stale):
            await apply(binding, waiting)
        assert await world.read_field() == "theirs"
        await carry_out(binding, removal)
        assert await world.read_field() is None

    async def test_restart_replaces_instances_and_nothing_else(self, world: World) -> None:
        if not await _handles(world, Restart()):
            return
        before = await _settled(world)
        _, after = await carry_out(world.binding, Restart())
        old, new = before.live.version, after.live.version
        assert (new.release, new.config) == (old.release, old.config) and new.rollout != old.rollout
        assert after.live.ready[0].name != before.live.ready[0].name

    async def test_a_canary_runs_beside_the_main_instances(self, world: World) -> None:
        binding, start = world.binding, StartCanary(revision=world.revision("v2"), count=1)
        promotes, removes = await _handles(world, PromoteCanary()), await _handles(world, RemoveCanary())
        if not await _handles(world, start):
            return
        await _settled(world)
        plan = await binding.prepare(start)
        status, seen = await follow(
            binding, plan, await apply(binding, plan), lambda _, seen: seen.canary and seen.canary.ready
        )
        assert (plan.verify, status.state) == ("canary", "live")
        assert seen.canary and seen.canary.version.revision == world.revision("v2")
        if removes:
            _, seen = await carry_out(binding, RemoveCanary())
            assert (seen.canary, await world.truth()) == (None, ("v1", 1))
        if promotes:
            await apply(binding, await binding.prepare(StartCanary(revision=world.revision("v3"), count=1)))
            _, seen = await carry_out(binding, PromoteCanary())
            assert (seen.canary, await world.truth()) == (None, ("v3", 1))

    async def test_nothing_is_written_before_its_intent_or_against_a_moved_workload(
        self, world: World
    ) -> None:
        if not (sample := _sample(world)):
            return
        binding = world.binding
        plan = await binding.prepare(sample.change)
        assert Prepared.model_validate_json(plan.model_dump_json()) == plan

        async def lose_the_lease(_: int) -> None:
            raise LeaseLost

        with pytest.raises(LeaseLost):
            await apply(binding, plan, Journal(lose_the_lease))
        assert await _is_untouched(world)

        await world.delete()
        with pytest.raises(Refused):
            await binding.prepare(sample.change)
        await world.recreate()
        with pytest.raises(Stale):
            await apply(binding, plan)

        plan, journal = await binding.prepare(sample.change), Journal()
        await sample.overwrite()
        with pytest.raises(Stale):
            await apply(binding, plan, journal)
        assert not journal.intents

    async def test_another_process_can_tell_whether_a_write_landed(self, world: World) -> None:
        if not (sample := _sample(world)):
            return
        plan, heir = await world.binding.prepare(sample.change), world.open().bind(world.target)
        step = plan.steps[0]
        answers: list[object] = []

        async def freeze_and_be_taken_over(tries: int) -> None:
            if tries > 1:
                raise LeaseLost
            answers.append(await heir.writer.landed(step, frozen.operation, frozen.intents[0]))
            if answers != ["no"]:
                raise LeaseLost  # "unknown" promises nothing about the frozen worker

        frozen = Journal(freeze_and_be_taken_over)
        with pytest.raises((LeaseLost, Stale)):
            await world.binding.writer.apply(step, frozen.attempt)
        assert answers in (["no"], ["unknown"])
        assert await _is_untouched(world)

        journal = Journal()
        await heir.writer.apply(step, journal.attempt)
        intent = journal.intents[-1]
        receipt = await world.binding.writer.landed(step, journal.operation, intent)
        assert isinstance(receipt, dict)
        receipts = [receipt, *[await heir.writer.apply(later, journal.attempt) for later in plan.steps[1:]]]
        await follow(world.binding, plan, receipts, _is_live)

        await sample.overwrite()
        await follow(world.binding, plan, receipts, _is_superseded)
        assert await heir.writer.landed(step, journal.operation, intent) != "no"

    async def test_watch_gives_the_state_then_outside_changes_and_failures(self, world: World) -> None:
        async with _watching(world.backend, world) as events, asyncio.timeout(PATIENCE_SECONDS):
            first = await anext(events)
            assert isinstance(first.seen, Observation)
            assert (first.target, first.seen.live.version.revision) == (world.target, world.revision("v1"))
            await world.deploy("v2")
            async for event in events:
                assert isinstance(event.seen, Observation)
                assert event.seen.generation >= first.seen.generation
                if event.seen.live.version.revision == world.revision("v2"):
                    break
            await world.delete()
            async for event in events:
                if isinstance(event.seen, BackendError):
                    break
            assert isinstance(event.seen, Refused)

    async def test_a_platform_that_is_down_says_so(self, world: World) -> None:
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            backend = world.cut_off(f"https://127.0.0.1:{deaf.getsockname()[1]}")
            binding = backend.bind(world.target)
            calls: list[Callable[[], Awaitable[object]]] = [binding.observer.observe]
            if sample := _sample(world):
                calls.append(partial(binding.prepare, sample.change))
            for call in calls:
                with pytest.raises(Unreachable) as error:
                    await call()
                assert re.fullmatch(r"[A-Z].+\. [A-Z].+\.", str(error.value))  # the cause, then the next step
            assert (await binding.observer.explain(None)).log_tail == ""
            assert any(not finding.ok and finding.fix for finding in await backend.check([world.target]))
            async with _watching(backend, world) as events:
                assert isinstance((await anext(events)).seen, Unreachable)
