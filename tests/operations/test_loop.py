"""From a message to a verdict, through the real Bolt app."""

import asyncio

import pytest

from backends.contract import Restart, StartCanary
from bot.store import audit


@pytest.mark.parametrize("http", [False, True], ids=["socket", "http"])
async def test_a_deploy_is_previewed_approved_applied_once_and_verified(make_world, database_url, http):
    world = await (await make_world(http=http)).start(database=database_url)
    card = await world.card("deploy checkout v2 to production")
    for shown in ("Deploy checkout in production", "v1 → v2", "@alice", "@oncall", "Expires", "image"):
        assert shown in card.text
    assert not world.platform.writes

    verdict = await world.approve(card)
    await world.quiet()

    assert "succeeded" in verdict.text and "readiness only" in verdict.text and "Audit entry" in verdict.text
    assert [write.kind for write in world.platform.writes] == ["deploy"]
    assert world.live().version.revision == "v2"
    assert not card.buttons and "@bob" in card.text
    assert await world.events() == ["requested", "previewed", "approved", "started", "succeeded"]
    head = (await audit.verify(world.bot.runtime.store)).head
    assert head in (await world.slack.wait_for("Succeeded", channel="#audit")).text


async def test_progress_is_edited_into_the_card_and_the_verdict_comes_right_after_it(world):
    world.platform.startup = 0.5
    await world.start(verify={"hold": "1s"})
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    progress = await world.slack.wait_for("Checking that they stay so", thread=card)
    verdict = await world.verdict(card)
    await world.quiet()
    assert world.slack.replies(card) == [card, verdict] and progress is card
    assert card.text.endswith("Succeeded.") and not verdict.earlier


@pytest.mark.parametrize(("revision", "cause"), [("crash", "exited with code 1"), ("oom", "memory")])
async def test_a_hopeless_release_fails_early_with_its_cause_and_one_press_previews_the_way_back(
    world, revision, cause
):
    await world.start(verify={"stable_after": "200ms"})
    await world.change("deploy checkout v2 to production")
    await world.recorded("v2", "stable")
    verdict = await world.change(f"deploy checkout {revision} to production")
    assert (
        "failed" in verdict.text
        and cause in verdict.text
        and "3 pods of v2 are still serving" in verdict.text
    )

    card = await world.press("alice", verdict, "rollback")
    assert f"{revision} → v2" in card.text
    assert "succeeded" in (await world.approve(card)).text
    assert world.live().version.revision == "v2"


async def test_simultaneous_clicks_apply_once(world):
    await world.start()
    card = await world.card("scale checkout to 5")
    await asyncio.gather(
        *(world.slack.click(user, card, "approve", stale=True) for user in ("bob", "carol") * 3)
    )
    await world.verdict(card)
    await world.quiet()
    assert len(world.platform.writes) == 1
    events = await world.events(action="scale")
    assert (events.count("approved"), events.count("started"), events.count("refused")) == (1, 1, 5)


async def test_deny_acts_at_once_and_a_late_approval_changes_nothing(world):
    await world.start()
    card = await world.card("restart checkout")
    assert "denied" in (await world.press("bob", card, "deny")).text
    assert "already ended (denied by @bob)" in (await world.press("carol", card, "approve", stale=True)).text
    assert not world.platform.writes and not card.buttons


async def test_approvers_are_reminded_once_and_then_the_card_expires(world):
    await world.start()
    card = await world.card("restart checkout")
    world.skip(minutes=8)
    assert (await world.slack.wait_for("still waiting", thread=card)).mentions == {"S0ONCALL00"}
    world.skip(minutes=8)
    assert "expired" in (await world.verdict(card)).text
    await world.press("bob", card, "approve", stale=True)
    assert not world.platform.writes
    assert sum("still waiting" in each.text for each in world.slack.replies(card)) == 1


async def test_a_stale_plan_does_not_run_and_a_fresh_preview_shows_the_difference(world):
    await world.start()
    card = await world.card("deploy checkout v2 to production")
    world.platform.deploy("checkout", revision="v3")
    assert "stale" in (await world.approve(card)).text
    fresh = await world.slack.wait_for("v3 → v2", button="approve", thread=card)
    assert not world.platform.writes
    assert "succeeded" in (await world.approve(fresh)).text


async def test_a_big_jump_needs_the_name_typed(world):
    await world.start()
    card = await world.card("scale checkout to 15")
    await world.slack.click("bob", card, "approve")
    form = await world.slack.wait_for_modal("bob")
    assert "confirm" in (await world.slack.submit("bob", form, {"confirm": "payments"}))["errors"]
    await world.quiet()
    assert not world.platform.writes and "refused" in await world.events()

    assert await world.slack.submit("bob", form, {"confirm": "checkout"}) == {}
    assert "15 of 15 pods ready" in (await world.verdict(card)).text


async def test_one_change_at_a_time_but_a_scale_up_runs_beside_and_a_rollback_interrupts(world):
    await world.start()
    waiting = await world.card("restart checkout")
    deploy = await world.card("deploy checkout unready to production")
    await world.slack.click("bob", deploy, "approve")
    await world.slack.wait_for("new pods ready", thread=deploy)

    assert "is busy" in (await world.ask("deploy checkout v3 to production")).text
    assert "is busy" in (await world.ask("scale checkout to 2")).text
    assert "is busy" in (await world.press("bob", waiting, "approve")).text
    assert "approve" in waiting.action_ids
    assert "3 replicas → 4 replicas" in (await world.card("scale checkout to 4")).text

    assert "succeeded" in (await world.change("rollback checkout")).text
    assert "A rollback interrupted it" in (await world.verdict(deploy)).text
    assert world.live().version.revision == "v1"


async def test_two_approved_rollbacks_write_once_and_the_first_keeps_its_verdict(world):
    await world.start(verify={"hold": "1s"})
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="crash")
    first, second = await world.card("rollback checkout"), await world.card("rollback checkout", "carol")
    await world.slack.click("bob", first, "approve")
    await world.slack.wait_for("ready", thread=first, after=first)
    assert "@alice has done this already" in (await world.approve(second)).text
    assert "succeeded" in (await world.verdict(first)).text
    assert len(world.platform.writes) == 1


async def test_someone_elses_deploy_supersedes_ours(world):
    await world.start()
    card = await world.card("deploy checkout unready to production")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("new pods ready", thread=card)
    world.platform.deploy("checkout", revision="v3")
    assert "superseded" in (await world.verdict(card)).text


async def test_pods_that_never_get_ready_fail_at_the_timeout(world):
    await world.start(verify={"timeout": "1s"})
    verdict = await world.change("deploy checkout unready to production")
    assert "failed" in verdict.text and "Not ready after 1 s" in verdict.text


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("status chekout", "checkout"),
        ("rollback checkout in prodd", "production"),
        ("deploy checkout v22 to production", "Nearest: v2"),
        ("deploy checkout latest to production", "latest"),
        ("deploy checkout v2", "environment"),
        ("deploy checkout v1 to production", "already runs v1"),
        ("scale checkout to 400", "The ceiling is services.checkout.replicas.max"),
        ("scale checkout by -9", "The floor is"),
        ("scale checkout to 3", "already"),
        ("rollback checkout", "No other release"),
        ("rollback checkout to v3", "I have not seen v3"),
        ("x" * 4001, "over 4,000 characters"),
    ],
    ids=lambda value: value[:30],
)
async def test_bad_input_gets_its_cause_and_no_card(world, request_, answer):
    await world.start()
    reply = await world.ask(request_)
    assert answer in reply.text and "approve" not in reply.action_ids


async def test_an_action_that_the_platform_lacks_is_refused_before_any_preview(world):
    world.platform.unhandled, world.platform.has_logs = {Restart, StartCanary}, False
    await world.start()
    assert "no restart action" in (await world.ask("restart checkout")).text
    assert "no logs action" in (await world.ask("logs checkout")).text
    assert "cannot run a canary" in (await world.ask("deploy checkout v2 to production canary 1")).text


async def test_an_unreachable_platform_gets_a_clear_reply_and_history_still_answers(world):
    await world.start(verify={"timeout": "1s"})
    card = await world.card("restart checkout")
    await world.recorded("v1")
    world.platform.unreachable = True
    assert "Nothing was changed" in (await world.ask("scale checkout to 4")).text
    assert "v1 was already running" in (await world.ask("history checkout")).text
    verdict = await world.approve(card)
    assert "failed" in verdict.text and "Nothing was changed" in verdict.text and not verdict.buttons
    assert not world.platform.writes
