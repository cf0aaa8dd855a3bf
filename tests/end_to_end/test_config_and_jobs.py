"""ConfigMaps, Secrets, CronJobs and image labels, on the real cluster."""

import json

from backends.kubernetes.permissions import role_rules
from backends.oci import OCI
from tests.end_to_end.rig import on_cluster

JOB = "cronjob/invoices"


async def test_a_cron_job_is_deployed_judged_by_its_runs_and_rolled_back(cluster, tmp_path):
    await cluster.apply(cluster.cron_job("invoices"))
    async with on_cluster(cluster, tmp_path) as world:
        world.settings["services"] = {"invoices": {"workload": JOB}}
        await world.start()
        assert "invoices in production is scheduled" in (await world.ask("status invoices")).text
        await cluster.kubectl("create", "job", "first", f"--from={JOB}")
        await world.recorded("v1", "stable", service="invoices")
        assert "run of v1" in (await world.ask("logs invoices")).text
        assert "no restart" in (await world.ask("restart invoices")).text

        card = await world.card("deploy invoices crash to production")
        assert "from its next run" in card.text and "no pods" not in card.text
        assert "crash, and has not run yet" in (await world.approve(card)).text
        await cluster.kubectl("create", "job", "second", f"--from={JOB}")
        assert "Its run second failed" in (await world.hears("is failing", thread=card)).text
        status = (await world.ask("status invoices")).text
        assert "is failing" in status and "crash failed" in status and "v1 succeeded" in status

        assert "succeeded after" in (await world.change("rollback invoices")).text
        assert await cluster.tag_of(JOB) == "v1"
        assert "rolled back to v1" in (await world.ask("history invoices")).text


async def test_only_keys_that_are_read_count_and_pods_that_predate_them_are_left(cluster, tmp_path):
    reference = {"configMapKeyRef": {"name": "app", "key": "MODE"}}
    await cluster.apply(cluster.config_map("app", MODE="safe", UNREAD="1"))
    await cluster.create("checkout", container={"env": [{"name": "MODE", "valueFrom": reference}]})
    async with on_cluster(cluster, tmp_path) as world:
        await world.start()
        await world.recorded("v1", "stable")
        await cluster.patch("configmap/app", {"data": {"UNREAD": "2"}})
        assert "No changes" in (await world.ask("history")).text
        await cluster.patch("configmap/app", {"data": {"MODE": "fast"}})
        pods, stale = await cluster.pods("checkout"), await world.card("undo checkout")
        assert "No pod is restarted" in stale.text

        await cluster.patch("configmap/app", {"data": {"MODE": "faster"}})
        assert ": stale." in (await world.approve(stale)).text
        assert "The config is put back" in (await world.change("rollback since 1h")).text
        assert (await cluster.get("configmap/app"))["data"] == {"MODE": "safe", "UNREAD": "2"}
        assert [pod["metadata"]["uid"] for pod in await cluster.pods("checkout")] == [
            pods[0]["metadata"]["uid"]
        ]


async def test_config_that_cannot_go_back_does_not_hold_up_a_rollback(cluster, tmp_path):
    await cluster.apply(cluster.config_map("app", MODE="safe"))
    await cluster.create(
        "checkout", container={"envFrom": [{"configMapRef": {"name": "app", "optional": True}}]}
    )
    async with on_cluster(cluster, tmp_path) as world:
        await world.start()
        await world.recorded("v1", "stable")
        await world.ask("history")
        await world.change("deploy checkout v2 to production")
        await cluster.kubectl("delete", "configmap/app")
        assert "ConfigMap app deleted" in (await world.ask("history")).text
        assert "does not exist" in (await world.ask("undo checkout")).text
        card = await world.card("rollback checkout")
        assert "I cannot undo that. ConfigMap app does not exist" in card.text
        assert "succeeded" in (await world.approve(card)).text and await cluster.tag_of("checkout") == "v1"


async def test_a_secret_is_noted_only_with_the_right_and_never_its_value(cluster, tmp_path):
    def role(*more):
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "bot"}}
        subject = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
        bound = {"roleRef": {"kind": "Role", "name": "bot", "apiGroup": ""}, "subjects": [subject]}
        return rbac | {"kind": "Role", "rules": [*role_rules(), *more]}, rbac | {
            "kind": "RoleBinding",
            **bound,
        }

    async def rotate(value):
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "db"},
            "stringData": {"WORD": value},
        }
        await cluster.apply(secret)

    await cluster.apply(*role())
    await rotate("first-word")
    await cluster.create("checkout", container={"envFrom": [{"secretRef": {"name": "db"}}]})
    kubeconfig = await cluster.kubeconfig_for("default", tmp_path / "kubeconfig")
    async with on_cluster(cluster, tmp_path, kubeconfig=kubeconfig) as world:
        await world.start()
        await world.ask("history")
        await rotate("second-word")
        assert "No changes" in (await world.ask("history")).text

        await world.stop()
        await cluster.apply(
            role({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]})[0]
        )
        await world.start()
        await world.ask("history")
        await rotate("third-word")
        assert "Secret db changed with kubectl" in (await world.ask("history")).text
        assert "never read a Secret's values" in (await world.ask("undo checkout")).text
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("handrail.db*"))
    assert b"Secret db" in stored and b"-word" not in stored and b"dGhpcmQtd29yZA" not in stored


async def test_cards_link_the_commits_between_two_images(cluster, tmp_path):
    for tag, commit in (("v1", "aaa111"), ("v2", "bbb222")):
        labels = {f"{OCI}source": "https://git.example.com/acme/shop", f"{OCI}revision": commit}
        await cluster.publish(tag, tag, labels)
    await cluster.apply(cluster.cron_job("checkout", cluster.image("v1", cluster.namespace)))
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"workload": "cronjob/checkout"}})
        await world.recorded("v1")
        for words in ("deploy checkout v2 to production", "rollback checkout"):
            card = await world.card(words)
            assert "https://git.example.com/acme/shop/compare/aaa111...bbb222" in json.dumps(card.blocks)
            await world.approve(card)
