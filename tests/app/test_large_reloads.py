"""A reload does no work for services that did not change."""

import pytest

from bot.releases import watches


@pytest.fixture
async def watched(world, monkeypatch):
    """The services of each watch that is started."""
    started, watch = [], type(world.platform).watch

    def noted(backend, targets):
        started.append({each.service for each in targets})
        return watch(backend, targets)

    monkeypatch.setattr(type(world.platform), "watch", noted)
    monkeypatch.setattr(watches, "FEW", 10)
    await world.start(services={f"s{n}": {} for n in range(30)})
    await world.recorded("v1", service="s29", environment="staging")
    started.clear()
    return started


async def test_only_the_changed_service_is_bound_and_watched_again(world, watched):
    before = world.bot.runtime.fleet.bindings
    await world.reconfigure(
        services={"s1": {"replicas": {"max": 3}}, "s2": {"namespace": "other"}, "new": {}}
    )
    after = world.bot.runtime.fleet.bindings
    assert {key[0] for key, each in after.items() if before.get(key) is not each} == {"s1", "s2", "new"}
    assert "can run 0 to 3" in (await world.ask("scale s1 to 4")).text
    assert watched == [{"s2", "new"}]
    for name in ("s0", "s1", "s2", "new"):
        await world.recorded("v1", service=name)
        assert "succeeded" in (await world.change(f"deploy {name} v2 to production")).text


async def test_many_reloads_leave_few_watches(world, watched):
    for n in range(30):
        await world.reconfigure(services={f"s{n}": {"namespace": "other"}})
    del world.settings["services"]["s29"]
    await world.reconfigure()
    await world.quiet()
    assert len(world.platform._watchers) <= 4
    assert "31 healthy" in (await world.ask("status")).text
