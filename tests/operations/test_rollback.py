"""What `rollback` proposes, row by row, on the simulated platform."""

import json

import pytest

from backends.demo import Behaviour
from tests.lab.cluster import eventually


async def ships(world, revision, health="stable", service="checkout", **options):
    """CI deploys, and time passes."""
    world.platform.deploy(service, revision=revision, **options)
    await serves(
        world, revision, health, service=service, environment=options.get("environment", "production")
    )


async def serves(world, revision, health="stable", **where):
    await world.recorded(revision, "failed" if health == "failed" else "healthy", health, **where)
    if health == "stable":
        world.skip(minutes=16)
        await world.recorded(revision, "stable", **where)


async def edits(world, health="stable", *, tool="kubectl", **env):
    revision = world.live().version.revision
    known = len((await world.recorded(revision, "healthy", "stable", "failed")).periods)
    behaviour = Behaviour(fault="crash") if health == "failed" else None
    world.platform.edit_env("checkout", env=env, tool=tool, behaviour=behaviour)

    async def noted():
        return len((await world.recorded(revision, "healthy", health)).periods) > known

    await eventually(noted, every=0.03)
    await serves(world, revision, health)


async def typed(world, card, user="bob"):
    await world.slack.click(user, card, "approve")
    await world.slack.submit(user, await world.slack.wait_for_modal(user), {"confirm": "checkout"})
    return await world.verdict(card)


async def instead(world, card, start):
    label = next(button.label for button in card.buttons if button.label.startswith(start))
    await world.slack.click("alice", card, label)
    return await world.slack.wait_for(
        lambda each: each.posted_at > card.posted_at, button="approve", thread=card
    )


def running(world):
    version = world.live().version
    return version.revision, version.snapshot["env"]


@pytest.fixture
async def shop(world):
    """v1 has been stable for a day."""
    await world.start()
    await world.recorded("v1", "stable")
    return world


async def test_two_bad_deploys_go_back_to_the_stable_one_and_keep_its_pods(shop):
    pods = shop.live().instances
    await ships(shop, "crash", "failed")
    await ships(shop, "crash2", "failed")
    card = await shop.card("rollback checkout")
    assert "crash2 → v1" in card.text and "v1 was stable" in card.text and "kept, not replaced" in card.text
    assert "succeeded" in (await shop.approve(card)).text
    assert shop.live().instances == pods


async def test_stable_comes_before_healthy_and_the_others_are_one_tap_away(shop):
    await ships(shop, "v2", "healthy")
    await ships(shop, "v3", "healthy")
    card = await shop.card("rollback checkout")
    assert "v3 → v1" in card.text and "will be replaced" in card.text
    other = await instead(shop, card, "Roll back to v2 (served")
    assert "v3 → v2" in other.text and "v2 was only healthy, not stable" in other.text
    await shop.approve(other)
    assert running(shop) == ("v2", {}) and "approve" not in card.action_ids


@pytest.mark.parametrize(("minutes", "health", "target"), [(14, "Healthy", "v1"), (16, "Stable", "v2")])
async def test_a_deploy_that_succeeded_is_the_target_only_once_it_is_stable(shop, minutes, health, target):
    assert "succeeded" in (await shop.change("deploy checkout v2 to production")).text
    shop.skip(minutes=minutes)
    assert f"v2 deployed by @alice\n{health}" in (await shop.ask("history checkout")).text
    await ships(shop, "errors", "healthy")
    assert f"errors → {target}" in (await shop.card("rollback checkout")).text


async def test_with_no_healthy_release_there_is_no_plan_but_a_list(world):
    world.platform.seed("checkout", revision="crash")
    await world.start()
    await world.recorded("crash", "failed")
    await ships(world, "crash2", "failed")
    reply = await world.ask("rollback checkout")
    assert "crash2 (failed) and crash (failed)" in reply.text and not reply.buttons
    assert "deploy checkout REVISION to production" in reply.text


async def test_a_named_target_must_have_been_healthy(shop):
    await ships(shop, "crash", "failed")
    await ships(shop, "v2")
    assert "It failed: 3 of 3 new pods exited" in (await shop.ask("rollback checkout to crash")).text
    assert "already runs v2" in (await shop.ask("rollback checkout to v2")).text
    assert "v2 → v1" in (await shop.card("rollback checkout to v1")).text


@pytest.mark.parametrize("by", ["Handrail", "kubectl"])
async def test_a_second_rollback_never_returns_to_what_the_first_left(shop, by):
    await ships(shop, "v2")
    await ships(shop, "v3")
    await (shop.change("rollback checkout") if by == "Handrail" else ships(shop, "v2", "healthy"))
    card = await shop.card("rollback checkout")
    assert "v2 → v1" in card.text and "v2 is itself a rollback" in card.text
    assert not [button for button in card.buttons if "v3" in button.label]
    await shop.approve(card)
    assert "v3 (stable, rolled back from)" in (await shop.ask("rollback checkout")).text
    assert "v3 was itself rolled back from" in (await shop.card("rollback checkout to v3")).text
    assert "rolled back from here before" in (await shop.card("deploy checkout v3 to production")).text


@pytest.mark.parametrize("health", ["failed", "healthy"])
async def test_an_unhealthy_or_young_edit_is_undone_and_then_the_release(shop, health):
    await ships(shop, "v2")
    await edits(shop, health, tool="k9s", POOL="0")
    card = await shop.card("rollback checkout")
    assert "env POOL edited with k9s" in card.text
    assert [button for button in card.buttons if button.label.startswith("Roll back to v1 (served")]
    await shop.approve(card)
    assert running(shop) == ("v2", {})
    second = await shop.card("rollback checkout")
    assert "v2 → v1" in second.text and "POOL" not in second.text


async def test_settled_edits_are_listed_and_kept_unless_dropped(shop):
    await ships(shop, "v2")
    await edits(shop, POOL="50")
    await edits(shop, "failed", CACHE="off")
    await shop.change("rollback checkout")
    card = await shop.card("rollback checkout")
    assert "Keeps the edit to env POOL, made with kubectl" in card.text and "CACHE" not in card.text
    assert card.text.count("Keeps") == 1
    kept = await shop.card("rollback checkout", "carol")
    dropping = await instead(shop, card, "Drop the edits")
    assert "Drops the edit to env POOL" in dropping.text and "- env POOL" in dropping.text
    await shop.approve(kept)
    assert running(shop) == ("v1", {"POOL": "50"})


async def test_dropping_the_edits_restores_the_snapshot(shop):
    await ships(shop, "v2")
    await edits(shop, POOL="50")
    await shop.approve(await instead(shop, await shop.card("rollback checkout"), "Drop the edits"))
    assert running(shop) == ("v1", {})


async def test_naming_the_live_release_drops_only_what_its_healthy_snapshot_lacks(shop):
    await edits(shop, POOL="50")
    await edits(shop, "failed", CACHE="off")
    card = await shop.card("rollback checkout to v1")
    assert "Drops the edit to env CACHE" in card.text and "POOL" not in card.text


async def test_a_barrier_needs_the_name_typed_however_it_is_crossed(shop):
    await ships(shop, "v2", barrier="dropped Orders.total")
    await ships(shop, "v3")
    assert "barrier" not in (await shop.card("rollback checkout")).text
    assert "barrier: dropped Orders.total" in (await shop.ask("history checkout")).text
    for request in ("deploy checkout v1 to production", "rollback checkout to v1"):
        card = await shop.card(request)
        assert "barrier (dropped Orders.total). Databases are not rolled back" in card.text
        assert card.buttons[0].label == "Approve…"
    assert "succeeded" in (await typed(shop, card)).text


async def test_only_the_default_plan_may_be_self_approved(shop):
    await shop.reconfigure(production={"self_approval": ["rollback"]})
    await ships(shop, "v2")
    await ships(shop, "v3")
    named = await shop.card("rollback checkout to v1", "bob")
    assert "someone else must approve" in (await shop.press("bob", named, "approve")).text
    assert "succeeded" in (await shop.approve(await shop.card("rollback checkout", "bob"))).text


async def test_first_start_behind_a_stuck_rollout(world):
    world.platform.deploy("checkout", revision="crash")
    await world.start(verify={"error_rate": {"max": "2%"}})
    card = await world.card("rollback checkout")
    assert "crash → v1" in card.text and "v1 was stable" in card.text and "0.1% errors" in card.text


async def test_env_values_are_restored_but_never_shown(world):
    values = ["plain-first-value", "plain-second-value"]
    world.platform.seed("checkout", env={"MOTTO": values[0]})
    await world.start()
    await edits(world, "failed", MOTTO=values[1])
    await world.change("rollback checkout")
    for request in ("history checkout", "status checkout", "audit"):
        await world.ask(request)
    await world.quiet()
    assert running(world) == ("v1", {"MOTTO": values[0]})
    for said in (json.dumps([call.arguments for call in world.slack.calls()]), repr(await world.audit())):
        assert "MOTTO" in said and not [value for value in values if value in said]
