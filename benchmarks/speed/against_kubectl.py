"""Three round trips on the real cluster, each taking turns with the kubectl command that it replaces."""

import asyncio
import base64
import json
import ssl
import time
from statistics import median

import httpx

from benchmarks.speed.rig import in_turns, on, ratio, running, timed
from tests.end_to_end.rig import ERROR_RATE
from tests.lab.cluster import Cluster

WRITES = 7


async def run():
    async with Cluster() as cluster:
        await asyncio.gather(cluster.create("checkout", replicas=3), cluster.create("twin", replicas=3))
        async with running(on(cluster, {"defaults": {"verify": {"error_rate": ERROR_RATE}}})) as bot:
            await asyncio.sleep(15)  # until Prometheus has the pods

            async def status():
                return (await bot.ask("status checkout", "3 of 3"))[1]

            async def preview():
                return (await bot.ask("deploy checkout v2 to production", "v1 → v2"))[1]

            get = ("get", "deploy,rs,pods,events")
            dry_run = (
                "set",
                "image",
                "deployment/checkout",
                f"app={cluster.image('v2')}",
                "--dry-run=server",
            )
            yield await _compare("`status`, request to reply posted", 0.25, status, cluster, get)
            yield await _compare("Exact `deploy`, request to card posted", 0.5, preview, cluster, dry_run)
        async with running(on(cluster, {"defaults": {"verify": {"hold": "0s"}}})) as bot:
            yield await _writes(bot, cluster)


async def _compare(what, limit, ours, cluster, command):
    peer = f"kubectl {' '.join(command[:2])}" + " --dry-run=server" * (len(command) > 2)
    return ratio(what, limit, f"`{peer}`", *await in_turns(ours, lambda: timed(cluster.kubectl(*command))))


async def _writes(bot, cluster):
    """Ours ends when a watch reports the write, which is later than the API server receiving it."""
    samples = []
    async with await _api(cluster) as api:
        for number in range(WRITES + 1):
            tag = ("v2", "v3")[number % 2]
            card, _ = await bot.ask(f"deploy checkout {tag} to production", "Who may approve")
            path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments"
            async with api.stream(
                "GET",
                path,
                params={"watch": "1", "resourceVersion": "0", "fieldSelector": "metadata.name=checkout"},
            ) as events:
                await asyncio.sleep(2)  # long enough that the approver is looked up afresh
                clicked = time.monotonic()
                click = asyncio.create_task(bot.slack.click("bob", card, "approve"))
                async for line in events.aiter_lines():
                    if (
                        f"demo:{tag}@"
                        in json.loads(line)["object"]["spec"]["template"]["spec"]["containers"][0]["image"]
                    ):
                        break
                mine = time.monotonic() - clicked
            await click
            await bot.slack.wait_for("succeeded after", thread=card, timeout=120)
            await asyncio.sleep(4)
            samples.append((mine, await timed(cluster.set_image("twin", tag))))
            await cluster.ready("twin")
            await asyncio.sleep(2)
    ours, theirs = (median(side) for side in zip(*samples[1:], strict=True))
    return ratio("Approve click to write received", 1, "`kubectl set image`", ours, theirs)


async def _api(cluster):
    config = json.loads(await cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    server = config["clusters"][0]["cluster"]
    return httpx.AsyncClient(
        base_url=server["server"],
        verify=ssl.create_default_context(
            cadata=base64.b64decode(server["certificate-authority-data"]).decode()
        ),
        headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
        timeout=30,
        trust_env=False,
    )
