"""Plans that the release's Kubernetes, Git and Render backends made still run.

backends_history.py says how each came about. The release stopped at 14:18.
"""

import pytest

from tests.backends.render.server import RenderServer, commit
from tests.lab.cluster import Cluster
from tests.released.commit_b066b16.platforms import PATH, Platforms, on_render
from tests.released.installation import Installation
from tests.released.recording import BEGAN

PATIENCE = 120  # seconds; real pods on a busy machine


def restore(world, url, local):
    return Installation(world, url, "b066b16", "backends-", local)


def go_to_the_start(world):
    world.skip(seconds=(BEGAN - world.clock.now()).total_seconds())


async def test_renders_plans_run_and_the_others_load_without_a_cluster(world, tmp_path):
    """On SQLite alone, since the release could not track a Render service on PostgreSQL."""
    go_to_the_start(world)
    async with RenderServer(clock=world.clock) as render:
        service = render.add("srv-1")
        old = restore(world, f"sqlite:///{tmp_path}/handrail.db", on_render(render))
        render.scale("srv-1", 4)
        world.environ |= render.environ
        del old.config["backends"]["cluster"]
        old.config["services"] = {"payments-api": old.config["services"]["payments-api"]}
        world.settings = world.settings | {"services": {}}
        await old.start()
        for name in ("kubernetes deploy", "kubernetes rollback", "git deploy"):
            assert "has left the config" in (await world.press("bob", old.messages[name], "approve")).text
        listed = (await world.ask("scheduled")).text
        timed = ("mailer", "storefront", "images", "invoices", "shop", "checkout")
        assert [name for name in timed if name not in listed] == []

        assert "succeeded" in (await world.approve(old.messages["render deploy"])).text
        assert service.live.artifact == commit("v2")
        await world.stop()
        await old.start_later(minutes=17)
        await old.says("succeeded", thread=old.messages["render scale"].thread)
        assert service.replicas == 2
        await world.stop()


@pytest.mark.cluster
@pytest.mark.real_time
async def test_open_cards_and_put_backs_run_on_the_cluster_and_in_git(world, database_url):
    go_to_the_start(world)
    async with Cluster(scraped=False) as cluster, Platforms(world, cluster) as platforms:
        await platforms.start()
        await platforms.remote.commit(platforms.kustomization(2))
        await platforms.sync.now()
        old = restore(world, database_url, await platforms.local())
        platforms.render.scale("srv-1", 4)
        for name, patch in old.stored["patches"].items():
            await cluster.patch(name, patch, "merge")
        await platforms.ready()
        await old.start()

        cards = [old.messages[name] for name in ("kubernetes deploy", "kubernetes rollback", "git deploy")]
        for card in cards:
            await world.slack.click("bob", card, "approve")
        for card in cards:
            assert "succeeded" in (await world.verdict(card, PATIENCE)).text
        assert [await cluster.tag_of(name) for name in ("checkout", "search", "shop")] == ["v2", "v1", "v2"]
        assert await in_force(platforms) == [2, "10", "false", "64Mi", True, 2]

        await world.stop()
        await old.start_later(minutes=17)
        for name in ("scale", "key", "variable", "resize", "suspension"):
            await old.says("succeeded", thread=old.messages[f"kubernetes {name}"].thread, timeout=PATIENCE)
        await old.says("succeeded", thread=old.messages["git scale"].thread, timeout=PATIENCE)
        assert await in_force(platforms) == [1, "100", "true", "32Mi", False, 1]
        assert "count: 1" in await platforms.remote.read(PATH)
        assert [await cluster.tag_of(name) for name in ("checkout", "shop")] == ["v2", "v2"]


async def in_force(platforms):
    """The field of each timed change."""
    found = await platforms.objects()

    def app(name):
        return found[f"deployment/{name}"]["spec"]["template"]["spec"]["containers"][0]

    return [
        found["deployment/checkout"]["spec"]["replicas"],
        found["configmap/mail"]["data"]["BATCH"],
        app("storefront")["env"][0]["value"],
        app("images")["resources"]["limits"]["memory"],
        found["cronjob/invoices"]["spec"].get("suspend", False),
        found["deployment/shop"]["spec"]["replicas"],
    ]
