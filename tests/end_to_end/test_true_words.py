"""What the bot says of real pods, where a shortcut would make it untrue."""

import json

import httpx
import pytest

from backends.kubernetes import steps
from tests.end_to_end.rig import ERROR_RATE, PATIENCE, on_cluster
from tests.lab.cluster import MANIFEST, eventually


@pytest.fixture
async def world(cluster, tmp_path):
    async with on_cluster(cluster, tmp_path) as world:
        yield world


async def all_pods(cluster):
    return (await cluster.get("pods"))["items"]


async def test_a_scale_to_zero_waits_for_a_pod_that_is_stopping(world, cluster):
    slow = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "8"]}}}}
    await cluster.create("checkout", container=slow, pod={"terminationGracePeriodSeconds": 45})
    await world.start()
    card = await world.card("scale checkout to 0")
    await world.slack.click("bob", card, "approve")
    await world.slack.submit(
        "bob", await world.slack.wait_for_modal("bob", PATIENCE), {"confirm": "checkout"}
    )
    assert "No pods are running." in (await world.verdict(card)).text
    assert not [pod for pod in await all_pods(cluster) if pod["status"]["phase"] == "Running"]
    assert any("1 pod is still stopping" in each.text for each in (*card.earlier, card))


async def test_a_release_that_no_pod_has_run_is_unverified_until_one_does(world, cluster):
    await cluster.create("statefulset/checkout", spec={"updateStrategy": {"type": "OnDelete"}}, wait=False)
    await world.start(services={"checkout": {"workload": "statefulset/checkout"}}, verify={"timeout": "6s"})
    await world.recorded("v1")
    verdict = await world.change("deploy checkout v2 to production")
    assert "is unverified" in verdict.text and "updates on delete" in verdict.text
    await world.recorded("v2", "unproven")
    await world.reconfigure(verify={"timeout": "90s"})
    await cluster.kubectl("delete", "pod", "checkout-0", "--wait=false")
    await world.hears("is now confirmed", thread=verdict)


async def test_a_sidecar_that_crashes_twice_and_settles_gets_a_follow_up(world, cluster):
    script = "echo x >>/dev/shm/runs; [ $(wc -l </dev/shm/runs) -gt 2 ] || exit 1; exec sleep 9999"
    sidecar = {"name": "proxy", "image": cluster.image("v1"), "command": ["sh", "-c", script]}
    # Or the kubelet may call it ready in the moment before it exits.
    settled = ["sh", "-c", "[ $(wc -l </dev/shm/runs) -gt 2 ]"]
    sidecar["readinessProbe"] = {"exec": {"command": settled}, "periodSeconds": 1}
    manifest = cluster.manifest("checkout", replicas=0)
    manifest["spec"]["template"]["spec"]["containers"].append(sidecar)
    await cluster.apply(manifest)
    await world.start(services={"checkout": {"container": "app"}})
    verdict = await world.change("scale checkout to 1")
    assert "failed after" in verdict.text
    await world.hears("has recovered", thread=verdict)


async def test_metrics_that_stop_during_the_hold_leave_it_unverified(world, cluster):
    await cluster.create("checkout")
    await world.start(verify={"error_rate": ERROR_RATE, "hold": "15s", "timeout": "40s"})
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.hears("Checking that they stay so", thread=card)
    [pod] = [each["metadata"]["name"] for each in await cluster.pods("checkout")]

    async def counted():
        query = f'increase(http_requests_total{{namespace="{cluster.namespace}",pod="{pod}"}}[1m]) > 100'
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            return (await http.get(f"{cluster.prometheus}/api/v1/query", params={"query": query})).json()[
                "data"
            ]["result"]

    await eventually(counted)
    await cluster.kubectl("exec", pod, "--", "rm", "/tmp/www/cgi-bin/metrics")
    verdict = (await world.verdict(card)).text
    assert "is unverified" in verdict and "sample" in verdict


async def test_an_image_that_the_node_has_from_another_repository_goes_by_its_own_digest(world, cluster):
    """The same layers and config in another manifest, as a copy between registries can give."""
    own = await cluster.publish("v1", like="v1")
    path, headers = f"{cluster.namespace}/manifests/v1", {"Content-Type": MANIFEST}
    async with cluster._registry() as registry:
        copy = json.dumps((await registry.get(path)).json() | {"annotations": {"copied": cluster.namespace}})
        await cluster.unpublish("v1")
        (await registry.put(path, content=copy, headers=headers)).raise_for_status()
    await cluster.publish("v2", like="v2")
    await cluster.create("other")
    await cluster.create("checkout", own)
    [pod] = await cluster.pods("checkout")
    assert f"/{cluster.namespace}@" not in pod["status"]["containerStatuses"][0]["imageID"]
    await world.start()
    await world.recorded("v1", "stable")
    await world.ask("status checkout")
    history = await world.recorded("v1", "stable")
    assert history.live.release == await cluster.digest("v1", cluster.namespace)
    assert "succeeded" in (await world.change("deploy checkout v2 to production")).text
    card = await world.card("rollback checkout")
    assert "gone" not in card.text and "succeeded" in (await world.approve(card)).text


async def test_what_admission_adds_after_the_dry_run_is_said(world, cluster, monkeypatch):
    """A stand-in for a webhook that alters only real writes: the patch is changed on its way."""
    await cluster.create("checkout")
    await world.start()
    write = steps._write

    async def altered(api, step, *more):
        step.body["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 2
        return await write(api, step, *more)

    monkeypatch.setattr(steps, "_write", altered)
    verdict = (await world.change("deploy checkout v2 to production")).text
    assert "differs from the card" in verdict and "terminationGracePeriodSeconds: 1 → 2" in verdict


async def test_a_rollback_card_says_once_that_pods_are_kept_and_logs_say_where_they_begin(world, cluster):
    await cluster.create("checkout")
    await world.start()
    await world.recorded("v1", "stable")
    card = await world.press("alice", await world.change("deploy checkout crash to production"), "rollback")
    assert card.text.lower().count("kept") == 1 and await cluster.digest("crash") not in card.text
    assert "reaches back only to" in (await world.ask('logs checkout filter "absent"')).text
