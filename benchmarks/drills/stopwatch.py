"""How long a healthy rollout's verdict takes once it is due, by clocks that are not Handrail's."""

import asyncio
import time

import httpx

from benchmarks.drills.drill import APP
from benchmarks.drills.players import HOLD
from tests.end_to_end.rig import ERROR_RATE, on_cluster
from tests.lab.cluster import Cluster, eventually

# Two pods serve 100 requests a second, so the gate is met after the hold and sets the pace.
REQUESTS = 600
_FIELDS = "{.metadata.generation} {.status.observedGeneration} {.status.replicas} {.status.updatedReplicas}"


async def verdict_delays(folder, count, *, gated):
    folder.mkdir(parents=True)
    async with Cluster() as cluster, on_cluster(cluster, folder) as world:
        await cluster.create(APP, replicas=2)
        gate = ERROR_RATE | {"min_requests": REQUESTS} if gated else None
        await world.start(verify={"hold": f"{HOLD}s", "error_rate": gate})
        return [await _delay(world, ("v2", "v3")[n % 2], gated) for n in range(count)]


async def _delay(world, tag, gated):
    cluster = world.cluster
    card = await world.card(f"deploy checkout {tag} to production")
    watch = await asyncio.create_subprocess_exec(
        *("kubectl", "--kubeconfig", cluster.kubeconfig, "-n", cluster.namespace, "get", APP, "--watch"),
        *("-o", f'jsonpath={_FIELDS} {{.status.availableReplicas}}{{"\\n"}}'),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        generation = str(int((await watch.stdout.readline()).split()[0]) + 1)
        await world.slack.click("bob", card, "approve")
        async with asyncio.timeout(120):
            while (await watch.stdout.readline()).decode().split() != [generation, generation, "2", "2", "2"]:
                assert not watch.stdout.at_eof()
    finally:
        watch.kill()
        await watch.wait()
    due = time.monotonic() + HOLD
    if gated:
        due = max(due, await _enough_requests(cluster))
    verdict = await world.verdict(card)
    assert "succeeded after" in verdict.text, verdict.text
    return verdict.posted_at - due


async def _enough_requests(cluster):
    pods = "|".join(pod["metadata"]["name"] for pod in await cluster.pods("checkout"))
    query = f'sum(increase(http_requests_total{{namespace="{cluster.namespace}",pod=~"{pods}"}}[2m]))'
    async with httpx.AsyncClient(base_url=cluster.prometheus, trust_env=False, verify=False) as prometheus:

        async def enough():
            found = (await prometheus.get("/api/v1/query", params={"query": query})).json()["data"]["result"]
            return found and float(found[0]["value"][1]) >= REQUESTS

        await eventually(enough, every=0.05)
    return time.monotonic()
