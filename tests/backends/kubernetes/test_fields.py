import pytest

from backends.contract import Owned, Refused, SetFields, Stale, Undo
from tests.backends.kubernetes.rig import NO_NODE, attempt
from tests.backends.kubernetes.test_gitops import workload
from tests.lab.cluster import eventually

PAUSED, TEAM = ("spec", "paused"), ("metadata", "labels", "team")
POD = ("spec", "template")
NOTE = (*POD, "metadata", "annotations", "example.com/note")


async def test_a_rollout_is_paused_and_resumed(cluster, rig):
    await cluster.create("web")
    web = rig.service()
    nothing = await web.change(SetFields(fields={PAUSED: False}))
    assert (nothing.steps, nothing.after, nothing.undo) == ((), "paused: false", None)

    pause = await web.change(SetFields(fields={PAUSED: True}))
    assert (pause.before, pause.after, pause.verify) == ("paused: false", "paused: true", "write")
    stored = await cluster.get("deployment/web")
    assert stored["spec"]["paused"] is True
    assert "handrail" not in [each["manager"] for each in stored["metadata"]["managedFields"]]
    with pytest.raises(Refused, match="is paused"):
        await web.prepare(SetFields(fields={NOTE: "x"}))

    await cluster.set_image("web", "v2")
    resume = await web.prepare(SetFields(fields={PAUSED: False}))
    assert (resume.before, resume.after) == ("paused: true", "paused: false")
    receipts, states = await web.apply(resume), set()

    async def rolled_out():
        seen = await web.observe()
        states.add((await web.writer.change_status(resume.goal, receipts, seen)).state)
        return seen.settled

    await eventually(rolled_out, every=0.1)
    assert states == {"live"}
    with pytest.raises(Stale):
        await web.prepare(Undo(record=pause.undo))


@pytest.mark.parametrize("name", ["deployment/web", "statefulset/web"])
async def test_a_template_field_is_a_rollout_and_goes_back(cluster, rig, name):
    await cluster.create(name)
    web = rig.service(workload=name)
    first = (await web.settled()).live.version
    plan = await web.prepare(SetFields(fields={NOTE: "hunter2", TEAM: "cart"}))
    assert (plan.verify, plan.replaces_instances, plan.version.release) == ("rollout", True, first.release)
    assert "hunter2" not in str((plan.differences, plan.after, plan.steps[0].description))
    receipts = await web.apply(plan)
    live = (await web.settled()).live.version
    assert (live.rollout, live.tool) == (plan.version.rollout, "handrail")
    assert (await web.change_status(plan, receipts)).state == "live"

    await cluster.kubectl("label", "--overwrite", name, "team=other")
    assert (await web.change_status(plan, receipts)).state == "superseded"
    await cluster.kubectl("label", "--overwrite", name, "team=cart")
    back = await web.change(Undo(record=plan.undo))
    assert (back.verify, (await web.observe()).live.version.rollout) == ("rollout", first.rollout)
    assert "team" not in (await cluster.get(name))["metadata"]["labels"]


async def test_what_the_server_stores_is_what_counts(cluster, rig):
    await cluster.create("web", pod=NO_NODE, wait=False)
    web, strategy = rig.service(), ("spec", "strategy")
    usual = (await cluster.get("deployment/web"))["spec"]["strategy"]
    defaults = {("spec", "revisionHistoryLimit"): None, ("spec", "minReadySeconds"): 0, TEAM: None}
    assert not (await web.prepare(SetFields(fields=defaults | {strategy: {"type": "RollingUpdate"}}))).steps

    plan = await web.change(SetFields(fields={strategy: {"type": "Recreate"}}))
    assert (await cluster.get("deployment/web"))["spec"]["strategy"] == {"type": "Recreate"}
    await web.change(Undo(record=plan.undo))
    assert (await cluster.get("deployment/web"))["spec"]["strategy"] == usual

    token = await web.change(SetFields(fields={(*POD, "spec", "automountServiceAccountToken"): False}))
    assert (token.differences[0].before, token.differences[0].after) == (None, "false")


async def test_a_field_that_is_ignored_or_invalid_is_refused(cluster, rig):
    tolerant = NO_NODE | {"tolerations": [{"operator": "Exists"}]}
    await cluster.apply(
        cluster.manifest("web", pod=tolerant), cluster.manifest("statefulset/db", pod=NO_NODE)
    )
    web, db = rig.service(), rig.service("db", workload="statefulset/db")
    for service, fields, cause in (
        (db, {PAUSED: True}, "ignores spec.paused on StatefulSet db"),
        (db, {PAUSED: False}, "ignores spec.paused"),
        (web, {("spec", "pausd"): True, TEAM: "cart"}, "ignores spec.pausd"),
        (web, {("spec", "strategy"): {"typ": "Recreate"}}, "ignores spec.strategy.typ"),
        (web, {PAUSED: "yes"}, "Kubernetes refused"),
        (web, {TEAM: 5}, "Kubernetes refused"),
        (web, {(*POD, "metadata", "labels", "app"): None}, "Kubernetes refused"),
        (web, {(*POD, "spec", "tolerations", "0", "key"): "x"}, "Set it whole"),
        (web, {("spec", "replicas"): 2}, "Use scale"),
        (web, {(*TEAM[:-1], "kustomize.toolkit.fluxcd.io/name"): "apps"}, "which tool manages"),
    ):
        with pytest.raises(Refused, match=cause):
            await service.prepare(SetFields(fields=fields))


async def test_a_write_that_moves_no_generation_is_fenced_and_found(cluster, rig):
    await cluster.create("web", pod=NO_NODE, wait=False)
    web = rig.service()
    [step] = (await web.prepare(SetFields(fields={TEAM: "cart"}))).steps

    async def taken_over(intent):
        if len(intents) > 1:
            raise InterruptedError
        assert await web.writer.landed(step, frozen.operation, intent) == "no"

    frozen, intents = attempt(taken_over)
    with pytest.raises(InterruptedError):
        await web.writer.apply(step, frozen)
    assert "team" not in (await cluster.get("deployment/web"))["metadata"]["labels"]

    one, recorded = attempt()
    receipt = await web.writer.apply(step, one)
    assert (await web.writer.landed(step, one.operation, recorded[-1]))["generation"] == receipt["generation"]


async def test_owners_are_heeded(cluster, rig):
    flux = {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}
    helm = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "shop"},
    }
    await cluster.apply(workload(cluster, "flux", **flux), workload(cluster, "chart", **helm))
    change, owned = SetFields(fields={PAUSED: True}), rig.service("flux", emergency_pause=True)
    assert "Helm release shop" in (await rig.service("chart").prepare(change)).warnings[0]
    with pytest.raises(Owned) as refusal:
        await owned.prepare(change)
    assert refusal.value.can_pause

    plan = await owned.change(change, pause_sync=True)
    for record in (plan.undo, plan.resume):
        await owned.change(Undo(record=record))
    stored = await cluster.get("deployment/flux")
    assert "paused" not in stored["spec"]
    assert "kustomize.toolkit.fluxcd.io/reconcile" not in stored["metadata"]["annotations"]
