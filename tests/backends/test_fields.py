"""The rules that Kubernetes and the demo share, and the demo's own handling of SetFields."""

import pytest
from pydantic import ValidationError

from backends.contract import Deploy, Owned, Refused, Restore, SetFields, Stale, Target, Undo
from backends.demo import DemoPlacement, DemoPlatform
from backends.testing import apply, carry_out
from tests.backends.virtual_time import VirtualClock

PAUSED, TEAM = ("spec", "paused"), ("metadata", "labels", "team")
POD = ("spec", "template")
NOTE = (*POD, "metadata", "annotations", "example.com/note")


@pytest.fixture
def platform():
    return DemoPlatform(VirtualClock(), startup=0)


@pytest.fixture
def shop(platform):
    return platform.bind(Target("shop", "production", DemoPlacement()))


def test_the_change_survives_json_and_takes_only_json():
    change = SetFields(fields={NOTE: "a,b", PAUSED: True, TEAM: None})
    assert SetFields.model_validate_json(change.model_dump_json()) == change
    for fields in ({PAUSED: float("nan")}, {PAUSED: object()}, {"spec.paused": True}):
        with pytest.raises(ValidationError):
            SetFields(fields=fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "has no name"),
        ({(): 1}, "has no name"),
        ({("spec", "replicas"): 9}, "Use scale"),
        ({(*POD, "spec", "containers"): []}, "Use deploy"),
        ({(*POD, "spec", "initContainers", "0", "image"): "x"}, "Use deploy"),
        ({(*NOTE[:-1], "kubectl.kubernetes.io/restartedAt"): "now"}, "Use restart"),
        ({("spec",): {"replicas": 9}}, "one by one"),
        ({(*POD, "spec"): None}, "one by one"),
        ({("metadata", "labels"): None}, "one by one"),
        ({(*POD, "metadata", "labels"): {}}, "one by one"),
        ({("metadata", "labels", "handrail/operation"): "x"}, "Handrail's own"),
        ({(*NOTE[:-1], "handrail/rollback-barrier"): None}, "Handrail's own"),
        ({("metadata", "name"): "x"}, "identity or status"),
        ({("metadata", "finalizers"): []}, "identity or status"),
        ({("spec", "selector", "matchLabels", "app"): "x"}, "identity or status"),
        ({("status", "replicas"): 1}, "identity or status"),
        ({("spec", "strategy"): {}, ("spec", "strategy", "type"): "Recreate"}, "Set only one"),
        ({("spec", "pausd"): False}, "ignores spec.pausd"),
        ({PAUSED: "yes"}, "true or false"),
    ],
)
async def test_what_may_not_be_set_is_refused(shop, fields, cause):
    with pytest.raises(Refused, match=cause):
        await shop.prepare(SetFields(fields=fields))


async def test_a_pause_stops_deploys_and_false_is_the_same_as_absent(shop):
    assert not (await shop.prepare(SetFields(fields={PAUSED: False}))).steps
    plan, _ = await carry_out(shop, SetFields(fields={PAUSED: True}))
    assert (plan.before, plan.after, plan.verify) == ("paused: false", "paused: true", "write")
    for change in (Deploy(revision="v2"), SetFields(fields={NOTE: "x"})):
        with pytest.raises(Refused, match="is paused"):
            await shop.prepare(change)
    plan, _ = await carry_out(shop, SetFields(fields={PAUSED: False}))
    assert (plan.before, plan.after) == ("paused: true", "paused: false")
    await carry_out(shop, Deploy(revision="v2"))


async def test_a_template_field_rolls_out_hidden_and_goes_back(platform, shop):
    first = platform.observe("shop").live.version
    assert "fields" not in first.snapshot
    plan, seen = await carry_out(shop, SetFields(fields={NOTE: "hunter2", TEAM: "cart"}))
    assert (plan.verify, plan.version.rollout) == ("rollout", seen.live.version.rollout)
    assert plan.after == "pod annotation example.com/note (hidden), label team: cart"
    assert "hunter2" not in str((plan.differences, shop.observer.compare(first, seen.live.version)))
    assert not (await shop.prepare(Restore(version=first, keep_edits_since=first))).steps
    _, seen = await carry_out(shop, Undo(record=plan.undo))
    assert (seen.live.version.rollout, platform.workload("shop").value_at(TEAM)) == (first.rollout, None)


async def test_a_long_change_has_a_short_text(shop):
    plan = await shop.prepare(SetFields(fields={(*TEAM[:-1], key): "x" for key in "abcde"}))
    assert (plan.after, len(plan.differences)) == ("label a: x, label b: x, label c: x and 2 more", 5)


async def test_an_owner_must_be_paused_first(platform, shop):
    platform.set_owner("shop", owner="Argo CD application shop", can_pause=True)
    change = SetFields(fields={PAUSED: True})
    with pytest.raises(Owned):
        await shop.prepare(change)
    plan = await shop.prepare(change, pause_sync=True)
    await apply(shop, plan)
    assert [write.kind for write in platform.writes] == ["pause", "fields"]
    platform.set_fields("shop", fields={PAUSED: False})
    with pytest.raises(Stale):
        await shop.prepare(Undo(record=plan.undo))
