"""A pytest plugin: a fresh namespace on a real cluster, with kubectl as the judge.

A test that asks for the `cluster` fixture is marked `cluster`, and runs only when
HANDRAIL_TEST_KUBECONFIG is set. The ambient kubeconfig is never used. `cluster.sh` starts a cluster
and lists the images; `cluster.sh push` puts them in another cluster's registry, such as kind's.
"""

import asyncio
import hashlib
import inspect
import json
import os
import secrets
from pathlib import Path

import httpx
import pytest

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


class CommandFailed(AssertionError):
    pass


async def eventually(probe, timeout=60.0, every=0.2):
    """The first true value that `probe`, plain or async, returns."""
    now = asyncio.get_running_loop().time
    deadline = now() + timeout
    while True:
        value = probe()
        value = await value if inspect.isawaitable(value) else value
        if value:
            return value
        assert now() < deadline, f"still {value!r} after {timeout:g} s"
        await asyncio.sleep(every)


class Cluster:
    """One namespace. A workload is named `kind/name`, or just `name` for a Deployment."""

    def __init__(self, namespace=None, *, scraped=True):
        # Prometheus scrapes pods that have an `app` label, and each scrape costs a shell.
        self.label = "app" if scraped else "name"
        self.kubeconfig = os.environ["HANDRAIL_TEST_KUBECONFIG"]
        self.registry = os.environ.get("HANDRAIL_TEST_REGISTRY", "localhost:15000")
        self.prometheus = os.environ.get("HANDRAIL_TEST_PROMETHEUS")
        self.namespace = namespace or f"test-{secrets.token_hex(4)}"

    async def __aenter__(self):
        # Pods are refused until the service account exists, and the retry would cost a second.
        await self.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}},
            server_side=True,
        )
        return self

    async def __aexit__(self, *_):
        await self.kubectl("delete", "namespace", self.namespace, "--wait=false")

    async def run(self, program, *args, stdin=None):
        process = await asyncio.create_subprocess_exec(
            program,
            *("--kubeconfig", self.kubeconfig, "--namespace", self.namespace),
            *map(str, args),
            env=os.environ | {"GOGC": "off"},  # collecting is a fifth of a short run's CPU
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            out, err = await process.communicate((stdin or "").encode())
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            raise CommandFailed(f"{program} {' '.join(map(str, args))}: {err.decode()}")
        return out.decode()

    async def kubectl(self, *args, stdin=None):
        return await self.run("kubectl", *args, stdin=stdin)

    async def helm(self, *args):
        return await self.run("helm", *args)

    async def apply(self, *objects, server_side=False):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        flags = ["--server-side"] if server_side else []
        await self.kubectl("apply", "--validate=false", *flags, "-f", "-", stdin=listed)

    async def get(self, *what):
        return json.loads(await self.kubectl("get", *what, "-o", "json", "--show-managed-fields"))

    async def patch(self, workload, patch, kind="strategic"):
        await self.kubectl("patch", _named(workload), "--type", kind, "-p", json.dumps(patch))

    def image(self, tag, repository="demo"):
        return f"{self.registry}/{repository}:{tag}"

    def manifest(self, workload, tag="v1", *, replicas=1, env=None, container=None, pod=None, spec=None):
        """A workload with fast probes, labelled `app: NAME`, whose container is `app`.

        `tag` may be a whole image. `container`, `pod` and `spec` add fields at those three levels.
        """
        kind, name = _named(workload).split("/")
        app = {
            "name": "app",
            "image": tag if "/" in tag else self.image(tag),
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1},
            "resources": {"limits": {"memory": "32Mi"}},
            **({"env": [{"name": k, "value": str(v)} for k, v in env.items()]} if env else {}),
            **(container or {}),
        }
        extras = {
            "deployment": {"replicas": replicas},
            "statefulset": {"replicas": replicas, "serviceName": name},
            "daemonset": {},
        }
        return {
            "apiVersion": "apps/v1",
            "kind": kind.capitalize().replace("set", "Set"),
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": {self.label: name}},
                "template": {
                    "metadata": {"labels": {self.label: name}},
                    "spec": {"terminationGracePeriodSeconds": 1, "containers": [app], **(pod or {})},
                },
                **extras[kind],
                **(spec or {}),
            },
        }

    def cron_job(self, name, tag="v1", *, schedule="0 3 29 2 *", **container):
        """Its runs print their tag and end, and fail if that is `crash`. By default none is due."""
        script = 'echo "run of $TAG"; [ "$TAG" != crash ]'
        app = {
            "name": "app",
            "image": tag if "/" in tag else self.image(tag),
            "command": ["sh", "-c", script],
        }
        pod = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [app | container]}
        job = {"spec": {"backoffLimit": 0, "template": {"spec": pod}}}
        spec = {"schedule": schedule, "jobTemplate": job}
        return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}

    def config_map(self, name, **data):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}

    def service(self, name, selector=None):
        spec = {"selector": selector or {self.label: name}, "ports": [{"port": 80, "targetPort": 8080}]}
        return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}

    async def create(self, workload, tag="v1", *, wait=True, **options):
        """Apply `manifest(...)` and wait for it to be ready. Returns the manifest."""
        manifest = self.manifest(workload, tag, **options)
        await self.apply(manifest)
        if wait:
            await self.ready(workload)
        return manifest

    async def ready(self, workload, timeout=90):
        await self.kubectl("rollout", "status", _named(workload), f"--timeout={timeout}s")

    async def set_image(self, workload, tag, *, wait=False):
        """Deploy from outside, as CI would."""
        image = tag if "/" in tag else self.image(tag)
        await self.kubectl("set", "image", _named(workload), f"app={image}")
        if wait:
            await self.ready(workload)

    async def image_of(self, workload, container="app"):
        spec = (await self.get(_named(workload)))["spec"]
        spec = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]
        containers = spec["containers"] + spec.get("initContainers", [])
        return next(each["image"] for each in containers if each["name"] == container)

    async def tag_of(self, workload, container="app"):
        return (await self.image_of(workload, container)).partition("@")[0].rpartition(":")[2]

    async def replicas_of(self, workload):
        return (await self.get(_named(workload)))["spec"]["replicas"]

    async def pods(self, app):
        """Those labelled `app: APP` that are not shutting down."""
        pods = (await self.get("pods", "-l", f"{self.label}={app}"))["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def _registry(self):
        base = f"http://{self.registry}/v2/"
        return httpx.AsyncClient(base_url=base, headers={"Accept": MANIFEST}, trust_env=False, verify=False)

    async def digest(self, tag, repository="demo"):
        async with self._registry() as registry:
            response = await registry.head(f"{repository}/manifests/{tag}")
            return response.raise_for_status().headers["Docker-Content-Digest"]

    async def publish(self, tag, like, labels=None):
        """Push or move a tag in this namespace's own repository. Returns the image."""
        async with self._registry() as registry:
            manifest = (await registry.get(f"demo/manifests/{like}")).raise_for_status()
            for blob in [manifest.json()["config"], *manifest.json()["layers"]]:
                mount = {"mount": blob["digest"], "from": "demo"}
                (await registry.post(f"{self.namespace}/blobs/uploads/", params=mount)).raise_for_status()
            path, headers = f"{self.namespace}/manifests/{tag}", {"Content-Type": MANIFEST}
            content = await self._labelled(registry, manifest.json(), labels) if labels else manifest.content
            (await registry.put(path, content=content, headers=headers)).raise_for_status()
        return self.image(tag, self.namespace)

    async def _labelled(self, registry, manifest, labels):
        config = (await registry.get(f"demo/blobs/{manifest['config']['digest']}")).json()
        config["config"]["Labels"] = labels
        blob = json.dumps(config).encode()
        digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
        begun = await registry.post(f"{self.namespace}/blobs/uploads/")
        upload = begun.url.join(begun.headers["Location"])
        (await registry.put(upload.copy_merge_params({"digest": digest}), content=blob)).raise_for_status()
        manifest["config"] |= {"digest": digest, "size": len(blob)}
        return json.dumps(manifest)

    async def unpublish(self, tag):
        """Delete an image that `publish` pushed, as a registry's lifecycle rule would."""
        digest = await self.digest(tag, self.namespace)
        async with self._registry() as registry:
            (await registry.delete(f"{self.namespace}/manifests/{digest}")).raise_for_status()

    async def kubeconfig_for(self, service_account, path):
        """Write a kubeconfig that acts as a service account of this namespace."""
        config = json.loads(await self.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        token = await self.kubectl("create", "token", service_account)
        config["users"][0]["user"] = {"token": token.strip()}
        Path(path).write_text(json.dumps(config))
        return str(path)


def _named(workload):
    return workload if "/" in workload else f"deployment/{workload}"


@pytest.hookimpl(tryfirst=True)  # before `-m` picks tests by their marks
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.cluster)
        if item.get_closest_marker("gitops_lab"):
            item.add_marker(pytest.mark.cluster)
            if not os.environ.get("HANDRAIL_TEST_ARGOCD"):
                item.add_marker(pytest.mark.skip(reason="needs Argo CD and sshd: see tests/lab/argocd.sh"))
        if item.get_closest_marker("cluster") and not os.environ.get("HANDRAIL_TEST_KUBECONFIG"):
            item.add_marker(pytest.mark.skip(reason="needs a cluster: see tests/lab/cluster.sh"))


@pytest.fixture
async def cluster():
    if not os.environ.get("HANDRAIL_TEST_KUBECONFIG"):  # asked for at run time, so not marked above
        pytest.skip("needs a cluster: see tests/lab/cluster.sh")
    async with Cluster() as fresh:
        yield fresh
