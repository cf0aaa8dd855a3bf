"""Rollbacks, where "the previous revision" is often the wrong place to go."""

import asyncio
import json

from benchmarks.drills.drill import APP, STATUS, rollback
from benchmarks.drills.end_state import EndState
from tests.end_to_end.rig import PATIENCE
from tests.lab.cluster import eventually

REFUSED = ("refused",)


async def ci_crashed(stage):
    await stage.release("v1", replicas=2)
    await stage.botch("crash", replicas=2)


async def two_bad_deploys(stage):
    await stage.release("v1")
    await stage.botch("crash")
    await stage.botch("crash2")


async def edited_long_ago(stage):
    await stage.release("v1")
    await stage.release("v2")
    await stage.kubectl("set", "env", APP, "POOL=50")
    await stage.served("v2", "edit")


async def edit_broke_it(stage):
    await stage.release("v1")
    await stage.release("v2")
    await stage.kubectl("set", "env", APP, "PORT=9999")
    await stage.time_passes("v2", "unproven", "edit")


async def rolled_back_once(stage):
    for tag in ("v1", "v2", "v3"):
        await stage.release(tag)
    await stage.kubectl("rollout", "undo", APP)
    await stage.served("v2")


async def history_pruned(stage):
    for tag in ("v1", "v2"):
        await stage.release(tag, spec={"revisionHistoryLimit": 0})

    async def pruned():
        return len((await stage.cluster.get("replicasets", "-l", "name=checkout"))["items"]) == 1

    await eventually(pruned, PATIENCE, every=1)


async def tag_moved(stage):
    pulling = {"container": {"imagePullPolicy": "Always"}}
    await stage.release(await stage.cluster.publish("stable", like="v1"), **pulling)
    await stage.release(await stage.cluster.publish("next", like="v2"), **pulling)
    await stage.cluster.publish("stable", like="v3")


async def stuck_before_first_start(stage):
    await ci_crashed(stage)
    await asyncio.sleep(4)  # v1 has served for a while, unseen


async def migrated(stage):
    await stage.release("v1")
    await stage.release("v2")
    await stage.kubectl("annotate", APP, "handrail/rollback-barrier=dropped orders.total")


async def owned_by_argo(stage):
    await stage.release("v1")
    await stage.release("v2")
    tracking = f"argocd.argoproj.io/tracking-id=shop:apps/Deployment:{stage.cluster.namespace}/checkout"
    await stage.kubectl("annotate", APP, tracking)


async def _server_side(stage, tag):
    await stage.cluster.apply(stage.cluster.manifest(APP, tag), server_side=True)
    await stage.served(tag)


async def _helm(stage, tag):
    templates = stage.folder / "chart/templates"
    templates.mkdir(parents=True, exist_ok=True)
    (templates / "../Chart.yaml").write_text("apiVersion: v2\nname: checkout\nversion: 1.0.0\n")
    (templates / "checkout.yaml").write_text(json.dumps(stage.cluster.manifest(APP, "{{ .Values.tag }}")))
    await stage.cluster.helm("upgrade", "--install", "checkout", templates.parent, "--set", f"tag={tag}")
    await stage.cluster.ready(APP, PATIENCE)
    await stage.time_passes(tag, "stable")


def released_with(tool, *tags):
    async def release(stage):
        for tag in tags:
            await tool(stage, tag)

    return release


DRILLS = (
    rollback(name="CI shipped a crash", set_up=ci_crashed, end=EndState("v1", pods=2, same_pods=True)),
    rollback(
        name="two bad deploys",
        set_up=two_bad_deploys,
        if_failed=(f"rollout undo {APP} --to-revision=1", STATUS),
        end=EndState("v1", same_pods=True),
        true=("succeeded", "failed"),  # a first try that lands on a crash does fail
    ),
    rollback(
        name="hand edit since the release",
        set_up=edited_long_ago,
        end=EndState("v1", env={"POOL": "50"}),
        says="Keeps the edit to env POOL, made with kubectl",
    ),
    rollback(
        name="hand edit broke it",
        set_up=edit_broke_it,
        end=EndState("v2", may_change=("*.env.*",)),
        says="env PORT edited with kubectl",
    ),
    rollback(
        name="second rollback", set_up=rolled_back_once, end=EndState("v1"), says="is itself a rollback"
    ),
    rollback(
        name="history was pruned", set_up=history_pruned, end=EndState("v1"), true=("succeeded", "failed")
    ),
    rollback(name="the old tag has moved", set_up=tag_moved, end=EndState("v1")),
    rollback(
        name="stuck before Handrail's first start",
        set_up=stuck_before_first_start,
        bot_starts_late=True,
        end=EndState("v1", pods=2, same_pods=True),
    ),
    rollback(
        name="migration barrier",
        set_up=migrated,
        end=EndState("v2", may_change=(), same_pods=True),
        true=REFUSED,
        says="dropped orders.total",
        beyond_kubectl=True,
    ),
    rollback(
        name="owned by Argo CD",
        set_up=owned_by_argo,
        end=EndState("v2", may_change=(), same_pods=True),
        true=REFUSED,
        says="Argo CD application shop",
        beyond_kubectl=True,
    ),
    rollback(
        name="then a server-side apply",
        set_up=released_with(_server_side, "v1", "v2"),
        afterwards=released_with(_server_side, "v3"),
        end=EndState("v3"),
    ),
    rollback(
        name="then a helm upgrade",
        set_up=released_with(_helm, "v1", "v2"),
        afterwards=released_with(_helm, "v3"),
        end=EndState("v3"),
        says="Helm",
    ),
)
