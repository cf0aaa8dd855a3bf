"""The whole bot on the real cluster and its Prometheus, with the sandbox as Slack.

    async with on_cluster(cluster, tmp_path) as world:
        await cluster.create("checkout")
        await world.start()

`checkout` in `production` is the Deployment of that name in the cluster's namespace. The bot acts as
`kubeconfig`, else as HANDRAIL_TEST_BOT_KUBECONFIG, else as the administrator that kubectl uses.
"""

import os
from contextlib import asynccontextmanager

from bot.domain.history import GOOD
from bot.releases import records
from bot.slack.listeners import DATABASE_SLOW
from tests.lab.cluster import eventually
from tests.world import CONFIG, World

PATIENCE = 120  # seconds; real pods on a busy machine
_PODS = 'namespace="$namespace",pod=~"$pods"'
ERROR_RATE = {
    "max": "2%",
    "min_requests": 20,
    "requests": f"sum(increase(http_requests_total{{{_PODS}}}[$window]))",
    "errors": f'sum(increase(http_requests_total{{{_PODS},code=~"5.."}}[$window]))',
}


class ClusterWorld(World):
    """No gate is set unless a test passes `verify={"error_rate": ERROR_RATE}`."""

    # Several bots share one process and one disk with the cluster, so storing a request can be slow. The
    # notice says to wait for the reply. Nothing is asked twice, so a request that was lost still fails.
    interim = (DATABASE_SLOW,)

    def __init__(self, cluster, folder, *, kubeconfig=None, **options):
        super().__init__(folder, **options)
        self.cluster = cluster
        backend = {
            "kind": "kubernetes",
            "kubeconfig": str(
                kubeconfig or os.environ.get("HANDRAIL_TEST_BOT_KUBECONFIG") or cluster.kubeconfig
            ),
            "docker_config": str(folder / "docker.json"),  # never the machine's own logins
            "argocd_namespace": cluster.namespace,
        }
        (folder / "docker.json").write_text("{}")
        production = CONFIG["environments"]["production"] | {
            "backend": "main",
            "namespace": cluster.namespace,
        }
        self.settings = CONFIG | {
            "backends": {"main": backend},
            "environments": {"production": production},
            "defaults": {
                "replicas": {"min": 0, "max": 40},
                "charts": False,
                "verify": {"hold": "2s", "timeout": "90s", "stable_after": "4s"},
            },
            "services": {"checkout": {"channel": "C0INCIDENT"}},
            **({"metrics": {"url": cluster.prometheus}} if cluster.prometheus else {}),
        }

    async def answer_to(self, asked, timeout=PATIENCE):
        return await super().answer_to(asked, timeout)

    async def verdict(self, card, timeout=PATIENCE):
        return await super().verdict(card, timeout)

    async def approve(self, card, user="bob", timeout=PATIENCE):
        await self.slack.click(user, card, "approve")
        return await self.verdict(card, timeout)

    async def confirm(self, card, name="checkout"):
        """Approve a card that needs the service's name typed."""
        await self.slack.click("bob", card, "approve")
        await self.slack.submit("bob", await self.slack.wait_for_modal("bob", PATIENCE), {"confirm": name})
        return await self.verdict(card)

    async def change(self, text, timeout=PATIENCE):
        return await super().change(text, timeout)

    async def recorded(
        self, revision, *health, service="checkout", environment="production", timeout=PATIENCE
    ):
        """Asks seldom, since several worlds may share a process with little time to spare."""
        runtime = self.bot.runtime

        async def look():
            async with runtime.store.read() as tx:
                history = await records.history(tx, runtime.config.services[service, environment])
            live = history.live
            return live and live.version.revision == revision and live.health in (health or GOOD) and history

        return await eventually(look, timeout, every=0.5)

    async def hears(self, what, **where):
        """Wait for a message, as long as a real cluster may need."""
        return await self.slack.wait_for(what, timeout=PATIENCE, **where)


@asynccontextmanager
async def on_cluster(cluster, folder, **options):
    """A world that is not yet started, so that the cluster can be given a past first."""
    world = ClusterWorld(cluster, folder, **options)
    async with world.slack:
        try:
            yield world
        finally:
            await world.stop()
    assert not world.slack.violations
