"""Plans that the Kubernetes, Git and Render backends made: open cards, and timed changes in force.

It stops at 14:18 UTC, and the timed changes end by 14:35. Only make.py imports this.
"""

from tests.backends.render.server import commit
from tests.lab.cluster import Cluster
from tests.released.clock import set_time
from tests.released.commit_b066b16.platforms import DEPLOYMENTS, PATH, Platforms
from tests.released.installation import ENVIRON
from tests.released.recording import BEGAN, Recording

TIMED = {
    "kubernetes scale": "scale checkout to 2 for 30m",
    "kubernetes key": "set mailer BATCH=10 for 30m",
    "kubernetes variable": "set storefront NEW_CART=false for 30m",
    "kubernetes resize": "resize images memory 64Mi for 30m",
    "kubernetes suspension": "suspend invoices for 30m",
    "git scale": "scale shop to 2 for 30m",
    "render scale": "scale payments to 4 for 30m",
}
OPEN = {
    "kubernetes deploy": "deploy checkout v2 to production",
    "kubernetes rollback": "rollback search",
    "git deploy": "deploy shop v2 to production",
    "render deploy": f"deploy payments {commit('v2')[:7]} to production",
}


class History(Recording):
    async def play(self):
        world = self.world
        set_time(world, self.url, BEGAN)
        async with Cluster(scraped=False) as cluster, Platforms(world, cluster) as platforms:
            await platforms.start()
            world.environ |= ENVIRON
            config, cannot = platforms.config(), ()
            if self.url.startswith("postgresql"):  # there, the release could not store Render's generation
                config["services"]["payments-api"], cannot = {"only_in": ["production"]}, ("render",)
            await world.start(database=self.url, **config)
            for service in (*DEPLOYMENTS, "shop"):
                await world.recorded("v1", "stable", service=service, timeout=60)
            await cluster.set_image("search", "v2", wait=True)
            await world.recorded("v2", "stable", service="search", timeout=60)
            for name in (each for each in TIMED if not each.startswith(cannot)):
                self.messages[name] = await world.card(TIMED[name])
                assert "succeeded" in (await world.approve(self.messages[name], timeout=120)).text
            await platforms.ready()
            await self._move_to(minutes=18)
            for name in (each for each in OPEN if not each.startswith(cannot)):
                self.messages[name] = await world.card(OPEN[name])
            await world.quiet()
            await world.stop()
            assert await platforms.remote.read(PATH) == platforms.kustomization(2)[PATH]
            patches = {name: as_patch(each) for name, each in (await platforms.objects()).items()}
            self.more = {"local": await platforms.local(), "patches": patches}


def as_patch(item):
    """What has to be written to the object as it was at the start, to make it as it is now."""
    labels = {"metadata": {"labels": item["metadata"].get("labels", {})}}
    return labels | {key: item[key] for key in ("spec", "data") if key in item}
