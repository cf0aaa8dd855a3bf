"""From approval to the first new pod, against a plain push that real Argo CD finds by its default poll."""

import asyncio
import os
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.drills.argocd_stage import PATH, ArgoStage
from benchmarks.speed.rig import Row

PAIRS, LEAST_RATIO = 6, 20
POLL = 180  # seconds, with Argo CD's jitter. The pairs are spread over one, so no phase of it is favoured.


async def until_new_pod(stage, act):
    watch = await asyncio.create_subprocess_exec(
        *("kubectl", "--kubeconfig", stage.cluster.kubeconfig, "-n", stage.name, "get", "pods", "--watch"),
        *("-o", 'jsonpath={.spec.containers[0].image}{"\\n"}'),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await watch.stdout.readline()
        began = time.monotonic()
        await act()
        async with asyncio.timeout(4 * POLL):
            while b":v2" not in await watch.stdout.readline():
                assert not watch.stdout.at_eof()
        return time.monotonic() - began
    finally:
        watch.kill()
        await watch.wait()


async def pair(ours, theirs, delay):
    """Both Applications are alike, and only one is changed through Handrail."""
    await asyncio.sleep(delay)
    card = await ours.world.card("deploy checkout v2 to production")
    return await asyncio.gather(
        until_new_pod(ours, lambda: ours.world.slack.click("bob", card, "approve")),
        until_new_pod(theirs, lambda: theirs.remote.commit({PATH: theirs.kustomization("v2")})),
    )


async def run():
    what, target = "Approval to first new pod, against Argo CD's default poll", f"{LEAST_RATIO}× sooner"
    if not os.environ.get("HANDRAIL_TEST_ARGOCD"):
        yield Row(what, target, 'not run: eval "$(tests/lab/argocd.sh)" first', False)
        return
    with tempfile.TemporaryDirectory(prefix="handrail-bench-") as folder:
        async with AsyncExitStack() as stack:
            stages = [
                await stack.enter_async_context(ArgoStage(Path(folder, str(n)))) for n in range(2 * PAIRS)
            ]
            await asyncio.gather(*(each.install(each.files()) for each in stages))
            await asyncio.gather(*(each.start_bot() for each in stages[:PAIRS]))
            pairs = (pair(stages[n], stages[PAIRS + n], n * POLL / PAIRS) for n in range(PAIRS))
            ours, theirs = zip(*await asyncio.gather(*pairs), strict=True)
    ratio = statistics.median(theirs) / statistics.median(ours)
    measured = f"{ratio:.0f}×: {_spread(ours, 1)} against {_spread(theirs, 0)}, {PAIRS} pairs"
    yield Row(what, target, measured, ratio >= LEAST_RATIO)


def _spread(seconds, digits):
    return (
        f"{statistics.median(seconds):.{digits}f} s ({min(seconds):.{digits}f} to {max(seconds):.{digits}f})"
    )
