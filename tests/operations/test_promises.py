"""Any order of requests, clicks, outside changes, crashes, freezes and passing time keeps the promises.

The store, the policy and the lifecycle are the real ones. Time is virtual, and the test plays the workers.
"""

import asyncio
import json
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from backends.contract import Host
from backends.demo import DemoPlatform
from bot.app.platforms import Platforms
from bot.app.registry import built_in
from bot.config.loading import parse
from bot.domain.calls import Call
from bot.domain.people import Actor, Person
from bot.domain.place import Place
from bot.domain.replies import Refusal
from bot.operations.decisions import Decisions
from bot.operations.execution.runner import Runner
from bot.operations.preview import CallRequest, Calls
from bot.operations.waves import Waves
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import audit, queues
from bot.store.database import Store
from bot.store.queues import LeaseLost
from bot.store.tables import Card as CardRow
from bot.store.tables import Message, Operation

SECRET = "ghp_" + "a1B2c3D4e5" * 4
EXPIRY = timedelta(minutes=15)
OPEN, EARLY = ("previewed", "approved", "started"), ("denied", "expired", "stale", "cancelled")
STORY = re.compile(
    rf"requested previewed( approved)*( started)?( ({'|'.join(EARLY)}))?"
    r"|requested previewed( approved)+ started ((succeeded|failed|unverified)( reverted)?|superseded)"
)
WISHES = st.sampled_from(
    [
        *(("deploy", {"revision": each}) for each in ("v2", "v3", "crash")),
        *(("scale", {"replicas": each}) for each in (2, 5)),
        ("restart", {}),
        ("rollback", {}),
    ]
)
PEOPLE = st.sampled_from(["UBOB", "UCAROL", "UALICE", "UDAVE", "UGUEST"])
EVERY_FAULT = [
    None,
    *(f"{how} {when}" for how in ("freeze", "crash") for when in ("before write", "after write")),
    "freeze before intent",
    "crash while verifying",
    "answer lost",
    "request lost",
]
FAULTS = st.sampled_from(EVERY_FAULT)
CARDS = st.integers(0, 2)


class Crash(BaseException):
    pass


class VirtualClock:
    at = datetime(2030, 1, 1, tzinfo=UTC)

    def now(self):
        return self.at

    async def sleep(self, seconds):
        self.at += timedelta(seconds=max(seconds, 0.05))
        await asyncio.sleep(0)


class Directory:
    def __init__(self):
        self.oncall = {"UALICE", "UBOB", "UCAROL", "UGUEST"}

    async def person(self, user, *, fresh=False):
        return Person(user, user, "guest" if user == "UGUEST" else "member", "UTC")

    async def members(self, group, *, fresh=False):
        return frozenset(self.oncall)


class EagerTracker(Tracker):
    def signal(self, service):
        (signal := asyncio.Event()).set()
        return signal


@dataclass
class Card:
    """What the people involved know of an operation."""

    id: str
    shown_on: str  # the template that was live at the preview
    approvers: set = field(default_factory=set)
    approved_at: datetime | None = None
    withdrawn: bool = False
    ending: str | None = None


class TroubledWriter:
    """Crashes or freezes its worker where the machine says."""

    def __init__(self, writer, machine):
        self._writer, self._machine = writer, machine
        self.changes, self.landed = writer.changes, writer.landed

    async def apply(self, step, attempt):
        async def record(intent):
            await self._machine.reach("before intent")
            await attempt.record(intent)
            self._machine.about_to_write(attempt.operation)
            await self._machine.reach("before write")

        receipt = await self._writer.apply(step, replace(attempt, record=record))
        await self._machine.reach("after write")
        return receipt

    async def change_status(self, *arguments):
        await self._machine.reach("while verifying")
        return await self._writer.change_status(*arguments)


class Promises(RuleBasedStateMachine):
    @initialize(quorum=st.integers(1, 2), wish=WISHES, fault=FAULTS)
    def start(self, quorum, wish, fault):
        self.folder, self.loop = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.quorum, self.clock, self.directory = quorum, VirtualClock(), Directory()
        self.platform, self.cards, self.sleepers = DemoPlatform(self.clock, startup=0), {}, []
        self.fault, self.written_on, folder = None, [], Path(self.folder.name)
        config = {
            "backends": {"main": {"kind": "demo"}},
            "environments": {"production": {"approvers": ["SONCALL"], "approvals": quorum}},
            "services": {"web": {"replicas": {"max": 9}, "verify": {"hold": "100ms", "timeout": "5s"}}},
        }
        registry = built_in().with_backends(demo=self.platform.kind)
        fleet = Platforms(Host(self.clock, {}, folder, print)).fleet(
            parse(json.dumps(config), registry, folder=folder), registry
        )
        bindings = {k: replace(b, writer=TroubledWriter(b.writer, self)) for k, b in fleet.bindings.items()}
        self.store = Store("sqlite:///handrail.db", folder, self.clock)
        runtime = Runtime(replace(fleet, bindings=bindings), self.store, self.directory, self.clock)
        tracker = EagerTracker(runtime)
        self.runtime, self.calls = runtime, Calls(runtime, tracker)
        self.workers = {CardRow: Waves(runtime, tracker), Operation: Runner(runtime, tracker)}
        enact = self.platform.enact

        def noting(workload, payload, tool, at=None):
            self.written_on += [workload.live.template.rollout] if tool == "handrail" else []
            enact(workload, payload, tool, at)

        self.platform.enact = noting
        self.loop.run(self.store.open())
        self.ask_approve_and_work(wish, fault)
        self.verdicts_are_true_final_said_and_on_record()

    # What can happen

    @rule(wish=WISHES, resent=st.booleans())
    def ask(self, wish, resent):
        call = Call(action=wish[0], arguments={"service": "web", "environment": "production", **wish[1]})
        origin, said = f"request {len(self.cards)}", {"text": f"with {SECRET}"}
        ask = CallRequest(
            call, Actor(user="UALICE"), Place(channel="COPS"), origin, said, (f"with {SECRET}",)
        )
        with suppress(Refusal):
            name = self.loop.run(self.calls.preview(ask)).id
            self.cards[name] = Card(name, self.platform.workload("web").live.template.rollout)
            assert not resent or self.loop.run(self.calls.preview(ask)).id == name

    @precondition(lambda self: self.cards)
    @rule(number=CARDS, users=st.lists(PEOPLE, min_size=1, max_size=3))
    def approve_at_once(self, number, users):
        card = self.card(number)

        async def click(user):
            with suppress(Refusal):
                await self.press(card, "approve", user, typed="web")
                assert user in self.directory.oncall - {"UALICE", "UGUEST"}
                assert not card.withdrawn and not card.approved_at
                card.approvers.add(user)
                card.approved_at = self.clock.now() if len(card.approvers) >= self.quorum else None

        async def together():
            await asyncio.gather(*map(click, users))

        self.loop.run(together())

    @rule(wish=WISHES, fault=FAULTS)
    def ask_approve_and_work(self, wish, fault):
        """The usual way, in one step, so that short runs get far."""
        self.ask(wish, resent=False)
        if self.cards:
            self.approve_at_once(0, ["UBOB", "UCAROL"])
        self.work(fault)

    @precondition(lambda self: self.cards)
    @rule(number=CARDS, user=PEOPLE, button=st.sampled_from(["deny", "cancel"]))
    def withdraw(self, number, user, button):
        with suppress(Refusal):
            self.loop.run(self.press(self.card(number), button, user))
            assert user not in ("UDAVE", "UGUEST")
            self.card(number).withdrawn = True

    @rule(fault=FAULTS)
    def work(self, fault):
        self.fault = fault
        if fault in ("answer lost", "request lost"):
            self.platform.lose_next_answer(landed=fault == "answer lost")
        self.loop.run(self.run_what_is_due())
        self.fault = None

    @precondition(lambda self: self.sleepers)
    @rule()
    def thaw(self):
        task, woken = self.sleepers.pop(0)
        woken.set()
        self.loop.get_loop().run_until_complete(task)

    @rule(seconds=st.sampled_from([10, 10, 500, 1000]), then_work=st.booleans())
    def wait(self, seconds, then_work):
        self.clock.at += timedelta(seconds=seconds)
        if then_work:
            self.work(None)

    @rule(revision=st.sampled_from(["v1", "v4"]))
    def deploy_from_outside(self, revision):
        self.platform.deploy("web", revision=revision)

    @rule()
    def bob_joins_or_leaves_the_rota(self):
        self.directory.oncall ^= {"UBOB"}

    # What must hold

    def about_to_write(self, name):
        card = self.cards[name]
        assert len(card.approvers & self.directory.oncall) >= self.quorum or self.slept, "unapproved"
        assert not card.withdrawn and self.clock.now() <= card.approved_at + EXPIRY

    @invariant()
    def each_write_is_approved_as_shown_and_made_once(self):
        for write, template in zip(self.platform.writes, self.written_on, strict=True):
            card = self.cards[write.operation]
            assert len(card.approvers) >= self.quorum and not card.withdrawn
            assert template == card.shown_on
        assert len({write.operation for write in self.platform.writes}) == len(self.platform.writes)

    @invariant()
    def verdicts_are_true_final_said_and_on_record(self):
        operations, due_cards, messages, entries = self.loop.run(self.everything())
        written = {write.operation: write for write in self.platform.writes}
        for each in operations:
            card, story = self.cards[each.id], [one.event for one in entries if one.operation == each.id]
            assert STORY.fullmatch(" ".join(story)) and story.count("approved") == len(card.approvers)
            assert card.ending in (None, each.state)
            if each.state in OPEN:
                assert each.due_at or each.card in due_cards, "nobody would ever look at it again"
                continue
            card.ending = each.state
            assert each.state in story[-2:] and f"op:{each.id}:verdict" in messages
            assert (each.id in written) == bool(each.outcome and each.outcome.written)
            if each.state == "succeeded" and written[each.id].kind != "scale":
                assert written[each.id].payload["template"]["revision"] != "crash"
        rollouts = [
            each for each in operations if each.state == "started" and each.plan.traits.role != "growth"
        ]
        assert len(rollouts) <= 1
        assert SECRET not in str(messages) + str(entries)

    def teardown(self):
        if not hasattr(self, "store"):
            return
        try:
            self.wait(10, then_work=True)
            while self.sleepers:
                self.thaw()
            self.wait(1000, then_work=True)
            self.each_write_is_approved_as_shown_and_made_once()
            self.verdicts_are_true_final_said_and_on_record()
            assert all(card.ending for card in self.cards.values())
            assert not self.loop.run(audit.verify(self.store)).problem
        finally:
            self.loop.run(self.store.close())
            self.loop.close()
            self.folder.cleanup()

    # The workers

    async def press(self, card, button, user, **typed):
        await getattr(await Decisions.on(self.runtime, card.id), button)(user, **typed)

    def card(self, number):
        return list(self.cards.values())[-1 - number % len(self.cards)]

    @property
    def slept(self):
        """A worker that froze after its policy check acts on what it saw before."""
        return getattr(asyncio.current_task(), "slept", False)

    async def reach(self, point):
        if self.fault not in (f"crash {point}", f"freeze {point}"):
            return
        fault, self.fault = self.fault, None
        if fault.startswith("crash"):
            raise Crash
        task, woken = asyncio.current_task(), asyncio.Event()
        task.slept = True
        self.sleepers.append((task, woken))
        self.paused.set()
        await woken.wait()

    async def run_what_is_due(self):
        async def run(claim):
            with suppress(LeaseLost, Crash):
                if not claim.row.ended_at:  # these people never look at a fresh preview
                    await self.workers[type(claim.row)].run(claim)

        while True:
            async with self.store.write() as tx:
                claims = await queues.claim(tx, CardRow, 1) or await queues.claim(tx, Operation, 1)
            if not claims:
                return
            self.paused, task = asyncio.Event(), asyncio.create_task(run(claims[0]))
            task.add_done_callback(lambda _, paused=self.paused: paused.set())
            await self.paused.wait()
            if task.done():
                task.result()

    async def everything(self):
        async with self.store.read() as tx:
            messages = {each.key: each.body for each in await tx.all(Message)}
            due_cards = {each.id for each in await tx.all(CardRow) if each.due_at}
            return await tx.all(Operation), due_cards, messages, await audit.latest(tx, 10_000)


def test_the_lifecycle_keeps_its_promises():
    # Shrinking would outlast the test's time limit, and so hide the failure.
    quick = settings(max_examples=30, stateful_step_count=15, phases=[Phase.generate])
    run_state_machine_as_test(Promises, settings=quick)


@pytest.mark.parametrize("fault", EVERY_FAULT)
@pytest.mark.parametrize(("revision", "ending"), [("v2", "succeeded"), ("crash", "failed")])
def test_after_each_fault_the_change_is_written_once_and_judged(fault, revision, ending):
    """What the random runs may or may not come to."""
    machine = Promises()
    machine.start(2, ("deploy", {"revision": revision}), fault)
    [card] = machine.cards.values()
    assert bool(card.ending) == (not fault or fault.endswith("lost"))
    machine.teardown()
    assert (card.ending, len(machine.platform.writes)) == (ending, 1)
