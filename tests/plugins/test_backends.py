"""A plug-in's backend that raises ends its own operation with a true verdict, and nothing else."""

import asyncio
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from backends.demo import DemoPlatform
from backends.demo.writer import DemoService
from bot import api
from bot.operations.execution.applying import Applying
from tests.backends.contract.worlds import DemoWorld

FAULT = "The plug-in acme failed with"


class Drain(api.Change):
    """A change that only this backend knows."""


class Service(DemoService):
    @property
    def changes(self):
        usual = super().changes
        return {**usual, Drain: lambda _, pause_sync: usual[api.Restart](api.Restart(), pause_sync)}


class Acme(DemoPlatform):
    def bind(self, target):
        self.service = Service(self, target.service, target.environment)
        return api.Binding(self.service, self.service)


async def propose(arguments, view):
    return api.ProposedChange(verb="Drain", change=Drain())


async def propose_for_an_hour(arguments, view):
    return api.ProposedChange(verb="Shrink", change=api.Scale(replicas=2), revert_after=timedelta(hours=1))


@pytest.fixture
async def acme(install, world, caplog):
    """`site` runs on the plug-in's platform, and checkout on a built-in one."""
    platform = Acme(world.clock, startup=0.05)
    drain = api.ChangeAction(name="drain", summary="Drain it", needs=Drain, propose=propose)
    shrink = api.ChangeAction(name="shrink", summary="Shrink it", propose=propose_for_an_hour)
    install("acme", actions={"all": (drain, shrink)}, backends={"acme": platform.kind})
    await world.start(
        plugins=["acme"],
        backends={"sky": {"kind": "acme"}},
        defaults={"backend": "main"},
        services={"site": {"backend": "sky", "only_in": ["production"]}},
    )
    await world.recorded("v1", service="site")
    yield platform
    assert "succeeded" in (await world.change("scale checkout to 4")).text


async def broken(*_):
    raise RuntimeError("expected by the test")


async def test_its_own_change_runs_where_it_is_handled(world, acme):
    assert "Drain of site in production succeeded" in (await world.change("drain site")).text
    assert "where I have no drain action" in (await world.ask("drain checkout")).text


async def before_its_intent(service, step, attempt):
    sys.exit("expected by the test")


async def after_its_intent(service, step, attempt):
    await attempt.record({})
    await broken()


async def with_no_intent(service, step, attempt):
    await DemoService.apply(service, step, replace(attempt, record=lambda _: asyncio.sleep(0)))
    await broken()


async def after_its_write(service, step, attempt):
    await DemoService.apply(service, step, attempt)
    await broken()


@pytest.mark.parametrize(
    ("apply", "landed", "words", "writes"),
    [
        (before_its_intent, None, ("failed after", FAULT, "Nothing was changed."), 0),
        (after_its_intent, None, ("failed after", FAULT, "Nothing was changed."), 0),
        (after_its_write, None, ("succeeded after", "5 of 5 pods ready"), 1),
        (with_no_intent, None, ("succeeded after", "5 of 5 pods ready"), 1),
        (with_no_intent, broken, ("is unverified",), 1),
        (after_its_write, broken, ("is unverified", "I will not send it again"), 1),
        (after_its_intent, broken, ("is unverified", "I will not send it again"), 0),
    ],
)
async def test_a_write_that_raises(world, acme, monkeypatch, apply, landed, words, writes):
    monkeypatch.setattr(Service, "apply", apply)
    if landed:
        monkeypatch.setattr(Service, "landed", landed)
    verdict = await world.change("scale site to 5")
    assert all(each in verdict.text for each in words), verdict.text
    assert len(acme.writes) == writes


async def test_a_lock_taken_just_before_its_write_still_stops_it(world, acme, monkeypatch):
    async def apply(service, step, attempt):
        await world.ask("lock site", user="carol")
        return await DemoService.apply(service, step, attempt)

    monkeypatch.setattr(Service, "apply", apply)
    assert ": denied." in (await world.change("scale site to 5")).text and not acme.writes


async def test_a_lock_stops_a_backend_that_records_no_intent(world, acme, monkeypatch):
    monkeypatch.setattr(Service, "apply", with_no_intent)
    go_on, allowed = asyncio.Event(), Applying._still_allowed

    async def slowly(*arguments):
        await go_on.wait()
        await allowed(*arguments)

    monkeypatch.setattr(Applying, "_still_allowed", slowly)
    card = await world.card("scale site to 5")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Running.")
    await world.ask("lock site for 3d", user="carol")
    go_on.set()
    assert "is locked by" in (await world.verdict(card)).text and not acme.writes


async def test_no_put_back_is_promised_by_a_backend_that_cannot_undo(world, acme):
    acme.unhandled = {api.Undo}
    await world.stop()
    await world.start()
    assert "could not put that back" in (await world.ask("shrink site")).text


@pytest.mark.parametrize("method", ["observe", "change_status"])
async def test_a_look_that_raises_after_the_write_is_unverified(world, acme, monkeypatch, method):
    card = await world.card("scale site to 5")
    monkeypatch.setattr(Service, method, broken)
    verdict = (await world.approve(card)).text
    assert "is unverified" in verdict and "The change was written" in verdict and FAULT in verdict


async def test_a_failure_keeps_its_verdict_when_the_evidence_raises(world, acme, monkeypatch):
    monkeypatch.setattr(Service, "explain", broken)
    assert "exited with code 1" in (await world.change("deploy site crash to production")).text


async def test_a_watch_that_raises_makes_only_its_own_services_unknown(world, acme, monkeypatch):
    async def watch(self, targets):
        yield await broken()

    monkeypatch.setattr(Acme, "watch", watch)
    await world.stop()
    await world.start()
    await world.recorded("v1")
    monkeypatch.setattr("bot.releases.overview.FEW", 0)  # a few would be read afresh
    overview = (await world.ask("status")).text
    assert "1 unknown, 2 healthy" in overview and FAULT in overview


class Label(api.Change):
    pass


class TestABackendWithOnlyItsOwnChange(api.BackendContract):
    class world_class(DemoWorld):
        own_change = Label()

        async def has_own_change(self):
            return await self.read_field() is not None

        async def overwrite_own_change(self):
            await self.write_field("theirs")

    @pytest.fixture(autouse=True)
    def only_that_change(self, monkeypatch):
        usual, label = DemoService.changes.fget, api.SetFields(fields={DemoWorld.field: "ours"})

        def changes(service):
            return {Label: lambda _, pause_sync: usual(service)[api.SetFields](label, pause_sync)}

        monkeypatch.setattr(DemoService, "changes", property(changes))
