"""Start-up time, memory, and the cost of tracking 500 services."""

import asyncio
import json
import re
from contextlib import AsyncExitStack
from statistics import median

from aiohttp import web

from benchmarks.speed.against_mcp import AGENT, TOKEN, call, connected
from benchmarks.speed.rig import Row, on, running
from tests.end_to_end.rig import ERROR_RATE
from tests.lab.cluster import Cluster, eventually
from tests.lab.loopback import serving

EMBEDDED = {"models": {"embedded": {"enabled": True}}}
IDLE_SECONDS = 330  # long enough to include the periodic relist


async def _vendor(request):
    message = {"role": "assistant", "content": json.dumps({"action": "status"})}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return web.json_response(
        {"id": "1", "object": "chat.completion", "created": 1, "model": "local", "choices": [choice]}
    )


async def start_and_memory():
    async with Cluster() as cluster, serving(_vendor) as vendor:
        await cluster.create("checkout", replicas=3)
        async with running(on(cluster, EMBEDDED)) as bot:
            await bot.ask("how is checkout doing?", "3 of 3")
            small = bot.megabytes
        everything = {
            "models": EMBEDDED["models"]
            | {
                "default": {
                    "provider": "openai-compatible",
                    "name": "local",
                    "base_url": f"http://{vendor}/v1",
                }
            },
            "mcp": AGENT,
            "defaults": {"charts": True, "verify": {"error_rate": ERROR_RATE}},
        }
        async with running(on(cluster, everything), environ={"AGENT_TOKEN": TOKEN}) as bot:
            starts = []
            for _ in range(5):
                await bot.stop()
                starts.append(await bot.start())
            await _use_everything(bot)
            large = bot.megabytes
    measured = f"{median(starts):.1f} s; {bot.first_start:.1f} s with a new database"
    yield Row(
        "Start to ready, models loading behind",
        "under 3 s",
        measured,
        max(median(starts), bot.first_start) < 3,
    )
    yield Row("Memory, with the embedded model", "under 250 MB", f"{small:.0f} MB", small < 250)
    yield Row("Memory, with an LLM, MCP and charts too", "under 350 MB", f"{large:.0f} MB", large < 350)


async def _use_everything(bot):
    async def chart_offered():
        status, _ = await bot.ask("how is checkout doing?", "3 of 3")
        return "chart" in status.action_ids and status

    await asyncio.sleep(45)  # a chart needs some history
    await bot.slack.click("alice", await eventually(chart_offered, every=5), "chart")
    await bot.slack.wait_for_file(".png", 60)
    async with connected(bot.url, TOKEN) as client:
        await call(client, "status", "healthy", service="checkout")


async def idle():
    """One node runs about 110 pods, so 20 services have a pod and the rest are scaled to zero."""
    names = [f"service-{number}" for number in range(500)]
    async with Cluster() as cluster:
        await cluster.apply(
            *(cluster.manifest(name, replicas=int(n < 20)) for n, name in enumerate(names)), server_side=True
        )
        for name in (*names[:20], names[-1]):
            await cluster.ready(name, timeout=300)
        (_, few), (cpu, many) = await asyncio.gather(_idle(cluster, names[:5]), _idle(cluster, names))
    measured = f"{cpu:.1%} of a core; {many} API calls from start-up on, against {few} for 5 services"
    yield Row(
        "500 services tracked, idle",
        "under 3% of a core; calls grow with namespaces",
        measured,
        cpu < 0.03 and many <= 2 * few,
    )


async def _idle(cluster, names):
    """Through `kubectl proxy`, whose log counts the calls."""
    async with AsyncExitStack() as stack:
        proxy = await asyncio.create_subprocess_exec(
            "kubectl",
            "--kubeconfig",
            cluster.kubeconfig,
            "proxy",
            "--port=0",
            "-v=6",
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        log = asyncio.create_task(proxy.stderr.read())
        stack.callback(proxy.kill)
        address = (await proxy.stdout.readline()).decode().split()[-1]

        def settings(folder):
            kubeconfig = {
                "current-context": "proxy",
                "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
                "clusters": [{"name": "proxy", "cluster": {"server": f"http://{address}"}}],
                "users": [{"name": "proxy", "user": {}}],
            }
            (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
            through = on(cluster, {"backends": {"main": {"kubeconfig": str(folder / "kubeconfig")}}})
            return through(folder) | {"services": {name: {} for name in names}}

        bot = await stack.enter_async_context(running(settings))
        await asyncio.sleep(40)  # first looks, and the holds of the running pods
        assert "unknown" not in (await bot.ask("status"))[0].text
        before = bot.cpu_seconds
        await asyncio.sleep(IDLE_SECONDS)
        cpu = (bot.cpu_seconds - before) / IDLE_SECONDS
    await proxy.wait()
    return cpu, len(re.findall(rb'"Response" verb=', await log))
