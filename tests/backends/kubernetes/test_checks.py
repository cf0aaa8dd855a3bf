import json
from datetime import timedelta

import pytest

from backends.contract import Deploy, PromoteCanary, Refused, Restore, Scale, StartCanary
from backends.kubernetes.permissions import RULES, role_rules
from tests.backends.kubernetes.rig import NO_NODE, Rig, config_map, hpa
from tests.backends.kubernetes.test_watch import watching


@pytest.fixture
async def limited(cluster, tmp_path):
    """Makes the backend under a service account that has only the given rules."""
    made = []

    async def make(rules):
        rbac, named = {"apiVersion": "rbac.authorization.k8s.io/v1"}, {"metadata": {"name": "bot"}}
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "bot"},
            "subjects": [{"kind": "ServiceAccount", "name": "bot", "namespace": cluster.namespace}],
        }
        await cluster.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", **named},
            {**rbac, "kind": "Role", **named, "rules": rules},
            {**rbac, "kind": "RoleBinding", **named, **binding},
        )
        made.append(Rig(cluster, await cluster.kubeconfig_for("bot", tmp_path / "kubeconfig")))
        return made[-1]

    yield make
    for rig in made:
        await rig.backend.close()


def test_no_rule_reaches_secrets_or_exec():
    assert not {rule.resource for rule in RULES} & {"*", "secrets", "pods/exec", "pods/attach"}


async def test_the_published_rules_are_enough(cluster, limited):
    uses = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    await cluster.apply(
        config_map("settings"), cluster.manifest("web", container=uses), hpa(low=1), cluster.service("web")
    )
    rig = await limited(role_rules())
    web = rig.service()
    good = (await web.settled()).live.version
    assert [each for each in await rig.backend.check([rig.target()]) if not each.ok] == []
    assert (await web.binding.logs.read(timedelta(hours=1), 1000)).streams[0].lines
    async with watching(rig, rig.target()) as latest:
        assert latest["web"].autoscaler == "HPA web (1 to 4)"
    for change in (StartCanary(revision="v2", count=1), PromoteCanary(), Scale(replicas=2)):
        await web.change(change)
    assert (await web.change(Restore(version=good))).warnings == ()
    assert "handrail" not in [
        each["manager"] for each in (await cluster.get("hpa/web"))["metadata"]["managedFields"]
    ]


async def test_a_missing_permission_fails_only_what_needs_it(cluster, limited):
    await cluster.apply(
        cluster.manifest("web", pod=NO_NODE), cluster.manifest("dark", "localhost:1/x:v1", pod=NO_NODE)
    )
    needless = ("horizontalpodautoscalers", "events", "configmaps", "scaledobjects")
    rig = await limited([rule for rule in role_rules() if rule["resources"][0] not in needless])
    web = rig.service()
    await web.change(Deploy(revision="v2"))
    async with watching(rig, rig.target()) as latest:
        assert latest["web"].live.version.revision == "v2"
    assert (await web.observer.explain(None)).events == ()
    with pytest.raises(Refused, match=r"lacks a permission.*horizontalpodautoscalers"):
        await web.prepare(Scale(replicas=2))

    findings = await rig.backend.check([rig.target(name) for name in ("web", "wbe", "dark")])
    fixes = [each.fix for each in findings if not each.ok]
    lacking = [json.loads(fix[fix.index("{") :])["resources"][0] for fix in fixes[:3]]
    assert (sorted(lacking), len(fixes)) == (sorted(needless[:3]), 5)
    assert ("deployment/web" in fixes[3], "immutable_tags" in fixes[4]) == (True, True)


async def test_a_namespace_with_no_rights_is_one_failure(limited):
    rig = await limited([{"apiGroups": [""], "resources": ["endpoints"], "verbs": ["get"]}])
    [failed] = [
        each for each in await rig.backend.check([rig.target("web"), rig.target("db")]) if not each.ok
    ]
    assert f"{rig.cluster.namespace} to `rbac.namespaces`" in failed.fix
