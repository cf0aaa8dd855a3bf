"""Argo Rollouts and Flagger from chat, with real pods. Their controllers are stand-ins."""

import re

import pytest

from backends.kubernetes.discovery import survey
from backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.rig import host
from tests.backends.kubernetes.stand_ins import ArgoRollouts, Flagger, canary, rollout
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually

ANALYSED = [{"setWeight": 50}, {"analysis": {"templates": [{"templateName": "success-rate"}]}}]
PAUSED = [{"setWeight": 50}, {"pause": {}}]
DEPLOY = "deploy checkout {} to production"


def has(message, *phrases):
    assert all(phrase in message.text for phrase in phrases), message.text
    return message


async def tags(cluster, app="checkout"):
    images = [pod["spec"]["containers"][0]["image"] for pod in await cluster.pods(app)]
    return sorted(image.partition("@")[0].rpartition(":")[2] for image in images)


async def start(world, workload):
    await world.start(services={"checkout": {"workload": workload}})
    await world.recorded("v1", "stable")


async def listed(cluster):
    found = await survey(ClusterSettings(kubeconfig=cluster.kubeconfig), host(), [cluster.namespace])
    return [(each.kind, each.name, each.replicas, each.released_by) for each in found.workloads], found.notes


@pytest.mark.parametrize("kind", ["Rollout", "Deployment"], ids=["own template", "workloadRef"])
async def test_a_rollout_is_read_released_and_stopped_by_its_analysis(cluster, tmp_path, kind):
    objects = rollout(cluster, ANALYSED, by_reference=kind == "Deployment")
    async with ArgoRollouts(cluster, *objects), on_cluster(cluster, tmp_path) as world:
        await start(world, f"{kind.lower()}/checkout")
        has(await world.ask("status checkout"), "is healthy", "2 of 2", "Released by\nArgo Rollouts")
        has(await world.ask("logs checkout"), "demo v1 starting")
        assert (await listed(cluster))[0] == [(kind, "checkout", 2, "Argo Rollouts")]

        card = has(await world.card(DEPLOY.format("v2")), "Argo Rollouts will run the release")
        passed = "Successful (success-rate: 1 of 1 measurements passed, the last gave 0.99)"
        has(await world.approve(card), "succeeded after", "Its steps: weight 50%, analysis.", passed)
        assert await tags(cluster) == ["v2", "v2"]
        await world.recorded("v2", "stable")

        verdict = await world.change(DEPLOY.format("errors"))
        has(verdict, "failed after", "Argo Rollouts stopped the release", "the last gave 0.7")
        card = has(await world.card("rollback checkout"), "errors → v2")
        has(await world.approve(card), "succeeded after")
        assert await tags(cluster) == ["v2", "v2"]
        has(await world.ask("history checkout"), "rolled back to v2 by @alice", "errors", "v1")

        has(await world.change("scale checkout to 3 in production"), "succeeded after")
        assert await tags(cluster) == ["v2"] * 3
        assert await cluster.replicas_of("rollouts.argoproj.io/checkout") == 3


async def test_a_paused_rollout_is_promoted_aborted_and_restarted(cluster, tmp_path):
    async with ArgoRollouts(cluster, *rollout(cluster, PAUSED)), on_cluster(cluster, tmp_path) as world:
        await start(world, "rollout/checkout")
        has(await world.ask("promote checkout"), "has no release under way to promote")

        verdict = await world.change(DEPLOY.format("v2"))
        has(verdict, "is unverified", "step 2 of 2 (pause), and waits for someone to promote it")
        assert await tags(cluster) == ["v1", "v1", "v2"]
        card = has(await world.press("alice", verdict, "promote"), "All traffic then goes to v2")
        has(await world.approve(card), "succeeded after")
        assert await tags(cluster) == ["v2", "v2"]

        before = {pod["metadata"]["uid"] for pod in await cluster.pods("checkout")}
        has(await world.change("restart checkout in production"), "succeeded after")
        after = {pod["metadata"]["uid"] for pod in await cluster.pods("checkout")}
        assert len(after - before) == 2

        has(await world.change(DEPLOY.format("v3")), "is unverified")
        assert {"promote", "abort"} <= set((await world.ask("status checkout")).action_ids)
        has(await world.change("abort checkout"), "succeeded after", "Serving: 2 pods of v2")
        assert await tags(cluster) == ["v2", "v2"]


async def test_a_flagger_target_is_read_from_the_pods_that_serve(cluster, tmp_path):
    async def initialized():
        return "status" in await cluster.get("canaries.flagger.app/checkout")

    async with Flagger(cluster, *canary(cluster)), on_cluster(cluster, tmp_path) as world:
        await eventually(initialized, every=1)
        await start(world, "deployment/checkout")
        assert await cluster.replicas_of("checkout") == 0
        has(await world.ask("status checkout"), "is healthy", "2 of 2", "Released by\nFlagger")
        has(await world.ask("logs checkout"), "demo v1 starting")

        card = has(await world.card(DEPLOY.format("v2")), "Flagger will run the release")
        has(await world.approve(card), "succeeded after", "Flagger has promoted this release")
        assert (await tags(cluster), await tags(cluster, "checkout-primary")) == ([], ["v2", "v2"])
        await world.recorded("v2", "stable")

        has(await world.change(DEPLOY.format("errors")), "failed after", "Canary analysis failed")
        assert await tags(cluster, "checkout-primary") == ["v2", "v2"]
        has(await world.ask("abort checkout"), "Flagger promotes or stops a release by its own analysis")
        has(await world.change("rollback checkout"), "succeeded after")
        assert await cluster.tag_of("checkout") == "v2"

        assert await listed(cluster) == ([("Deployment", "checkout", 2, "Flagger")], [])


async def test_pods_that_a_rollout_keeps_without_traffic_hold_up_no_verdict(cluster, tmp_path):
    delays = {"scaleDownDelaySeconds": 900, "abortScaleDownDelaySeconds": 0}
    objects = rollout(cluster, PAUSED, trafficRouting={"nginx": {}}, **delays)
    async with ArgoRollouts(cluster, *objects), on_cluster(cluster, tmp_path) as world:
        await start(world, "rollout/checkout")
        has(await world.change(DEPLOY.format("v2")), "is unverified")
        has(await world.change("promote checkout"), "succeeded after", "keeps 2 pods running without traffic")
        assert await tags(cluster) == ["v1", "v1", "v2", "v2"]
        assert "v1" not in has(await world.ask("status checkout"), "is healthy").text

        has(await world.change(DEPLOY.format("v3")), "is unverified")
        has(await world.change("abort checkout"), "succeeded after", "Serving: 2 pods of v2", "keeps 3 pods")
        assert await tags(cluster) == ["v1", "v1", "v2", "v2", "v3"]
        has(await world.change("scale checkout to 3"), "succeeded after")


async def test_flagger_is_waited_for_whatever_changes_and_a_rollback_does_not_stop_it(cluster, tmp_path):
    async def phase():
        return (await cluster.get("canaries.flagger.app/checkout")).get("status", {}).get("phase")

    async def analysing():
        return await phase() == "Progressing"

    async with Flagger(cluster, *canary(cluster)) as flagger, on_cluster(cluster, tmp_path) as world:
        await eventually(phase, every=1)
        await start(world, "deployment/checkout")
        (binding,) = world.bot.runtime.fleet.bindings.values()
        names = [pod["metadata"]["name"] for pod in await cluster.pods("checkout-primary")]
        assert names and all(re.fullmatch(binding.labels["pods"], name) for name in names)

        flagger.looks = flagger.concludes = False
        await cluster.patch("checkout", {"spec": {"template": {"metadata": {"annotations": {"team": "a"}}}}})
        seen = await binding.observer.observe()
        assert not seen.settled and seen.stage.detail == "Flagger has not started the release yet."
        flagger.looks = True
        await eventually(analysing)

        card = has(await world.card("rollback checkout"), "This does not stop Flagger's analysis")
        await world.slack.click("bob", card, "approve")
        await world.hears("Flagger is analysing the release", thread=card)
        assert await analysing()
        flagger.concludes = True
        has(await world.verdict(card), "succeeded after")
