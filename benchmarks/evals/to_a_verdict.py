"""A loosely worded rollback, through SmolLM3-3B to a verdict on the test cluster. Prints the thread.

tests/lab/cluster.sh up && eval "$(tests/lab/cluster.sh env)"
tests/lab/model.sh install && python -m benchmarks.evals.to_a_verdict
"""

import asyncio
import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import Cluster, eventually

WORDS = "ugh checkout's been puking 500s since that last push, get us off it"


async def play(url: str, folder: Path) -> bool:
    model = {
        "provider": "openai-compatible",
        "name": "local",
        "base_url": url,
        "timeout": "5m",
        "guarded": False,
    }
    async with Cluster() as cluster, on_cluster(cluster, folder) as world:
        await cluster.create("checkout")
        await world.start(models={"default": model})
        await world.recorded("v1")
        await world.change("deploy checkout v2 to production")
        asked = await world.slack.say("alice", "#ops", f"@Handrail {WORDS}")
        verdict = await world.approve(await world.answer_to(asked, timeout=300))
        print(world.slack.transcript(thread=asked))
        [request] = await world.audit(event="requested", action="rollback")
        print("Read by:", request.details["by"], request.details["models"])
        read_by_it = request.details["by"] == "default"
        return read_by_it and "succeeded" in verdict.text and await cluster.tag_of("checkout") == "v1"


async def main() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script, quiet = Path(__file__).parents[2] / "tests/lab/model.sh", asyncio.subprocess.DEVNULL
    server = await asyncio.create_subprocess_exec(
        script, env=os.environ | {"LAB_MODEL_PORT": str(port)}, stdout=quiet, stderr=quiet
    )

    async def loaded() -> bool:
        with suppress(httpx.TransportError):
            async with httpx.AsyncClient(trust_env=False) as http:
                return (await http.get(f"http://127.0.0.1:{port}/health")).is_success
        return False

    try:
        await eventually(loaded)
        with tempfile.TemporaryDirectory() as folder:
            return await play(f"http://127.0.0.1:{port}/v1", Path(folder))
    finally:
        server.terminate()
        await server.wait()


sys.exit(not asyncio.run(main()))
