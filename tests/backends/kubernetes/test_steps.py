import json

import pytest

from backends.contract import Deploy, Refused, Scale, Stale, Unclear, Unreachable
from backends.kubernetes.api import JSON_PATCH
from tests.backends.kubernetes.rig import NO_NODE, attempt
from tests.lab.cluster import eventually


class Died(Exception):
    pass


@pytest.fixture
async def web(cluster, rig):
    await cluster.apply(cluster.manifest("web", pod=NO_NODE), server_side=True)
    return rig.service()


def break_writes(monkeypatch, rig, error, *, after):
    """Let `after` writes through, then fail each one before it is sent."""
    write, sent = rig.backend.api.write, []

    async def failing(*args):
        if len(sent) >= after:
            raise error
        sent.append(args)
        return await write(*args)

    monkeypatch.setattr(rig.backend.api, "write", failing)


async def test_a_plan_goes_stale_on_an_edit_but_not_on_a_new_count(cluster, web):
    plan = await web.prepare(Deploy(revision="v2"))
    await cluster.kubectl("scale", "deployment/web", "--replicas=3")
    receipts = await web.apply(plan)
    assert (await cluster.tag_of("web"), await cluster.replicas_of("web")) == ("v2", 3)

    later, count = await web.prepare(Deploy(revision="v3")), await web.prepare(Scale(replicas=5))
    await cluster.kubectl("set", "env", "deployment/web", "A=b")
    for stale in (later, count):
        with pytest.raises(Stale, match="pod template"):
            await web.apply(stale)
    status = await web.change_status(plan, receipts)
    assert (status.state, "with kubectl" in status.detail) == ("superseded", True)

    later, manifest = await web.prepare(Deploy(revision="v3")), await cluster.get("deployment/web")
    await cluster.kubectl("delete", "deployment/web")
    await cluster.apply(manifest | {"metadata": {"name": "web"}})
    with pytest.raises(Stale, match="made again"):
        await web.apply(later)
    assert (await cluster.tag_of("web"), await cluster.replicas_of("web")) == ("v2", 3)


async def test_an_observation_from_before_the_write_is_only_pending(web):
    earlier, plan = await web.observe(), await web.prepare(Deploy(revision="v2"))
    assert (await web.writer.change_status(plan.goal, await web.apply(plan), earlier)).state == "pending"


async def test_a_worker_that_wakes_after_a_takeover_cannot_write(cluster, web):
    (step,) = (await web.prepare(Deploy(revision="v2"))).steps
    answers = []

    async def frozen(intent):
        if answers:
            raise Died  # the lease is gone
        answers.append(await web.writer.landed(step, one.operation, intent))

    one, _ = attempt(frozen)
    with pytest.raises(Died):
        await web.writer.apply(step, one)
    assert (answers, await cluster.tag_of("web")) == (["no"], "v1")
    await web.writer.apply(step, attempt()[0])
    assert await cluster.tag_of("web") == "v2"


async def test_a_status_update_is_retried_with_a_new_intent(cluster, web):
    (step,) = (await web.prepare(Deploy(revision="v2"))).steps

    async def interfere(_):
        if len(intents) == 1:
            await cluster.kubectl("label", "deployment/web", "team=shop")

    one, intents = attempt(interfere)
    await web.writer.apply(step, one)
    assert intents[0]["resourceVersion"] != intents[-1]["resourceVersion"]
    assert await cluster.tag_of("web") == "v2"


async def test_a_lost_write_is_unknown_once_someone_else_has_written(cluster, rig, web, monkeypatch):
    (step,) = (await web.prepare(Deploy(revision="v2"))).steps
    one, intents = attempt()
    with monkeypatch.context() as patched:
        break_writes(patched, rig, Unclear("lost"), after=0)
        with pytest.raises(Unclear):
            await web.writer.apply(step, one)
    await cluster.set_image("web", "v3")
    assert await web.writer.landed(step, one.operation, intents[-1]) == "unknown"


@pytest.mark.parametrize("failure", [None, Died(), Unreachable("down")], ids=["clean", "crash", "outage"])
async def test_the_teams_next_apply_works(cluster, rig, web, monkeypatch, failure):
    plan = await web.prepare(Deploy(revision="v2"))
    one, intents = attempt()
    write = rig.backend.api.write

    async def fail_the_second_patch(*args):
        if failure and JSON_PATCH in args:
            raise failure
        return await write(*args)

    with monkeypatch.context() as patched:
        patched.setattr(rig.backend.api, "write", fail_the_second_patch)
        try:
            receipt = await web.writer.apply(plan.steps[0], one)
        except Died:
            patched.undo()
            receipt = await web.writer.landed(plan.steps[0], one.operation, intents[-1])
    assert (await web.change_status(plan, [receipt])).state == "live"
    if failure is None:
        await web.change(Scale(replicas=2))

    await cluster.apply(cluster.manifest("web", "v3", pod=NO_NODE), server_side=True)
    assert (await cluster.image_of("web"), await cluster.replicas_of("web")) == (cluster.image("v3"), 1)
    await web.change(Deploy(revision="v2"))
    await cluster.apply(cluster.manifest("web", "v1", pod=NO_NODE))
    assert await cluster.image_of("web") == cluster.image("v1")


async def test_helm_gets_a_warning_and_its_next_upgrade_works(cluster, rig, tmp_path):
    manifest = cluster.manifest("web", "{{ .Values.tag }}", pod=NO_NODE)
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/web.yaml").write_text(json.dumps(manifest, indent=1))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    await cluster.helm("install", "shop", tmp_path, "--set", "tag=v1")
    web = rig.service()
    assert (await web.observe()).live.version.tool == "helm"
    assert "Helm release shop" in (await web.change(Deploy(revision="v2"))).warnings[0]
    await web.change(Scale(replicas=2))
    await cluster.helm("upgrade", "shop", tmp_path, "--set", "tag=v3")
    assert await cluster.image_of("web") == cluster.image("v3")
    assert (await web.observe()).live.version.tool == "helm"


async def test_admission_is_heard_at_preview(cluster, web):
    name, api = cluster.namespace, "admissionregistration.k8s.io/v1"
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["deployments"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    check = {
        "expression": "!object.spec.template.spec.containers[0].image.contains(':v3')",
        "message": "no v3",
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [check],
    }
    specs = {
        "ValidatingAdmissionPolicy": policy,
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    await cluster.apply(
        *({"apiVersion": api, "kind": k, "metadata": {"name": name}, "spec": s} for k, s in specs.items())
    )
    try:
        await cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/warn=restricted")

        async def refusal():
            try:
                await web.prepare(Deploy(revision="v3"))
            except Refused as error:
                return str(error)

        assert "no v3" in await eventually(refusal)
        assert "would violate PodSecurity" in (await web.prepare(Deploy(revision="v2"))).warnings[0]
    finally:
        await cluster.kubectl("delete", ",".join(specs), name)
    assert await cluster.tag_of("web") == "v1"
