"""A resize, a setting and a scale are judged by the pods, whatever the template says."""

import pytest

from backends.kubernetes.api import Api
from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.backends.kubernetes.test_foresight import limit_range
from tests.end_to_end.rig import on_cluster
from tests.end_to_end.test_fixes import ALLOWED, JOB, app_of, running


async def mode_in_the_pod(cluster, script="echo -n $MODE"):
    [pod] = await cluster.pods("checkout")
    return await cluster.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", script)


async def test_a_change_that_admission_overrides_in_the_pods_fails(cluster, tmp_path, monkeypatch):
    items = Api.items

    async def as_a_webhook_leaves_them(self, ref, **options):
        """The lab has no webhook, so the pods are altered as they are read."""
        found = await items(self, ref, **options)
        for pod in found if ref.kind == "Pod" else ():
            for app in pod["spec"]["containers"]:
                app |= {"resources": {"limits": {"memory": "32Mi"}}, "env": [{"name": "MODE", "value": "a"}]}
        return found

    monkeypatch.setattr(Api, "items", as_a_webhook_leaves_them)
    await cluster.create("checkout", env={"MODE": "a"})
    async with running(cluster, tmp_path) as world:
        verdict = (await world.change("resize checkout memory 64Mi")).text
        assert "failed" in verdict and "limit of 32Mi, although its pod template says 64Mi" in verdict
        assert "says 64Mi already" in (await world.ask("resize checkout memory 64Mi")).text
        card = await world.card("resize checkout memory 96Mi")
        assert "admission webhook sets its sizes, and may override this" in card.text
        verdict = (await world.change("set checkout MODE=b")).text
        assert "failed" in verdict and "sets MODE differently from its pod template" in verdict


async def test_a_resize_replaces_the_default_limit_of_a_limit_range(cluster, tmp_path):
    await cluster.apply(limit_range(default={"memory": "32Mi"}, defaultRequest={"memory": "16Mi"}))
    await cluster.create("checkout", container={"resources": {}})
    async with running(cluster, tmp_path) as world:
        card = await world.card("resize checkout memory x4 for 1h")
        assert "default memory limit of 32Mi" in card.text and "no memory limit" not in card.text
        assert "succeeded" in (await world.approve(card)).text
        [pod] = await cluster.pods("checkout")
        wanted = {"limits": {"memory": "128Mi"}, "requests": {"memory": "16Mi"}}
        assert pod["spec"]["containers"][0]["resources"] == wanted
        world.skip(hours=1)
        await world.hears("Put-back of checkout in production succeeded")
        assert (await app_of(cluster))["resources"] == {}


async def test_a_later_secret_that_may_have_the_key_leaves_a_setting_unverified(cluster, tmp_path):
    sources = [{"configMapRef": {"name": "app"}}, {"secretRef": {"name": "db"}}]
    await cluster.apply(cluster.config_map("app", MODE="a", FLAG="a"))
    await cluster.kubectl("create", "secret", "generic", "db", "--from-literal=MODE=a")
    await cluster.create("checkout", container={"envFrom": sources})
    async with running(cluster, tmp_path) as world:
        verdict = (await world.change("set checkout MODE=b")).text
        assert "unverified" in verdict and "If Secret db has MODE too" in verdict
        assert await mode_in_the_pod(cluster) == "a"
    (tmp_path / "admin").mkdir()
    async with on_cluster(cluster, tmp_path / "admin", kubeconfig=cluster.kubeconfig) as world:
        await world.start(defaults=ALLOWED, verify={"hold": "1s"})
        assert "takes MODE from Secret db" in (await world.ask("set checkout MODE=a")).text
        assert "succeeded" in (await world.change("set checkout FLAG=b")).text


@pytest.mark.parametrize("reads", ["env", "file"])
async def test_a_generated_config_map_is_set_by_a_commit_and_put_back(cluster, tmp_path, reads):
    mounted = {
        "container": {"volumeMounts": [{"name": "config", "mountPath": "/config"}]},
        "pod": {"volumes": [{"name": "config", "configMap": {"name": "app"}}]},
    }
    options = mounted if reads == "file" else {"container": {"envFrom": [{"configMapRef": {"name": "app"}}]}}
    script = "cat /config/MODE" if reads == "file" else "echo -n $MODE"
    overlay = {
        "resources": ["app.yaml"],
        "images": [{"name": f"{cluster.registry}/demo", "newTag": "v1"}],
        "configMapGenerator": [{"name": "app", "literals": ["MODE=a"], "options": {"immutable": True}}],
    }
    files = {
        "app.yaml": text_of(cluster.manifest("checkout", **options)),
        "kustomization.yaml": text_of(overlay),
    }
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster),
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ, git = remote.environ, {"git": {**remote.source, "path": "kustomization.yaml"}}
        await world.start(services={"checkout": ALLOWED | git}, verify={"hold": "1s"})
        await world.recorded("v1")
        assert "succeeded" in (await world.change("set checkout MODE=b for 1h")).text
        assert "MODE=b" in await remote.read("kustomization.yaml")
        assert await mode_in_the_pod(cluster, script) == "b"
        world.skip(hours=1)
        await world.hears("Put-back of checkout in production succeeded")
        assert await mode_in_the_pod(cluster, script) == "a"


async def test_a_paused_deployment_with_a_pending_image_is_scaled(cluster, tmp_path):
    await cluster.create("checkout")
    await cluster.kubectl("rollout", "pause", "deployment/checkout")
    await cluster.set_image("checkout", "v2")
    async with running(cluster, tmp_path) as world:
        for count in (2, 1):
            assert "succeeded" in (await world.change(f"scale checkout to {count}")).text
            assert len(await cluster.pods("checkout")) == count


async def test_a_canary_that_keeps_the_old_value_or_size_is_named(cluster, tmp_path):
    await cluster.create("checkout", env={"MODE": "a"})
    async with running(cluster, tmp_path) as world:
        await world.change("deploy checkout v2 to production canary 1")
        for asked, what in (
            ("set checkout MODE=b", "value of MODE"),
            ("resize checkout memory 64Mi", "size"),
        ):
            card = await world.card(asked)
            assert f"keeps its old {what} on 1 pod" in card.text
            verdict = await world.approve(card)
            assert "unverified" in verdict.text and f"keeps its old {what} on 1 pod" in verdict.text


async def test_pods_that_started_before_shared_config_was_set_are_offered_a_restart(cluster, tmp_path):
    reading = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    await cluster.apply(
        cluster.config_map("app", MODE="a"), *(cluster.manifest(n, container=reading) for n in "ab")
    )
    for name in "ab":
        await cluster.ready(name)
    async with on_cluster(cluster, tmp_path) as world:
        world.settings["services"] = {}
        await world.start(
            services=dict.fromkeys("ab", ALLOWED),
            groups={"both": {"services": ["a", "b"]}},
            verify={"hold": "1s"},
        )
        for value in "bab":  # The first two let a second pass since the pod of b started.
            await world.change(f"set a MODE={value}")
        stale = "ConfigMap app already has MODE=b, but 1 pod of b in production started before that change"
        answer = await world.ask("set b MODE=b")
        assert stale in answer.text and "restart" in answer.action_ids
        answer = await world.ask("set both MODE=b")
        assert stale in answer.text and "a in production already has MODE=b" in answer.text


async def test_a_cron_job_is_resized_from_the_default_of_a_limit_range(cluster, tmp_path):
    await cluster.apply(limit_range(default={"memory": "128Mi"}), cluster.cron_job("invoices"))
    async with running(cluster, tmp_path, workload=JOB) as world:
        card = await world.card("resize invoices memory 20Mi")
        assert "memory 128Mi (default) → memory 20Mi" in card.text and "This cuts its memory" in card.text
        assert "It is set to memory 256Mi" in (await world.change("resize invoices memory x2")).text


async def test_diagnose_names_what_the_next_pod_lacks_and_what_it_cannot_read(cluster, tmp_path):
    await cluster.kubectl("create", "serviceaccount", "app")
    await cluster.kubectl("create", "secret", "generic", "db", "--from-literal=A=1")
    options = {
        "container": {"envFrom": [{"secretRef": {"name": "db"}}]},
        "pod": {"serviceAccountName": "app"},
    }
    await cluster.create("checkout", spec={"strategy": {"type": "Recreate"}}, **options)
    async with running(cluster, tmp_path) as world:
        assert "Not checked: Secret db" in (await world.card("restart checkout")).text
        checked, _, unchecked = (await world.ask("diagnose checkout")).text.partition("Not checked")
        assert "no fault" in checked and "the health of nodes" not in checked
        assert "Secret db" in unchecked and "the health of nodes" in unchecked
        await cluster.kubectl("delete", "serviceaccount/app")
        await cluster.kubectl("rollout", "pause", "deployment/checkout")
        answer = (await world.ask("diagnose checkout")).text
        assert "ServiceAccount app does not exist, so the next pod" in answer and "are paused" in answer
        assert "Its rollouts are paused" in (await world.ask("status checkout")).text


async def test_status_names_the_config_that_a_cron_job_lacks(cluster, tmp_path):
    await cluster.apply(cluster.cron_job("invoices", envFrom=[{"configMapRef": {"name": "gone"}}]))
    async with running(cluster, tmp_path, workload=JOB) as world:
        assert "ConfigMap gone does not exist, so the next run" in (await world.ask("status invoices")).text
