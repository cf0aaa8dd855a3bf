"""`python -m benchmarks.speed [NAME]...` prints a Markdown table. Exits 1 if a target is missed."""

import asyncio
import os
import sys

from benchmarks.speed import (
    against_kubectl,
    against_mcp,
    against_polling,
    against_release,
    audit_size,
    estate,
    footprint,
    ledger_size,
    load,
    throughput,
)

# The 500 Deployments come last, since deleting them keeps the cluster busy for a while.
PARTS = {
    "release": against_release.run,
    "throughput": throughput.run,
    "kubectl": against_kubectl.run,
    "mcp": against_mcp.run,
    "argocd": against_polling.run,
    "acks": load.acks,
    "rollouts": load.rollouts,
    "audit": audit_size.run,
    "ledger": ledger_size.reads,
    "config": ledger_size.large_config,
    "migration": ledger_size.migration,
    "logs": load.logs,
    "estate": estate.run,
    "footprint": footprint.start_and_memory,
    "idle": footprint.idle,
}


async def main(names):
    print("| What | Target | Measured | Holds |\n|---|---|---|---|")
    missed = False
    for name in names:
        async for row in PARTS[name]():
            print(
                f"| {row.what} | {row.target} | {row.measured} | {'yes' if row.holds else 'no'} |", flush=True
            )
            missed |= not row.holds
    return int(missed)


if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(PARTS)}.")
if not os.environ.get("HANDRAIL_TEST_KUBECONFIG"):
    sys.exit('This needs the test cluster: tests/lab/cluster.sh up && eval "$(tests/lab/cluster.sh env)"')
sys.exit(asyncio.run(main(sys.argv[1:] or PARTS)))
