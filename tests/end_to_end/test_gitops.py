"""From chat to a commit and on to real pods; the emergency pause; and Render.

A small controller stands in for Argo CD's sync, and a local server for Render.
"""

import json
import re

import pytest

from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.backends.kubernetes.rig import define
from tests.backends.kubernetes.test_gitops import ARGO, AUTOMATED, application, tracked
from tests.backends.render.server import RenderServer, commit
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually

PATH = "kustomization.yaml"


def kustomization(cluster, tag):
    return f"resources: [checkout.yaml]\nimages:\n- name: {cluster.registry}/demo\n  newTag: {tag} # by CI\n"


@pytest.fixture
async def synced(cluster, tmp_path):
    """checkout is in Git, and v1 is stable."""
    files = {"checkout.yaml": json.dumps(cluster.manifest("checkout")), PATH: kustomization(cluster, "v1")}
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster) as sync,
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        await world.start(services={"checkout": {"git": {**remote.source, "path": PATH}}})
        await world.recorded("v1", "stable")
        yield world, remote, sync


async def test_a_rollback_is_a_commit_and_is_verified_on_the_cluster(synced, cluster):
    world, remote, _ = synced
    await remote.commit({PATH: kustomization(cluster, "crash")})
    news = await world.hears("checkout crash is failing", channel="C0INCIDENT", button="rollback")
    card = await world.press("alice", news, "rollback")
    assert "-  newTag: crash\n+  newTag: v1" in card.text and "by CI" not in card.text
    assert len(await remote.subjects()) == 2

    assert "succeeded after" in (await world.approve(card)).text
    assert await remote.read(PATH) == kustomization(cluster, "v1") and len(await remote.subjects()) == 3
    assert await cluster.image_of("checkout") == cluster.image("v1")
    await cluster.ready("checkout")
    assert "rolled back to v1 by @alice" in (await world.ask("history checkout")).text


async def test_the_teams_next_bump_ships_and_only_what_runs_is_named(synced, cluster):
    world, remote, _ = synced
    assert "succeeded after" in (await world.change("deploy checkout v2 to production")).text
    assert "digest:" not in await remote.read(PATH)
    await remote.commit({PATH: re.sub(r"newTag: \S+", "newTag: v3", await remote.read(PATH))})
    assert (await world.recorded("v3")).live.release == await cluster.digest("v3")

    await remote.commit({PATH: kustomization(cluster, "v1") + f"  digest: {await cluster.digest('v2')}\n"})
    await world.recorded("v2")
    status, history = await world.ask("status checkout"), await world.ask("history checkout")
    assert "Its image is written as v1, but pins the digest of v2." in status.text
    assert re.search(r"v\d", history.text)[0] == "v2"


async def test_a_commit_that_nothing_syncs_is_unverified(synced, cluster):
    world, remote, sync = synced
    sync.paused = True
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.hears("nothing synced it", thread=card)
    world.skip(minutes=2)
    verdict = await world.verdict(card)
    assert "is unverified" in verdict.text and "but nothing synced it" in verdict.text
    assert await cluster.digest("v2") in await remote.read(PATH) and await cluster.tag_of("checkout") == "v1"


async def test_a_put_back_that_nothing_syncs_stays_in_the_handover(synced):
    world, _, sync = synced
    assert "succeeded after" in (await world.change("scale checkout to 2 for 1h")).text
    sync.paused = True
    world.skip(hours=1)
    await world.hears("nothing synced it")
    world.skip(minutes=2)
    await world.hears("is unverified")
    assert (
        "going back to 1 replica was written, but it may still have 2" in (await world.ask("handover")).text
    )

    await sync.now()
    world.skip(minutes=1)
    await world.hears("is now confirmed")
    assert "going back" not in (await world.ask("handover")).text


async def test_a_timed_commit_whose_sync_fails_is_still_taken_back(cluster, tmp_path):
    async def argo_says(phase):
        tip = (await remote.git("rev-parse", "main")).strip()
        status = {"operationState": {"phase": phase, "syncResult": {"revision": tip}}}
        await cluster.patch("applications.argoproj.io/shop", {"status": status}, "merge")

    async def is_back():
        return await remote.read("app.yaml") == text_of(manifest)

    async def failed(request):
        card = await world.card(request)
        await world.slack.click("bob", card, "approve")
        await world.hears("Committed as", thread=card)
        await argo_says("Failed")
        return (await world.verdict(card)).text

    await define(cluster, (ARGO, "Application"), (ARGO, "AppProject"))
    manifest = cluster.manifest("checkout", env={"MODE": "a"})
    manifest["metadata"]["annotations"] = tracked(cluster, "shop", "checkout")
    async with (
        Remote(tmp_path, {"app.yaml": text_of(manifest)}) as remote,
        on_cluster(cluster, tmp_path) as world,
    ):
        spec = {"syncPolicy": AUTOMATED, "source": {"repoURL": remote.source["url"], "path": "."}}
        await cluster.apply(application("shop", spec), manifest)
        await argo_says("Succeeded")
        world.environ = remote.environ
        git = {**remote.source, "path": "app.yaml"}
        await world.start(services={"checkout": {"git": git, "settings": {"MODE": ["a", "b"]}}})

        verdict = await failed("set checkout MODE=b for 1h")
        assert "failed" in verdict and "To take it back: `set checkout MODE=a in production`" in verdict
        assert "MODE=b → MODE=a" in (await world.ask("scheduled")).text
        way_back = await world.card("set checkout MODE=a in production")
        assert "MODE=b → MODE=a" in way_back.text and "This ends the timed change" in way_back.text

        world.skip(hours=1)
        await eventually(is_back)
        await argo_says("Succeeded")
        await world.hears("Put-back of checkout in production succeeded")
        assert await is_back() and len(await remote.subjects()) == 3


async def test_an_emergency_rollback_pauses_sync_and_reminds_until_it_is_resumed(cluster, tmp_path):
    async def policy():
        return (await cluster.get("applications.argoproj.io/shop"))["spec"]["syncPolicy"]

    await define(cluster, (ARGO, "Application"))
    manifest = cluster.manifest("checkout")
    manifest["metadata"]["annotations"] = tracked(cluster, "shop", "checkout")
    await cluster.apply(application("shop"), manifest)
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"emergency_pause": True}})
        await world.recorded("v1", "stable")
        await cluster.set_image("checkout", "crash")
        refusal = await world.ask("rollback checkout")
        assert "Argo CD application shop" in refusal.text and "approve" not in refusal.action_ids

        card = await world.press("alice", refusal, "pause_sync")
        assert "stays off until someone presses Resume" in card.text and await policy() == AUTOMATED
        verdict = await world.approve(card)
        assert "succeeded after" in verdict.text and "resume" in verdict.action_ids
        assert (await policy(), await cluster.tag_of("checkout")) == ({}, "v1")

        world.skip(minutes=31)
        reminder = await world.hears("is still paused", button="resume")
        assert (await world.press("dave", reminder, "resume")).visible_to and await policy() == {}
        await world.slack.click("bob", reminder, "resume")
        await world.hears("Resuming sync of checkout in production succeeded", thread=card)
        assert await policy() == AUTOMATED


async def test_a_commit_of_config_or_a_suspension_ends_with_its_sync(cluster, tmp_path):
    def managed(item, group):
        mark = tracked(cluster, "shop", item["metadata"]["name"], f"{group}/{item['kind']}")
        return item | {"metadata": item["metadata"] | {"annotations": mark}}

    async def report(phase, hook=None):
        """What Argo CD would say of the newest commit."""
        failed = {"kind": "Pod", "namespace": cluster.namespace, "name": "smoke", "hookPhase": "Failed"}
        result = {"revision": (await remote.git("rev-parse", "main")).strip()}
        result["resources"] = [failed | {"hookType": hook}] if hook else []
        status = {"operationState": {"phase": phase, "syncResult": result}}
        await cluster.patch("applications.argoproj.io/shop", {"status": status}, "merge")

    async def waiting(request, words):
        card = await world.card(request)
        await world.slack.click("bob", card, "approve")
        await world.hears(words, thread=card)
        return card

    await define(cluster, (ARGO, "Application"))
    checkout = cluster.manifest("checkout", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    objects = managed(checkout, "apps"), managed(cluster.cron_job("invoices"), "batch")
    files = {
        "all.yaml": text_of(*objects, cluster.config_map("settings", POOL="5")),
        PATH: "resources: [all.yaml]\n",
    }
    container = {
        "name": "smoke",
        "image": cluster.image("v1"),
        "command": ["sh", "-c", 'echo "trying $SMOKE_PASSWORD then $API_TOKEN"; exit 1'],
        "envFrom": [{"configMapRef": {"name": "smoke"}}],
        "env": [{"name": "API_TOKEN", "valueFrom": {"configMapKeyRef": {"name": "other", "key": "word"}}}],
    }
    spec = {"restartPolicy": "Never", "containers": [container]}
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster) as sync,
        on_cluster(cluster, tmp_path) as world,
    ):
        await cluster.apply(
            application(
                "shop", {"syncPolicy": AUTOMATED, "source": {"repoURL": remote.source["url"], "path": "."}}
            ),
            cluster.config_map("smoke", SMOKE_PASSWORD="zebra"),
            cluster.config_map("other", word="giraffe"),
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "smoke"}, "spec": spec},
        )
        await report("Succeeded")
        await cluster.kubectl("wait", "pod/smoke", "--for=jsonpath={.status.phase}=Failed")
        world.environ, git = remote.environ, {"git": {**remote.source, "path": PATH}}
        await world.start(
            services={
                "checkout": git | {"settings": {"POOL": {"min": 1, "max": 9}}},
                "invoices": git | {"workload": "cronjob/invoices"},
            }
        )
        await world.recorded("v1", "stable")

        card = await waiting("suspend invoices", "has not synced it yet")
        await report("Succeeded")
        verdict = await world.verdict(card)
        assert "succeeded" in verdict.text and "application shop synced it." in verdict.text

        card = await waiting("set checkout POOL=9", "has not synced it yet")
        await report("Failed", "PostSync")
        verdict = await world.verdict(card)
        assert "failed after" in verdict.text and "The PostSync hook Pod smoke" in verdict.text
        assert "trying [redacted] then [redacted]" in verdict.text

        sync.paused, commits = True, len(await remote.subjects())
        card = await world.card("set checkout POOL=3")
        await world.slack.click("bob", card, "approve")

        async def committed():
            return len(await remote.subjects()) > commits

        await eventually(committed)
        await report("Failed", "PreSync")
        verdict = await world.verdict(card)
        assert "The PreSync hook Pod smoke" in verdict.text and "Git still has the commit" in verdict.text
        assert "trying [redacted] then [redacted]" in verdict.text


async def test_a_deploy_and_a_rollback_on_render(world):
    async with RenderServer(clock=world.clock) as render:
        service = render.add("srv-1")
        world.environ = render.environ
        await world.start(
            backends={"render": {"kind": "render", **render.settings}},
            defaults={"backend": "main"},
            services={"checkout": {"only_in": ["production"], "backend": "render", "service_id": "srv-1"}},
        )
        v1, v2 = commit("v1"), commit("v2")
        await world.recorded(v1[:7], "stable")
        assert "succeeded after" in (await world.change(f"deploy checkout {v2[:7]} to production")).text
        assert service.live.artifact == v2

        card = await world.card("rollback checkout")
        assert f"{v2[:7]} → {v1[:7]}" in card.text
        assert "succeeded after" in (await world.approve(card)).text
        assert service.live.artifact == v1
        await world.stop()


async def test_a_pull_request_is_followed_past_its_verdict_until_it_is_overtaken_or_merged(synced, cluster):
    world, remote, _ = synced
    await world.reconfigure(services={"checkout": {"git": {"pull_request": True}}})

    async def left_open(request):
        card = await world.card(request)
        await world.slack.click("bob", card, "approve")
        await world.hears("is open", thread=card)
        world.skip(minutes=2)
        assert "unverified" in (await world.verdict(card)).text
        return card

    locked = await left_open("deploy checkout v2 to production")
    await world.ask("lock checkout for 1h", "carol")
    assert "locked by @carol" in (await world.hears("I closed pull request #1", thread=locked)).text
    await world.ask("unlock checkout", "carol")

    replaced = await left_open("deploy checkout v2 to production")
    merged = await left_open("deploy checkout v3 to production")
    assert "a later change" in (await world.hears("I closed pull request #2", thread=replaced)).text
    assert [each["state"] for each in remote.pulls] == ["closed", "closed", "open"]

    world.skip(days=3)
    await remote.merge(3)
    world.skip(minutes=1)
    await world.hears("is now confirmed", thread=merged)
    assert await cluster.tag_of("checkout") == "v3"
