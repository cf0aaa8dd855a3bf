"""The faults. Each sets itself up, and returns once the cluster shows it, as it would when someone asks."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.diagnosis.scene import MEMORY
from tests.end_to_end.rig import PATIENCE
from tests.lab.cluster import eventually

SERVING = ("deployment", "deployment", "statefulset", "daemonset")
SCALABLE = ("deployment", "statefulset")
FAULTS = []


@dataclass(frozen=True)
class Fault:
    set_up: Callable
    says: str | None  # a pattern for the first cause; None where nothing is wrong
    guilty: str | None  # a pattern for the change to blame, where one is
    fixable: bool
    kinds: tuple[str, ...]
    gated: bool
    healed: Callable | None  # besides that the workload is well

    @property
    def name(self):
        return self.set_up.__name__.replace("_", " ")


def fault(says, *, guilty=None, fixable=None, kinds=SERVING, gated=False, healed=None):
    def register(set_up):
        FAULTS.append(
            Fault(set_up, says, guilty, bool(guilty) if fixable is None else fixable, kinds, gated, healed)
        )

    return register


def _statuses(pod):
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def waits(*reasons):
    return lambda pod: any(
        each["state"].get("waiting", {}).get("reason") in reasons for each in _statuses(pod)
    )


def loops(pod):
    return any(each["restartCount"] and "running" not in each["state"] for each in _statuses(pod))


def unschedulable(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))


def unready(pod):
    running = _statuses(pod) and all("running" in each["state"] for each in _statuses(pod))
    return running and any(
        c["type"] == "Ready" and c["status"] == "False" for c in pod["status"]["conditions"]
    )


async def stays_unready(scene):
    await scene.until(unready)
    await asyncio.sleep(12)


async def event(scene, reason):
    async def look():
        return (await scene.cluster.get("events", f"--field-selector=reason={reason}"))["items"]

    await eventually(look, PATIENCE, every=1.5)


async def replace_pods(scene):
    await scene.kubectl("delete", "pods", "--all", "--wait=false")


async def in_pod(scene, pod, script):
    await scene.kubectl("exec", pod["metadata"]["name"], "-c", scene.container, "--", "sh", "-c", script)


@fault(r"exited with code 1.*\n.*FATAL: DATABASE_URL is not set", guilty="deployed")
async def a_release_crashes(scene):
    await scene.release("crash")
    await scene.until(loops)


@fault(r"exited with code 1.*\n.*FATAL: MODE is not", guilty="env MODE")
async def a_bad_variable(scene):
    await scene.edit(env=[{"name": "MODE", "value": "fast", "valueFrom": None}], volumeMounts=None)
    await scene.until(loops)


@fault(r"exited with code 1.*\n.*FATAL: MODE is not", guilty="MODE of ConfigMap")
async def a_bad_key(scene):
    await scene.configure(MODE="fast")
    await scene.restart()
    await scene.until(loops)


@fault(r"exited with code 2.*\n.*panic: dial tcp")
async def an_upstream_is_down(scene):
    await scene.outside(UPSTREAM="down")
    await replace_pods(scene)
    await scene.until(loops)


@fault(r"ran out of memory \(OOMKilled, limit 16Mi", guilty="memory")
async def its_memory_is_cut(scene):
    await scene.edit(resources={"limits": {"memory": "16Mi"}})
    await scene.until(loops)


@fault(r"ran out of memory \(OOMKilled, limit \d+Mi", fixable=True)
async def it_outgrows_its_memory(scene):
    await scene.outside(NEEDS=str(int(MEMORY * scene.dice.uniform(1.4, 3))))
    await replace_pods(scene)
    await scene.until(loops)


@fault("could not pull", guilty="deployed")
async def no_such_image(scene):
    await scene.release("v9")
    await scene.until(waits("ErrImagePull", "ImagePullBackOff"))


@fault(r"readiness probe of container \w+ \(GET /ready", guilty="readinessProbe")
async def a_wrong_readiness_probe(scene):
    await scene.edit(readinessProbe={"httpGet": {"path": "/ready"}})
    await stays_unready(scene)


@fault("readiness probe of container", guilty="deployed")
async def a_release_never_gets_ready(scene):
    await scene.release("unready")
    await stays_unready(scene)


@fault(r"liveness probe of container \w+ \(port 9", guilty="livenessProbe")
async def a_wrong_liveness_probe(scene):
    await scene.edit(livenessProbe={"tcpSocket": {"port": 9}, "periodSeconds": 1, "failureThreshold": 1})
    await scene.until(lambda pod: any(each["restartCount"] > 1 for each in _statuses(pod)))


@fault(r"in init container migrate.*\n.*ERROR: relation", guilty="container migrate added")
async def an_init_container_fails(scene):
    command = ["sh", "-c", "echo 'ERROR: relation orders exists'; echo bye; exit 3"]
    init = {"name": "migrate", "image": f"{scene.cluster.registry}/pause:1", "command": command}
    await scene.edit(pod={"initContainers": [init]})
    await scene.until(loops)


@fault("readiness gate example.com/balancer", guilty="readinessGates")
async def a_readiness_gate_stays_closed(scene):
    await scene.edit(pod={"readinessGates": [{"conditionType": "example.com/balancer"}]})
    await stays_unready(scene)


@fault('secret "stripe" not found', guilty="env TOKEN edited")
async def no_such_secret(scene):
    await scene.edit(
        env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "stripe", "key": "token"}}}]
    )
    await scene.until(waits("CreateContainerConfigError"))


@fault("find key BANNER", guilty="BANNER of ConfigMap")
async def a_key_is_removed(scene):
    await scene.edit(
        env=[{"name": "TEXT", "valueFrom": {"configMapKeyRef": {"name": scene.name, "key": "BANNER"}}}]
    )
    await scene.serves()
    await scene.configure(BANNER=None)
    await scene.restart()
    await scene.until(waits("CreateContainerConfigError"))


@fault(r'configmap "[\w-]+" not found', guilty="deleted", fixable=False)
async def a_config_map_is_deleted(scene):
    await scene.kubectl("delete", f"configmap/{scene.name}")
    await scene.restart()
    await (
        event(scene, "FailedMount")
        if scene.reads == "volume"
        else scene.until(waits("CreateContainerConfigError"))
    )


@fault("PersistentVolumeClaim data is not bound", guilty="volumes", kinds=SCALABLE)
async def a_claim_does_not_bind(scene):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    await scene.cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}
    )
    await scene.edit(pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]})
    await scene.until(unschedulable)


@fault("volume cannot be attached or mounted", guilty="volume")
async def a_volume_does_not_mount(scene):
    volume = {"name": "scratch", "hostPath": {"path": "/no/such/folder", "type": "Directory"}}
    await scene.edit(pod={"volumes": [volume]}, volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}])
    await event(scene, "FailedMount")


@fault("Insufficient cpu", guilty="requests.cpu")
async def it_requests_too_much(scene):
    await scene.edit(resources={"requests": {"cpu": "640"}})
    await scene.until(unschedulable)


@fault("affinity/selector", guilty="nodeSelector", kinds=SCALABLE)
async def no_node_matches(scene):
    await scene.edit(pod={"nodeSelector": {"disk": "nvme"}})
    await scene.until(unschedulable)


@fault("exceeded quota", guilty="scaled from", kinds=SCALABLE)
async def the_quota_is_full(scene):
    await scene.kubectl("create", "quota", "pods", f"--hard=pods={scene.replicas}")
    await asyncio.sleep(2)  # it counts nothing until its controller has seen it
    await scene.scale(scene.replicas + 1)
    await event(scene, "FailedCreate")


@fault("violates PodSecurity")
async def admission_is_tightened(scene):
    await scene.kubectl(
        "label", "namespace", scene.cluster.namespace, "pod-security.kubernetes.io/enforce=restricted"
    )
    await scene.restart()
    await event(scene, "FailedCreate")


@fault("selects no pod")
async def a_selector_is_mistyped(scene):
    await scene.cluster.apply(scene.cluster.service(scene.name, {scene.cluster.label: scene.name + "s"}))


@fault("sends its requests to port (8000|web)")
async def a_wrong_target_port(scene):
    await scene.cluster.patch(
        f"service/{scene.name}",
        {"spec": {"ports": [{"port": 80, "targetPort": scene.dice.choice((8000, "web"))}]}},
    )


@fault(r"Ingress [\w-]+ routes to Service [\w-]+, which does not exist")
async def an_ingress_leads_nowhere(scene):
    await scene.cluster.apply(scene.ingress(scene.dice.choice((scene.name, "public")), f"{scene.name}-svc"))


@fault("has no metrics", kinds=SCALABLE)
async def an_autoscaler_has_no_metrics(scene):
    await scene.kubectl("autoscale", scene.workload, "--min=1", "--max=5", "--cpu=50%")
    await event(scene, "FailedComputeMetricsReplicas")
    await asyncio.sleep(1)


async def _allows_one(scene):
    return (await scene.cluster.get("pdb/strict"))["status"]["disruptionsAllowed"] > 0


@fault("PodDisruptionBudget strict allows no eviction", fixable=True, kinds=SCALABLE, healed=_allows_one)
async def a_budget_blocks(scene):
    await scene.kubectl("delete", "pdb/spare", "--ignore-not-found")  # two would be another fault
    await scene.cluster.apply(scene.budget("strict", minAvailable=scene.replicas))
    await asyncio.sleep(2)


@fault("One pod is unlike the rest", fixable=True, kinds=SCALABLE)
async def one_pod_hangs(scene):
    await scene.scale(max(scene.replicas, 2))
    await scene.serves()
    await in_pod(scene, scene.dice.choice(await scene.pods()), "rm /tmp/www/healthz")
    await scene.until(unready)


async def _runs_no_bad_tag(scene):
    return await scene.cluster.tag_of(scene.workload, scene.container) in ("v1", "v2")


@fault("of requests failed", guilty="deployed", gated=True, kinds=SCALABLE, healed=_runs_no_bad_tag)
async def a_release_fails_requests(scene):
    await scene.release("errors")
    await scene.cluster.ready(scene.workload, PATIENCE)
    await asyncio.sleep(15)  # Prometheus takes up to 10 s to notice a pod


@fault("of requests failed", gated=True, kinds=SCALABLE)
async def requests_fail_with_no_change(scene):
    for pod in await scene.pods():
        sick = r"sick=\$((\${now%.*}00 - ${t%.*}00))"
        script = f'read -r t _ </proc/uptime; sed -i "s/^sick=.*/{sick}/" /tmp/www/cgi-bin/metrics'
        await in_pod(scene, pod, script)
    await asyncio.sleep(12)


@fault(r"last good release did not.*\n.*has no price", fixable=True, healed=_runs_no_bad_tag)
async def a_release_logs_new_errors(scene):
    await scene.release("v3")
    await scene.cluster.ready(scene.workload, PATIENCE)
    await asyncio.sleep(3)


@fault(
    r"Its run .* failed.*\n.*FATAL: DATABASE_URL",
    guilty="deployed",
    kinds=("cronjob",),
    healed=_runs_no_bad_tag,
)
async def a_release_fails_its_run(scene):
    await scene.release("crash")
    await scene.run()


@fault(r"Its run .* failed.*\n.*panic: dial tcp", fixable=True, kinds=("cronjob",))
async def a_run_fails_once(scene):
    await scene.outside(UPSTREAM="down")
    await scene.run()
    await scene.outside()


@fault(None, kinds=(*SERVING, "cronjob"))
async def nothing_happens(scene):
    pass


@fault(None, gated=True, kinds=SCALABLE)
async def it_serves_with_a_gate(scene):
    pass


@fault(None)
async def it_is_starting(scene):
    await scene.release("slow")
    await scene.until(unready)


@fault(None)
async def it_crashed_once_and_is_fine(scene):
    await scene.release("flaky")
    await scene.cluster.ready(scene.workload, PATIENCE)


@fault(None, kinds=SCALABLE)
async def it_is_scaled_to_zero(scene):
    await scene.scale(0)
