"""Changes of several kinds and authors together, on the real cluster with real Helm."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.end_to_end.rig import PATIENCE, on_cluster
from tests.lab.cluster import eventually

APP = {"settings": {"NEW_CART": [True, False], "POOL": {"min": 1, "max": 50}}}
ORDERS = {"services": {"web": APP, "worker": APP}, "groups": {"orders": {"services": ["worker", "web"]}}}


def reading(name):
    return {"envFrom": [{"configMapRef": {"name": name}}]}


def autoscaler(least, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most},
    }


@pytest.fixture
async def world(cluster, tmp_path):
    async with on_cluster(cluster, tmp_path) as world:
        yield world


async def start(world, **settings):
    world.settings |= settings or {"services": {"web": APP}}
    await world.start()
    for name in world.settings["services"]:
        await world.recorded("v1", "stable", service=name)


async def helm(world, *objects):
    (templates := world.folder / "chart/templates").mkdir(parents=True, exist_ok=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: orders, version: 1.0.0}")
    (templates / "all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    await world.cluster.helm("upgrade", "--install", "orders", templates.parent)


async def release(world, tag, pool):
    cluster, names = world.cluster, ("web", "worker")
    workloads = [cluster.manifest(name, tag, container=reading("orders")) for name in names]
    await helm(world, cluster.config_map("orders", POOL=pool), *workloads)
    for name in names:
        await cluster.ready(name)


async def do(world, *requests):
    for words in requests:
        verdict = await world.change(words)
        assert "succeeded" in verdict.text, verdict.text
    return verdict


async def pool(cluster, name="orders"):
    return (await cluster.get(f"configmap/{name}"))["data"]["POOL"]


async def state(cluster):
    return await cluster.tag_of("web"), await cluster.tag_of("worker"), await pool(cluster)


async def put_back(world, timed, **duration):
    world.skip(**duration)
    await world.hears("✅ Put back", thread=timed)


async def test_a_helm_upgrade_is_one_change_that_goes_back_and_returns_whole(world, cluster):
    await release(world, "v1", "10")
    await start(world, **ORDERS)
    await do(world, "set web POOL=25")
    feed = (await world.ask("history")).text
    assert "1 change " in feed and "changed by @alice" in feed

    await release(world, "v2", "40")
    feed = (await world.ask("history")).text
    assert "2 changes" in feed and "v1 → v2 and POOL of ConfigMap orders changed with helm" in feed
    for name in ("web", "worker"):
        await world.recorded("v2", service=name)
    await do(world, "rollback orders")
    assert await state(cluster) == ("v1", "v1", "25")
    await do(world, "undo orders")
    assert await state(cluster) == ("v2", "v2", "40")


async def test_a_count_and_a_suspension_are_credited_to_their_tools(world, cluster):
    await helm(world, cluster.manifest("web"), cluster.cron_job("invoices"))
    await cluster.ready("web")
    world.settings |= {"services": {"web": APP, "invoices": {"workload": "cronjob/invoices"}}}
    await world.start()
    await world.recorded("v1", "stable", service="web")
    await world.ask("history")
    job = cluster.cron_job("invoices")
    job["spec"]["suspend"] = True
    await helm(world, cluster.manifest("web", replicas=2), job)
    feed = (await world.ask("history")).text
    assert all(each in feed for each in ("1 change ", "scaled from 1 to 2", "suspended", "with helm")), feed
    await cluster.kubectl("scale", "deployment/web", "--replicas=1")
    assert "scaled from 2 to 1 with kubectl" in (await world.ask("history")).text


async def test_a_helm_upgrade_that_wipes_timed_values_is_told_at_once(world, cluster):
    web = cluster.manifest("web", env={"NEW_CART": "true"})
    del web["spec"]["replicas"]
    await helm(world, web, autoscaler(1, 5))
    await start(world)
    timed = [await do(world, words) for words in ("set web NEW_CART=false for 1h", "scale web to 2 for 1h")]
    assert (await world.ask("scheduled")).text.count("Put back") == 2
    await helm(world, web, autoscaler(1, 5))
    flag, floor = [await world.hears("has ended early", thread=each) for each in timed]
    assert "with helm" in flag.text and "to 2 replicas" in floor.text
    assert "Put back" not in (await world.ask("scheduled")).text + (await world.ask("handover")).text


@pytest.mark.parametrize("scaled", [False, True], ids=["count", "autoscaler"])
async def test_stacked_counts_go_back_to_the_lasting_one(world, cluster, scaled):
    async def count():
        spec = (await cluster.get("hpa/web" if scaled else "deployment/web"))["spec"]
        return spec["minReplicas" if scaled else "replicas"]

    await cluster.create("web")
    if scaled:
        await cluster.apply(autoscaler(1, 5))
    await start(world)
    first, second = [await do(world, f"scale web to {each}") for each in ("2 for 30m", "3 for 1h")]
    world.skip(minutes=31)
    await world.hears("so nothing is written", thread=first)
    assert await count() == 3
    await put_back(world, second, minutes=31)
    assert await count() == 1


@pytest.mark.parametrize(
    ("then", "words"),
    [(["3 for 30m"], "undo web"), (["3", "4"], "rollback web since 20m")],
    ids=["a timed count that has ended", "two lasting counts"],
)
async def test_undoing_a_scale_to_zero_gives_the_autoscalers_old_range(world, cluster, then, words):
    await cluster.create("web", replicas=2)
    await cluster.apply(autoscaler(2, 5))
    await start(world)
    card = await world.card("scale web to 0")
    await world.slack.click("bob", card, "approve")
    await world.slack.submit("bob", await world.slack.wait_for_modal("bob"), {"confirm": "web"})
    await world.verdict(card)
    last = await do(world, *(f"scale web to {each}" for each in then))
    if "for" in then[0]:
        await put_back(world, last, minutes=31)
    await do(world, words)
    spec = (await cluster.get("hpa/web"))["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"], await cluster.replicas_of("web")) == (2, 5, 2)


async def test_a_range_is_credited_to_its_tool_and_its_undo_promises_no_count(world, cluster):
    await cluster.create("web")
    await cluster.apply(autoscaler(1, 5))
    await start(world)
    await cluster.patch("hpa/web", {"spec": {"maxReplicas": 7}})

    async def in_the_feed():
        return "HPA web (1 to 7) with kubectl" in (await world.ask("history since 1h")).text

    await eventually(in_the_feed, PATIENCE, every=1)
    await do(world, "scale web to 2")
    card = await world.card("undo web")
    assert "decides whether to keep 2 pods" in card.text and "will serve" not in card.text


async def test_stacked_settings_of_a_shared_key_go_back_to_the_lasting_one(world, cluster):
    await release(world, "v1", "5")
    await start(world, **ORDERS)
    first = await do(world, "set web POOL=10 for 30m")
    second = await do(world, "set worker POOL=20 for 1h")
    world.skip(minutes=31)
    await world.hears("so nothing is written", thread=first)
    await put_back(world, second, minutes=31)
    assert await pool(cluster) == "5"


@pytest.mark.parametrize("meanwhile", ["repointed", "applied again"])
async def test_the_field_on_the_card_is_put_back(world, cluster, meanwhile):
    await cluster.apply(cluster.config_map("orders", POOL="5"), cluster.config_map("other", POOL="10"))
    await cluster.create("web", container=reading("orders"))
    await start(world)
    timed = await do(world, "set web POOL=10 for 30m")
    if meanwhile == "applied again":
        await cluster.kubectl("delete", "deployment/web")
    await cluster.create("web", container=reading("other" if meanwhile == "repointed" else "orders"))
    await put_back(world, timed, minutes=31)
    assert (await pool(cluster), await pool(cluster, "other")) == ("5", "10")


async def test_a_reloaders_hash_goes_back_with_its_key(world, cluster):
    await cluster.apply(cluster.config_map("orders", POOL="5"))
    await cluster.create("web", container=reading("orders"))
    await start(world)
    await cluster.patch("configmap/orders", {"data": {"POOL": "500"}})
    await world.ask("history")
    stamp = "STAKATER_ORDERS_CONFIGMAP=3f9c2ab"
    await cluster.kubectl("set", "env", "deployment/web", stamp, "--field-manager=Reloader")
    await cluster.ready("web")
    assert "1 change " in (await world.ask("history")).text
    await do(world, "undo web")
    assert await pool(cluster) == "5"


async def test_history_locks_and_timers_follow_a_renamed_workload(world, cluster):
    await cluster.create("web")
    await start(world)
    await do(world, "deploy web v2 to production")
    due = (world.clock.now() + timedelta(hours=2)).astimezone(ZoneInfo("America/New_York"))  # Alice's
    scheduled = await world.card(f"scale web to 3 at {due:%H:%M}")
    await world.slack.click("bob", scheduled, "approve")
    await world.hears("Scheduled", thread=scheduled)
    timed = await do(world, "scale web to 2 for 30m")
    await world.ask("lock web for 20m month end", "carol")
    world.settings |= {
        "environments": {"live": world.settings["environments"]["production"]},
        "services": {"shop": APP | {"workload": "deployment/web"}},
    }
    await world.reconfigure()
    assert "v1" in (await world.ask("history shop")).text
    assert "month end" in (await world.ask("deploy shop v3 to live")).text
    await put_back(world, timed, minutes=31)
    assert await cluster.replicas_of("web") == 1
    world.skip(hours=1, minutes=30)
    assert "succeeded" in (await world.verdict(scheduled)).text
    await do(world, "rollback shop")
    assert await cluster.tag_of("web") == "v1"


async def test_open_cards_take_a_new_name_and_a_renamed_reader_keeps_its_say(world, cluster):
    await cluster.apply(cluster.config_map("orders", POOL="10"))
    for name in ("web", "worker"):
        await cluster.create(name, container=reading("orders"))
    await start(world, services={"web": APP, "worker": APP})
    setting, both = await world.card("set web POOL=20"), await world.card("scale web and worker to 2")
    world.settings |= {"services": {"web": APP, "jobs": APP | {"workload": "deployment/worker"}}}
    await world.reconfigure()
    for listing in ("pending", "handover"):
        said = (await world.ask(listing)).text
        assert "jobs" in said and "worker" not in said
    await cluster.kubectl("scale", "deployment/web", "--replicas=3")
    await world.slack.click("bob", both, "approve")
    assert "web and jobs" in (await world.hears("This replaces a stale preview", thread=both)).text
    await world.ask("lock jobs for 20m month end", "carol")
    assert "month end" in (await world.press("bob", setting, "approve")).text


async def test_old_buttons_follow_a_renamed_workload_when_its_name_is_given_to_another(world, cluster):
    await cluster.create("web")
    await cluster.create("cart")
    await start(world)
    await do(world, "scale web to 2")
    await world.ask("lock web for 1h", "carol")
    feed, locks = await world.ask("history web since 1h"), await world.ask("locks")
    world.settings |= {"services": {"shop": {"workload": "deployment/web"}}}
    await world.reconfigure()
    await world.reconfigure(services={"web": {"workload": "deployment/cart"}})
    assert "shop in production" in (await world.press("carol", locks, locks.action_ids[0])).text
    assert "shop" not in (await world.ask("locks")).text
    for button in ("undo", "rollback"):
        card = await world.press("alice", feed, button)
        assert "shop" in card.text and "2 replicas → 1 replica" in card.text


async def test_the_feed_gives_the_health_of_the_member_that_an_upgrade_broke(world, cluster):
    def objects(web, worker, value):
        apps = [
            cluster.manifest(*each, container=reading("orders"))
            for each in (("web", web), ("worker", worker))
        ]
        return cluster.config_map("orders", POOL=value), *apps

    await release(world, "v1", "10")
    await start(world, **ORDERS)
    await helm(world, *objects("crash", "v2", "40"))
    await world.recorded("crash", "failed", service="web")
    assert "Health of web: healthy → failing" in (await world.ask("history")).text
    await do(world, "undo orders")
    assert "Health of web: failing → healthy" in (await world.ask("history")).text
