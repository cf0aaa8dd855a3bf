"""A card names what the platform will delete, and what Git cannot bring back is refused."""

from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.backends.kubernetes.rig import NO_NODE, define
from tests.backends.kubernetes.test_gitops import ARGO, application, tracked
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually

TYPED = "The approver types the service's name."


async def test_a_scale_that_deletes_volume_claims_needs_the_name_typed(cluster, tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        "podManagementPolicy": "Parallel",
    }
    await cluster.create("statefulset/checkout", replicas=2, spec=spec, wait=False)
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"workload": "statefulset/checkout"}})
        down = (await world.card("scale checkout to 1 for 1h")).text
        assert "Kubernetes deletes the volume claim data-checkout-1 and its data" in down and TYPED in down
        up = (await world.card("scale checkout to 4 for 1h")).text
        assert "is put back, Kubernetes deletes the volume claims data-checkout-2, data-checkout-3" in up
        assert TYPED in up and TYPED not in (await world.card("scale checkout to 3")).text
        retain = {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}}
        await cluster.patch("statefulset/checkout", retain)
        assert "volume claim" not in (await world.card("scale checkout to 1")).text


async def test_a_commit_is_refused_unless_its_sync_brings_what_the_pods_lack(cluster, tmp_path):
    def reading(name):
        return cluster.manifest(name, pod=NO_NODE, container={"envFrom": [{"configMapRef": {"name": name}}]})

    workloads = [reading("checkout"), reading("search")]
    await cluster.apply(*workloads)
    files = {"apps.yaml": text_of(*workloads, cluster.config_map("search", MODE="a"))}
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ, git = remote.environ, {"git": {**remote.source, "path": "apps.yaml"}}
        await world.start(services={"checkout": git, "search": git})
        for words in ("deploy checkout v2 to production", "scale checkout to 2"):
            refusal = await world.ask(words)
            assert "ConfigMap checkout, which" in refusal.text and "approve" not in refusal.action_ids
        assert "only if the sync creates it" in (await world.card("deploy search v2 to production")).text


async def test_nothing_is_committed_once_what_the_pods_need_is_deleted(cluster, tmp_path):
    reading = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    workload = cluster.manifest("checkout", pod=NO_NODE, container=reading)
    await cluster.apply(workload, cluster.config_map("app"))
    files = {"app.yaml": text_of(workload)}
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ = remote.environ
        await world.start(services={"checkout": {"git": {**remote.source, "path": "app.yaml"}}})
        card = await world.card("deploy checkout v2 to production")
        await cluster.kubectl("delete", "configmap/app")
        await world.slack.click("bob", card, "approve")
        assert "stale" in (await world.hears("That is new since the preview")).text
        assert await remote.read("app.yaml") == files["app.yaml"]


async def test_resume_says_what_it_will_undo_until_git_has_the_fix(cluster, tmp_path):
    def in_git(tag):
        return {"app.yaml": text_of(cluster.manifest("checkout", tag))}

    await define(cluster, (ARGO, "Application"))
    manifest = cluster.manifest("checkout")
    manifest["metadata"]["annotations"] = tracked(cluster, "shop", "checkout")
    await cluster.apply(application("shop"), manifest)
    async with Remote(tmp_path, in_git("v1")) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ, git = remote.environ, {**remote.source, "path": "app.yaml"}
        await world.start(services={"checkout": {"git": git, "emergency_pause": True}}, verify={"hold": "1s"})
        offer = await world.ask("deploy checkout v2 to production")
        await world.slack.click("alice", offer, "instead")
        verdict = await world.approve(await world.hears("Git is not changed", button="approve"))

        refusal = await world.press("bob", verdict, "resume")
        assert "the sync changes this: image v2 → v1" in refusal.text
        assert (await world.press("dave", refusal, "resume_anyway")).visible_to
        assert "automated" not in (await cluster.get("applications.argoproj.io/shop"))["spec"]["syncPolicy"]

        await remote.commit(in_git("v2"))
        await world.slack.click("bob", verdict, "resume")
        await world.hears("Git has the image, settings, sizes and count that run now")
        await world.hears("Resuming sync of checkout in production succeeded")


def out_of_sync(cluster, kind, name):
    return {"kind": kind, "namespace": cluster.namespace, "name": name, "status": "OutOfSync"}


async def test_resume_answers_to_every_service_and_change_that_the_sync_undoes(cluster, tmp_path):
    async def direct(words, user):
        await world.slack.click(user, offer := await world.ask(words, user), "instead")
        return await world.slack.wait_for("Git is not changed", thread=offer, button="approve")

    async def syncs():
        return "automated" in (await cluster.get("applications.argoproj.io/shop"))["spec"]["syncPolicy"]

    await define(cluster, (ARGO, "Application"))
    workloads = [cluster.manifest(name, replicas=0) for name in ("checkout", "vault")]
    files = {"app.yaml": text_of(*workloads)}
    for each in workloads:
        each["metadata"]["annotations"] = tracked(cluster, "shop", each["metadata"]["name"])
    await cluster.apply(application("shop"), *workloads)
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ = remote.environ
        both = {"git": {**remote.source, "path": "app.yaml"}, "emergency_pause": True}
        own, staff = {"approvers": ["U0ALICE000"], "self_approval": True}, ["U0BOB00000", "U0CAROL000"]
        await world.start(
            services={"checkout": both | own, "vault": both | {"approvers": staff, "readers": staff}}
        )
        verdict = await world.approve(await direct("scale checkout to 1", "alice"), "alice")
        early = await world.press("alice", verdict, "resume")
        assert "replicas 1 → 0" in early.text and "vault" not in early.text

        await world.approve(await direct("scale vault to 2", "carol"), "bob")
        await world.ask("lock vault", "carol")
        assert "vault in production is locked" in (await world.press("alice", early, "resume_anyway")).text
        await world.ask("unlock vault", "carol")
        await world.slack.say("bob", "#incident", "@Handrail incident start checkout")
        await world.hears("bound this channel")
        await world.ask("incident hold", "bob", "#incident")
        assert "are held by @bob" in (await world.press("alice", early, "resume_anyway")).text
        await world.ask("incident release", "bob", "#incident")

        again = await world.press("alice", early, "resume_anyway")
        assert "have changed since that button" in again.text and "vault in production: " in again.text
        assert "2 → 0" not in again.text  # Alice may not read vault.
        waiting = await world.press("alice", again, "resume_anyway")
        assert "waits for someone else" in waiting.text and not await syncs()
        assert (await world.press("carol", waiting, "resume_anyway")).visible_to  # She asked for that scale.
        await world.slack.click("bob", waiting, "resume_anyway")
        await world.hears("Resuming sync of checkout in production succeeded")
        assert await syncs()

        await cluster.patch("deployment/vault", {"spec": {"replicas": 0}})
        await world.hears("after @bob resumed the sync")

        assert "Paused syncs" not in (await world.ask("handover")).text
        await world.approve(await direct("scale vault to 1", "carol"), "bob")
        assert "That pause has ended" in (await world.press("alice", verdict, "resume")).text
        assert not await syncs()


async def test_resume_names_what_its_sync_deletes_and_asks_those_who_lose_it(cluster, tmp_path):
    await define(cluster, (ARGO, "Application"))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    checkout, web = cluster.manifest("statefulset/checkout", spec=spec), cluster.manifest("web", replicas=0)
    files = {"app.yaml": text_of(checkout)}
    checkout["metadata"]["annotations"] = {
        key: value.replace("Deployment", "StatefulSet")
        for key, value in tracked(cluster, "shop", "checkout").items()
    }
    web["metadata"]["annotations"] = tracked(cluster, "shop", "web")
    await cluster.apply(application("shop"), checkout, web)
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ = remote.environ
        own = {
            "workload": "statefulset/checkout",
            "git": {**remote.source, "path": "app.yaml"},
            "emergency_pause": True,
        }
        await world.start(
            services={"checkout": own, "web": {"approvers": ["U0CAROL000"]}}, verify={"timeout": "3s"}
        )
        await world.slack.click("alice", await world.ask("scale checkout to 2"), "instead")
        verdict = await world.approve(await world.hears("Git is not changed", button="approve"))
        gone = out_of_sync(cluster, "Deployment", "web") | {"requiresPruning": True}
        await cluster.patch("applications.argoproj.io/shop", {"status": {"resources": [gone]}}, "merge")

        refusal = await world.press("bob", verdict, "resume")
        assert "deletes the volume claim data-checkout-1" in refusal.text
        assert "The sync deletes Deployment web" in refusal.text
        for user, heard in (("bob", "waits for someone else"), ("carol", "Resuming sync of checkout")):
            assert (
                "automated" not in (await cluster.get("applications.argoproj.io/shop"))["spec"]["syncPolicy"]
            )
            await world.slack.click(user, refusal, "resume_anyway")
            await world.slack.submit(user, await world.slack.wait_for_modal(user), {"confirm": "checkout"})
            await world.hears(heard)


async def test_a_timed_direct_change_that_git_has_taken_in_is_put_back_by_a_commit(cluster, tmp_path):
    def in_git(replicas, flag):
        return {"app.yaml": text_of(cluster.manifest("checkout", replicas=replicas, env={"FLAG": flag}))}

    await define(cluster, (ARGO, "Application"))
    manifest = cluster.manifest("checkout", env={"FLAG": "a"})
    manifest["metadata"]["annotations"] = tracked(cluster, "shop", "checkout")
    await cluster.apply(application("shop"), manifest)
    files = in_git(1, "a") | {"kustomization.yaml": "resources: [app.yaml]\n"}
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ, git = remote.environ, {**remote.source, "path": "kustomization.yaml"}
        own = {"git": git, "emergency_pause": True, "settings": {"FLAG": ["a", "b"]}}
        await world.start(services={"checkout": own}, verify={"hold": "1s", "timeout": "30s"})
        verdicts = []
        for words in ("scale checkout to 2 for 1h", "set checkout FLAG=b for 2h"):
            await world.slack.click("alice", offer := await world.ask(words), "instead")
            card = await world.hears("Git is not changed", thread=offer, button="approve")
            verdicts.append(await world.approve(card))
        await remote.commit(in_git(2, "b"))
        await world.slack.click("bob", verdicts[0], "resume")
        await world.hears("Resuming sync of checkout in production succeeded")
        for path, wanted in (("kustomization.yaml", "count: 1"), ("app.yaml", "value: a")):
            world.skip(minutes=61)

            async def committed(path=path, wanted=wanted):
                return wanted in await remote.read(path)

            await eventually(committed, 30)
        assert await cluster.replicas_of("checkout") == 2  # Nothing syncs here, and nothing was patched.


async def test_resume_goes_on_at_a_second_press_where_argo_cd_says_that_git_differs(cluster, tmp_path):
    await define(cluster, (ARGO, "Application"))
    manifest = cluster.manifest("checkout", replicas=0)
    manifest["metadata"]["annotations"] = tracked(cluster, "shop", "checkout")
    await cluster.apply(application("shop"), manifest)
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"emergency_pause": True}})
        card = await world.press("alice", await world.ask("scale checkout to 1"), "pause_sync")
        verdict = await world.approve(card)
        differs = {
            "resources": [
                out_of_sync(cluster, "Deployment", "checkout"),
                out_of_sync(cluster, "Service", "db"),
            ]
        }
        await cluster.patch("applications.argoproj.io/shop", {"status": differs}, "merge")
        refusal = await world.press("bob", verdict, "resume")
        assert "the sync changes Deployment checkout" in refusal.text
        assert "also changes Service db" in refusal.text
        await world.slack.click("bob", refusal, "resume_anyway")
        await world.hears("Resuming sync of checkout in production succeeded")
