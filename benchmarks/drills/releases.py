"""Whole releases: groups, waves, config, and a period undone. Each raises if anything ends wrong."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

from benchmarks.drills.players import start_alone
from tests.end_to_end.rig import PATIENCE, on_cluster
from tests.lab.cluster import Cluster, eventually

JOB = "cronjob/invoices"
FROM_CONFIG = {"envFrom": [{"configMapRef": {"name": "orders"}}]}
SERVICES = {"checkout": {}, "worker": {}, "invoices": {"workload": JOB}}


def says(message, *phrases):
    assert all(each in message.text for each in phrases), message.text
    return message


async def ready(cluster, *names):
    for name in names or ("checkout", "worker"):
        await cluster.ready(name, PATIENCE)


async def apply_orders(cluster, tag, **data):
    apps = [cluster.manifest(name, tag, container=FROM_CONFIG) for name in ("checkout", "worker")]
    await cluster.apply(cluster.config_map("orders", **data), *apps, cluster.cron_job("invoices", tag))
    await ready(cluster)


async def stable(world, tag, *names):
    for name in names or ("checkout", "worker"):
        await world.recorded(tag, "stable", service=name)


async def orders(world, cluster, **config):
    await apply_orders(cluster, "v1", PORT="8080", MODE="old")
    groups = {"orders": {"services": ["worker", "checkout", "invoices"]}}
    await start_alone(world, services=SERVICES, groups=groups, **config)
    await stable(world, "v1")


async def tags(cluster):
    return [await cluster.tag_of(name) for name in ("worker", "checkout", JOB)]


async def config_of(cluster):
    return (await cluster.get("configmap/orders"))["data"]


async def seen_by_pods(cluster, name, variable):
    [pod] = await cluster.pods(name)
    return (
        await cluster.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", f"echo ${variable}")
    ).strip()


async def one_sentence(world, cluster):
    """A web, worker, CronJob and ConfigMap release is rolled back by one sentence"""
    await orders(world, cluster, models={"embedded": {"enabled": True}})
    await apply_orders(cluster, "v2", PORT="8080", MODE="new")
    await stable(world, "v2")
    card = await world.card("the orders release is bad, roll it back")
    says(card, "invoices: v2 → v1\n• checkout: v2 → v1\n• worker: v2 → v1", "ConfigMap orders MODE")
    says(await world.approve(card), "succeeded after", "3 of 3 done")
    says(await world.hears("Rollback of invoices"), "has not run yet")
    assert await tags(cluster) == ["v1"] * 3 and (await config_of(cluster))["MODE"] == "old"
    assert [await seen_by_pods(cluster, name, "MODE") for name in ("checkout", "worker")] == ["old"] * 2


async def bad_config(world, cluster):
    """A bad ConfigMap is found in the feed and undone"""
    await orders(world, cluster)
    await cluster.patch("configmap/orders", {"data": {"PORT": "9999"}})
    await cluster.patch(
        "deployment/checkout", {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    )
    await cluster.kubectl("rollout", "restart", "deployment/checkout")

    async def down():
        return "is down" in (await world.ask("status checkout")).text

    await eventually(down, PATIENCE, every=2)
    says(await world.ask("history since 1h"), "worker in production: PORT of ConfigMap orders changed")
    feed = await world.ask("history checkout since 1h")
    says(feed, "PORT of ConfigMap orders changed with kubectl\nHealth: healthy → down")
    await world.slack.click("alice", feed, "undo")
    card = says(await world.hears("", button="approve"), "worker in production: reads ConfigMap orders too")
    says(await world.approve(card), "succeeded after")
    assert await config_of(cluster) == {"PORT": "8080", "MODE": "old"}
    assert await seen_by_pods(cluster, "checkout", "PORT") == "8080"
    assert not [each for each in world.slack.messages() if "9999" in each.text]


async def three_waves(world, cluster):
    """Three waves stop at a failing second, and never touch the third"""
    async with Cluster(scraped=False) as staging, Cluster(scraped=False) as eu:
        # latecrash crashes after this long.
        for each, lasts in ((staging, 3600), (eu, 0), (cluster, 3600)):
            await each.create("checkout", env={"CRASH_AFTER": lasts}, wait=False)
        for each in (staging, eu, cluster):
            await ready(each, "checkout")
        places = {"staging": staging, "eu": eu}
        await start_alone(
            world,
            environments={
                name: {"namespace": each.namespace, "approvers": ["S0ONCALL00"]}
                for name, each in places.items()
            },
            pipelines={"everywhere": {"waves": [["staging"], ["eu"], ["production"]]}},
        )
        before = (await cluster.get("deployment/checkout"))["metadata"]
        ending = await world.change("deploy checkout latecrash to everywhere")
        says(ending, "in staging: succeeded", "in eu: failed", "in production: not started, on v1")
        assert await staging.image_of("checkout") == await eu.image_of("checkout")
        assert (await cluster.get("deployment/checkout"))["metadata"] == before


async def mixed_hour(world, cluster):
    """An hour of mixed changes is undone by `rollback since`"""
    await orders(world, cluster)
    await cluster.kubectl("set", "env", "deployment/worker", "EARLIER=kept")
    await ready(cluster)
    await world.recorded("v1", "stable", service="worker")

    async def feed_with(words, command):
        """The record follows the cluster by a moment, and a feed waits only 3 s for it."""
        feed = await world.ask(command)
        return words in feed.text and feed

    await eventually(partial(feed_with, "EARLIER", "history"), PATIENCE, every=1)
    await asyncio.sleep(5)
    since = world.clock.now().isoformat(timespec="seconds")
    await asyncio.sleep(1)
    says(await world.change("deploy checkout v2 to production"), "succeeded")
    await cluster.kubectl("set", "env", "deployment/checkout", "DEBUG=1")
    await cluster.kubectl("set", "resources", "deployment/worker", "--limits=memory=48Mi")
    await cluster.kubectl("scale", "deployment/worker", "--replicas=2")
    await cluster.set_image(JOB, "v2")
    await cluster.patch("configmap/orders", {"data": {"MODE": "new", "EXTRA": "1"}})
    await ready(cluster)
    feed = await eventually(
        partial(feed_with, "MODE of ConfigMap", f"history since {since}"), PATIENCE, every=1
    )
    says(feed, "by @alice", "with kubectl", "DEBUG", "limits.memory", "from 1 to 2", "invoices")
    says(await world.change(f"rollback since {since}"), "succeeded after", "4 of 4 done")
    assert await tags(cluster) == ["v1"] * 3 and await config_of(cluster) == {"PORT": "8080", "MODE": "old"}
    checkout, worker = [(await cluster.get(f"deployment/{name}"))["spec"] for name in ("checkout", "worker")]
    apps = [each["template"]["spec"]["containers"][0] for each in (checkout, worker)]
    assert "env" not in apps[0] and apps[1]["env"] == [{"name": "EARLIER", "value": "kept"}]
    assert (worker["replicas"], apps[1]["resources"]["limits"]) == (1, {"memory": "32Mi"})


DRILLS = (one_sentence, bad_config, three_waves, mixed_hour)


async def play(drill, folder):
    folder.mkdir(parents=True)
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(Cluster(scraped=False))
        await drill(await stack.enter_async_context(on_cluster(cluster, folder)), cluster)


async def play_all(drills, folder):
    """For each, None or what went wrong."""
    return await asyncio.gather(
        *(play(each, folder / each.__name__) for each in drills), return_exceptions=True
    )
