import json

import pytest

from backends.contract import Unreachable
from backends.kubernetes import KIND
from backends.kubernetes.location import Location
from backends.kubernetes.pull_secrets import covers
from backends.oci import Image
from tests.backends.test_oci import DIGEST, PASSWORD, Registry, basic
from tests.lab.loopback import serving


@pytest.mark.parametrize(
    ("key", "image", "expected"),
    [
        ("https://index.docker.io/v1/", "nginx", True),
        ("*.registry.example", "eu.registry.example/web", True),
        ("*.registry.example", "a.eu.registry.example/web", False),
        ("*.registry.example", "registry.example/web", False),
        ("registry.example/shop", "registry.example/shop/web", True),
        ("registry.example/shop", "registry.example/bank/web", False),
        ("registry.example:5000", "registry.example/web", False),
        ("https://registry.example:5000/v2/", "registry.example:5000/web", True),
    ],
)
def test_which_images_a_login_is_for(key, image, expected):
    assert covers(key, Image.parse(image)) is expected


def secret(name, address, password):
    config = json.dumps({"auths": {address: {"auth": basic(password)}}})
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/dockerconfigjson",
        "metadata": {"name": name},
        "stringData": {".dockerconfigjson": config},
    }


@pytest.mark.cluster
async def test_a_workloads_own_secret_serves_it_alone_and_only_when_allowed(cluster, rig):
    fake = Registry()
    fake.scheme = "Bearer"
    async with serving(fake.handle) as address:
        named = [{"name": name} for name in ("gone", "old", "pull")]
        apps = {name: cluster.manifest(name, replicas=0) for name in ("web", "by-account", "other")}
        apps["web"]["spec"]["template"]["spec"]["imagePullSecrets"] = named
        apps["by-account"]["spec"]["template"]["spec"]["serviceAccountName"] = "puller"
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller"}}
        await cluster.apply(
            secret("old", address, "stale"),
            secret("pull", address, PASSWORD),
            account | {"imagePullSecrets": named},
            *apps.values(),
        )
        allowed = KIND.open(KIND.settings(kubeconfig=cluster.kubeconfig, pull_secrets=True), rig.host)

        async def digest(name, backend=allowed):
            registries = backend.registries(Location.of(rig.target(name)))
            return await registries.digest(Image.parse(f"{address}/shop/web:v1"))

        try:
            assert [await digest("web"), await digest("by-account")] == [DIGEST, DIGEST]
            for refused in (digest("other"), digest("web", rig.backend)):
                with pytest.raises(Unreachable, match="refused access"):
                    await refused
            fake.password, fake.token = "rotated", "second"
            await cluster.apply(secret("pull", address, "rotated"))
            assert await digest("web") == DIGEST
        finally:
            await allowed.close()
