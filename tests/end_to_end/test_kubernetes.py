"""From chat to real pods, with kubectl as the judge."""

import asyncio

import pytest

from tests.end_to_end.rig import on_cluster


@pytest.fixture
async def shop(cluster, tmp_path):
    """checkout has run v1 for long enough to be stable."""
    async with on_cluster(cluster, tmp_path) as world:
        await cluster.create("checkout", replicas=2)
        await world.start()
        await world.recorded("v1", "stable")
        yield world


async def generation(cluster):
    """Goes up by one with each write to the spec."""
    return (await cluster.get("deployment/checkout"))["metadata"]["generation"]


async def serving(cluster):
    """The image of each ready pod."""
    pods = await cluster.pods("checkout")
    ready = [pod for pod in pods if pod["status"].get("containerStatuses", [{}])[0].get("ready")]
    return [pod["spec"]["containers"][0]["image"] for pod in ready]


async def test_deploy_fail_roll_back_scale_and_read(shop, cluster):
    v2 = f"{cluster.image('v2')}@{await cluster.digest('v2')}"
    card = await shop.card("deploy checkout v2 to production")
    assert "v1 → v2" in card.text and await generation(cluster) == 1
    assert "succeeded after" in (await shop.approve(card)).text
    assert await serving(cluster) == [v2] * 2
    await shop.recorded("v2", "stable")

    verdict = await shop.change("deploy checkout crash to production")
    assert "failed after" in verdict.text and "FATAL: DATABASE_URL is not set" in verdict.text
    assert "2 pods of v2 are still serving" in verdict.text
    assert (await cluster.tag_of("checkout"), await serving(cluster)) == ("crash", [v2] * 2)
    assert "is failing" in (await shop.ask("status checkout")).text
    assert "DATABASE_URL is not set" in (await shop.ask('logs checkout filter "fatal"')).text

    back = await shop.press("alice", verdict, "rollback")
    assert "crash → v2" in back.text and "succeeded after" in (await shop.approve(back)).text
    assert await cluster.image_of("checkout") == v2 and len(await cluster.pods("checkout")) == 2

    assert "3 of 3 pods ready" in (await shop.change("scale checkout by +1")).text
    assert (await cluster.replicas_of("checkout"), await serving(cluster)) == (3, [v2] * 3)
    status = (await shop.ask("status checkout")).text
    assert "is healthy" in status and "v2" in status and "3 of 3 pods" in status
    printed = (await cluster.kubectl("logs", "-l", "app=checkout")).splitlines()
    logs = (await shop.ask("logs checkout")).text
    assert printed == ["demo v2 starting"] * 3 and "demo v2 starting  (×3" in logs
    assert await shop.events(action="rollback") == [
        "requested",
        "previewed",
        "approved",
        "started",
        "succeeded",
    ]


async def test_only_one_good_approval_of_a_fresh_plan_writes(shop, cluster):
    denied = await shop.card("deploy checkout v2 to production")
    assert "denied" in (await shop.press("bob", denied, "deny")).text
    assert "already ended" in (await shop.press("carol", denied, "approve", stale=True)).text

    card = await shop.card("scale checkout to 3")
    for outsider in ("alice", "dave", "outsider"):
        assert (await shop.press(outsider, card, "approve")).visible_to
    assert "approve" in card.action_ids and await generation(cluster) == 1

    await asyncio.gather(
        *(shop.slack.click(user, card, "approve", stale=True) for user in ("bob", "carol") * 2)
    )
    assert "succeeded after" in (await shop.verdict(card)).text
    assert (await generation(cluster), await cluster.replicas_of("checkout")) == (2, 3)
    assert (await shop.events(action="scale")).count("started") == 1

    stale = await shop.card("deploy checkout v2 to production")
    await cluster.set_image("checkout", "v3")
    assert "stale" in (await shop.approve(stale)).text
    fresh = await shop.hears("v3 → v2", button="approve", thread=stale)

    shop.skip(minutes=16)
    assert "expired" in (await shop.verdict(fresh)).text
    assert "already ended" in (await shop.press("bob", fresh, "approve", stale=True)).text
    assert (await generation(cluster), await cluster.tag_of("checkout")) == (3, "v3")


async def test_a_restart_of_the_bot_mid_rollout_still_ends_in_one_verdict(shop, cluster):
    card = await shop.card("deploy checkout slow to production")
    await shop.slack.click("bob", card, "approve")
    await shop.hears("new pods ready", thread=card)
    await shop.stop()
    assert await cluster.tag_of("checkout") == "slow" and "Running." in card.text

    await shop.start()
    assert "succeeded after" in (await shop.verdict(card)).text
    assert await serving(cluster) == [await cluster.image_of("checkout")] * 2
    assert await generation(cluster) == 2
    assert await shop.events(action="deploy") == [
        "requested",
        "previewed",
        "approved",
        "started",
        "succeeded",
    ]


async def test_a_pods_own_secret_is_hidden_in_its_logs_and_verdicts(cluster, tmp_path):
    script = {"command": ["sh", "-c", 'echo "trying $DB_PW in mode $MODE"; exec /bin/app']}
    async with on_cluster(cluster, tmp_path) as world:
        await cluster.create("checkout", env={"DB_PW": "swordfish", "MODE": "fast"}, container=script)
        await world.start()
        for answer in (
            await world.ask("logs checkout"),
            await world.change("deploy checkout crash to production"),
            await world.ask("restart checkout"),
        ):
            assert "trying [redacted] in mode fast" in answer.text
        assert "swordfish" not in world.slack.transcript() + str(await world.audit())
