"""StatefulSets, DaemonSets, sidecars, autoscalers and canaries."""

import json

from benchmarks.drills.deploys import FAILED, GATED
from benchmarks.drills.drill import APP, STATUS, Drill, deploy, rollback, running
from benchmarks.drills.end_state import EndState
from tests.backends.kubernetes.rig import hpa

SET, DAEMON, CANARY = "statefulset/checkout", "daemonset/checkout", "deployment/checkout-canary"
# These kinds have no progress deadline, so the runbook gives them a Deployment's.
DEADLINE = "--timeout=600s"
TRY_CANARY = ("apply -f $FOLDER/canary.json", f"rollout status {CANARY}")
COUNT = "Deployment/checkout spec.replicas"


async def stuck_pod(stage):
    await stage.release("v1", replicas=2)
    await stage.botch("crash", replicas=2)


async def with_sidecar(stage):
    manifest = stage.cluster.manifest(APP)
    worker = {
        "name": "worker",
        "image": stage.cluster.image("v1"),
        "env": [{"name": "PORT", "value": "8081"}],
    }
    manifest["spec"]["template"]["spec"]["containers"].append(worker)
    await stage.cluster.apply(manifest)
    await stage.served("v1")


async def autoscaled(stage):
    await stage.release("v1", hpa("checkout", 1, 2))


def canary_of(tag):
    async def set_up(stage):
        await stage.release("v1")
        canary = stage.cluster.manifest(CANARY, tag)
        labels = {"app": "checkout", "track": "canary"}
        canary["spec"]["selector"]["matchLabels"] = canary["spec"]["template"]["metadata"]["labels"] = labels
        (stage.folder / "canary.json").write_text(json.dumps(canary))

    return set_up


DRILLS = (
    rollback(
        name="StatefulSet with a stuck pod",
        workload=SET,
        set_up=stuck_pod,
        runbook=(f"rollout undo {SET}", "delete pod checkout-1", f"rollout status {SET} {DEADLINE}"),
        end=EndState("v1", pods=2, same_pods=True),
    ),
    deploy("v2", SET, name="StatefulSet, healthy", set_up=running(replicas=2), end=EndState("v2", pods=2)),
    deploy(
        "crash",
        DAEMON,
        name="DaemonSet crash loop",
        outage=True,
        status=f"rollout status {DAEMON} {DEADLINE}",
        end=EndState("v1"),
        true=FAILED,
        says="DATABASE_URL is not set",
    ),
    deploy("v2", containers="*", name="sidecar shares the image", set_up=with_sidecar, end=EndState("v2")),
    Drill(
        name="scale past an HPA's maximum",
        set_up=autoscaled,
        message="scale checkout to 3",
        runbook=(
            """patch hpa checkout -p '{"spec": {"minReplicas": 3, "maxReplicas": 3}}'""",
            f"wait {APP} --for=jsonpath={{.status.readyReplicas}}=3 {DEADLINE}",
        ),
        end=EndState(
            "v1",
            pods=3,
            same_pods=True,
            may_change=(COUNT, "*Autoscaler/checkout spec.m??Replicas"),
            linger=17,
        ),
        says="HPA",
    ),
    Drill(
        name="restart",
        message="restart checkout",
        runbook=(f"rollout restart {APP}", STATUS),
        end=EndState("v1", fresh_pods=True, may_change=("*/checkout *restartedAt",)),
    ),
    Drill(
        name="good canary, promoted",
        set_up=canary_of("v2"),
        config=GATED,
        message="deploy checkout v2 to production canary 1",
        runbook=TRY_CANARY,
        if_succeeded=(f"set image {APP} app=$IMAGE:v2", STATUS, f"delete {CANARY}"),
        if_failed=(f"delete {CANARY}",),
        end=EndState("v2"),
        says="on the main workload",
    ),
    Drill(
        name="canary with 30% errors",
        set_up=canary_of("errors"),
        config=GATED,
        message="deploy checkout errors to production canary 1",
        runbook=TRY_CANARY,
        if_succeeded=(f"set image {APP} app=$IMAGE:errors", STATUS, f"delete {CANARY}"),
        if_failed=(f"delete {CANARY}",),
        end=EndState("v1", may_change=(), same_pods=True),
        true=FAILED,
        says="above the limit of 2%",
        beyond_kubectl=True,
    ),
)
