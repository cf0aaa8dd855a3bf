"""One tag moves two services, and a workload that the config does not know. The sync is a stand-in."""

import pytest

from bot.sandbox.workspace import CAROL
from tests.backends.git.estate import CHART, text_of
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.end_to_end.rig import on_cluster

NAMES, VALUES = ("checkout", "worker", "mailer"), "image:\n  tag: v1\n"
DEPLOY = "deploy checkout {} to production"


@pytest.fixture
async def shared(cluster, tmp_path):
    """worker has an image of its own, in which v3 crashes."""
    for tag, like in (("v1", "v1"), ("v2", "v2"), ("v3", "crash")):
        await cluster.publish(tag, like)
    tag = "{{ .Values.image.tag }}"
    images = [cluster.image(tag), cluster.image(tag, cluster.namespace), cluster.image(tag)]
    files = {
        "Chart.yaml": CHART,
        "values.yaml": VALUES,
        "templates/all.yaml": text_of(*map(cluster.manifest, NAMES, images)),
    }
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster),
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ, git = remote.environ, {**remote.source, "path": "values.yaml"}
        await world.start(services={"checkout": {"git": git}, "worker": {"git": git}})
        for name in NAMES[:2]:
            await world.recorded("v1", "stable", service=name)
        yield world, remote


async def test_each_service_that_moves_keeps_its_own_rules(shared, cluster):
    world, remote = shared

    async def refused(*phrases):
        answer = await world.ask(DEPLOY.format("v2"))
        assert "approve" not in answer.action_ids
        assert all(each in answer.text for each in ("This also moves worker in production.", *phrases))

    async def rules(**keys):
        await world.reconfigure(services={"worker": keys})

    without = await world.ask("deploy checkout and worker v2 to production except worker")
    assert "cannot leave out worker in production" in without.text
    card = await world.card(DEPLOY.format("v2"))
    await world.ask("lock worker for 1h reindexing", "bob")
    await refused("reindexing")
    assert "reindexing" in (await world.press("bob", card, "approve")).text
    await world.ask("unlock worker", "bob")
    always = {"from": "2020-01-01 00:00", "to": "2120-01-01 00:00", "timezone": "UTC", "reason": "the audit"}
    await rules(freezes=[always])
    await refused("the audit")
    await rules(freezes=[], read_only=True)
    await refused("read-only")
    await rules(read_only=False, requesters=[CAROL])
    await refused()
    assert await remote.read("values.yaml") == VALUES

    await rules(requesters=["S0ENGINEER"], approvers=[CAROL])
    card = await world.card(DEPLOY.format("v2"))
    assert "worker in production: v1 → v2" in card.text and "worker: 1 of @carol" in card.text
    assert f"Deployment mailer in {cluster.namespace}: v1 → v2. It is not in Handrail's config." in card.text
    await world.slack.click("bob", card, "approve")
    await world.quiet()
    assert await world.events(service="checkout", event="started") == []

    verdict = await world.approve(card, "carol")
    assert "succeeded after" in verdict.text and "worker in production: succeeded" in verdict.text
    assert [await cluster.tag_of(name) for name in NAMES] == ["v2"] * 3
    assert await remote.read("values.yaml") == VALUES.replace("v1", "v2")
    assert (await world.events(service="worker"))[-2:] == ["started", "succeeded"]
    assert "by @alice" in (await world.ask("history worker")).text


async def test_a_member_that_crashes_fails_the_change_and_one_rollback_mends_all(shared, cluster):
    world, _ = shared
    verdict = await world.change(DEPLOY.format("v3"))
    assert "failed after" in verdict.text and "worker" in verdict.text
    assert "DATABASE_URL is not set" in verdict.text
    await world.recorded("v3", "failed", service="worker")

    card = await world.card("rollback worker")
    assert "checkout in production: v3 → v1" in card.text
    assert "succeeded after" in (await world.approve(card)).text
    assert [await cluster.tag_of(name) for name in NAMES] == ["v1"] * 3


async def test_a_group_that_shares_a_tag_has_one_commit_and_no_second_operations(shared, cluster):
    world, _ = shared
    await world.reconfigure(groups={"shop": {"services": ["worker", "checkout"]}})
    card = await world.card("deploy shop v2 to production")
    assert "They share a commit" in card.text and "checkout in production: v1" not in card.text
    assert "2 of 2 done" in (await world.approve(card)).text
    assert [await cluster.tag_of(name) for name in NAMES] == ["v2"] * 3
    assert [each.service for each in await world.audit(event="started")] == ["worker", "checkout"]
