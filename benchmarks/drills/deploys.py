"""Deploys that are hopeless, and deploys that only look so."""

import asyncio

from benchmarks.drills.drill import APP, STATUS, deploy, running
from benchmarks.drills.end_state import IMAGES, EndState
from tests.backends.kubernetes.rig import config_map
from tests.end_to_end.rig import ERROR_RATE, PATIENCE
from tests.lab.cluster import eventually

FAILED = ("failed",)
UNTOUCHED = EndState("v1", same_pods=True)
GATED = {"verify": {"error_rate": ERROR_RATE}}


async def config_map_deleted(stage):
    settings = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    await stage.release("v1", config_map("settings", POOL="5"), container=settings)
    await stage.kubectl("delete", "configmap/settings")


async def quota_full(stage):
    await stage.release("v1")
    await stage.cluster.ready("neighbour", PATIENCE)
    await stage.kubectl("create", "quota", "few", "--hard=pods=2")


async def policy_tightened(stage):
    await stage.release("v1")
    await stage.cluster.ready("neighbour", PATIENCE)
    policy = "pod-security.kubernetes.io/enforce=restricted"
    await stage.kubectl("label", "namespace", stage.cluster.namespace, policy)


async def migration_fails_on_v2(stage):
    script = 'echo "migrating to $TAG"; test "$TAG" != v2'
    migrate = {"name": "migrate", "image": stage.cluster.image("v1"), "command": ["sh", "-c", script]}
    await stage.release("v1", pod={"initContainers": [migrate]})


async def no_node_fits(stage):
    beside = {"labelSelector": {"matchLabels": {"name": "cache"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}
    await stage.release("v1", stage.cluster.manifest("cache"), pod={"affinity": affinity})
    await stage.kubectl("delete", "deployment/cache", "--cascade=foreground")


async def _new_pod(stage):
    async def made():
        return len(await stage.cluster.pods("checkout")) > 1

    await eventually(made, PATIENCE, every=1)


async def room_is_made(stage):
    await _new_pod(stage)
    await asyncio.sleep(15)
    await stage.cluster.create("cache", wait=False)


async def ci_deploys_v3(stage):
    await _new_pod(stage)
    await stage.cluster.set_image(APP, "v3")


HEALTHY = deploy("v2", name="healthy release", set_up=running(replicas=3), end=EndState("v2", pods=3))
CRASH_LOOP = deploy(
    "crash",
    name="crash loop",
    set_up=running(replicas=3),
    end=EndState("v1", pods=3, same_pods=True),
    true=FAILED,
    says="DATABASE_URL is not set",
)
DRILLS = (
    HEALTHY,
    CRASH_LOOP,
    deploy(
        "latecrash",
        name="crash after 10 s",
        config={"verify": {"hold": "30s", "stable_after": "30s"}},
        end=EndState("v1"),
        true=FAILED,
        says="connection pool exhausted",
    ),
    deploy(
        "unready",
        name="never ready, 40 s deadline",
        set_up=running(spec={"progressDeadlineSeconds": 40}),
        config={"verify": {"timeout": "40s"}},
        end=UNTOUCHED,
        true=FAILED,
        says="readiness probe",
    ),
    deploy(
        "idle",
        name="no traffic to judge by",
        config={"verify": {"error_rate": ERROR_RATE, "timeout": "40s"}},
        end=EndState("idle"),
        true=("unverified", "succeeded"),
        says="0 requests",
    ),
    deploy("oom", name="out of memory", end=UNTOUCHED, true=FAILED, says="OOMKilled, limit 32Mi"),
    deploy("v9", name="no such tag", end=UNTOUCHED, true=("refused", "failed"), says="v9"),
    deploy(
        "v2",
        name="missing ConfigMap",
        set_up=config_map_deleted,
        end=UNTOUCHED,
        true=("refused", "failed"),
        says="ConfigMap settings, which v2 needs, does not exist",
    ),
    deploy("v2", name="quota is full", set_up=quota_full, end=UNTOUCHED, true=FAILED, says="exceeded quota"),
    deploy(
        "v2",
        name="admission refuses pods",
        set_up=policy_tightened,
        end=UNTOUCHED,
        true=FAILED,
        says="PodSecurity",
    ),
    deploy(
        "v2",
        containers="*",
        name="init container fails",
        set_up=migration_fails_on_v2,
        end=UNTOUCHED,
        true=FAILED,
        says="migrating to v2",
    ),
    deploy("slow", name="slow start", end=EndState("slow")),
    deploy("flaky", name="one crash, then fine", end=EndState("flaky")),
    deploy(
        "v2",
        name="no node for 15 s",
        set_up=no_node_fits,
        meanwhile=room_is_made,
        end=EndState("v2", may_change=(IMAGES, "Deployment/cache *")),
    ),
    deploy("v2", name="healthy, with a gate", config=GATED, end=EndState("v2"), says="Error rate 0%"),
    deploy(
        "errors",
        name="ready, but 30% errors",
        config=GATED,
        end=EndState("v1"),
        true=FAILED,
        says="above the limit of 2%",
        beyond_kubectl=True,
    ),
    deploy(
        "crash",
        name="crash, automatic rollback",
        config={"verify": {"on_failure": "rollback"}},
        end=UNTOUCHED,
        true=FAILED,
        says="Rolling back now",
    ),
    deploy(
        "unready",
        name="CI deploys over ours",
        status=f"{STATUS} --revision=2",
        if_failed=(),
        meanwhile=ci_deploys_v3,
        end=EndState("v3"),
        true=("superseded", "failed"),
    ),
)
