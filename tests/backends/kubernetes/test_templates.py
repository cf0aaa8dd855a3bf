import re

import pytest
from pydantic import ValidationError

from backends.contract import Target, Version
from backends.kubernetes import KIND
from backends.kubernetes.differences import differences
from backends.kubernetes.location import Location
from backends.kubernetes.merge import carry_edits
from backends.kubernetes.snapshots import Templates
from backends.kubernetes.templates import RESTARTED_AT, config_fingerprint, with_annotation


def template(*others, **app):
    return {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "app", "image": "x:v1", **app}, *others]},
    }


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def limits(**values):
    return {"limits": values}


SECRET = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}]
PROXY = {"name": "proxy", "image": "p:1"}
HTTP, TCP = {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}
MERGES = {  # the live release as it went out, as it is now, the target, and the result
    "added": ({}, {"env": env(B="1")}, {"env": env(A="1")}, {"env": env(A="1", B="1")}),
    "removed": ({"env": env(A="1", C="1")}, {}, {"env": env(A="1", B="1")}, {"env": env(B="1")}),
    "the release's own": ({"env": env(A="1")}, {"env": env(A="1", B="1")}, {}, {"env": env(B="1")}),
    "both changed": ({"env": env(A="2")}, {"env": SECRET}, {"env": env(A="1")}, {"env": SECRET}),
    "neighbours": (
        *({"resources": limits(cpu=cpu, memory=memory)} for cpu, memory in ("21", "29", "11", "19")),
    ),
    "args are whole": ({"args": ["a"]}, {"args": ["a", "b"]}, {"args": ["c"]}, {"args": ["a", "b"]}),
    "a probe keeps the target's handler": (
        *(
            {"livenessProbe": probe}
            for probe in (HTTP, HTTP | {"timeoutSeconds": 9}, TCP, TCP | {"timeoutSeconds": 9})
        ),
    ),
    "a probe never has two handlers": (
        *(
            {"livenessProbe": probe}
            for probe in (HTTP, {"httpGet": {"port": 81}}, TCP, {"httpGet": {"port": 81}})
        ),
    ),
}


@pytest.mark.parametrize("case", MERGES)
def test_edits_are_carried_over(case):
    *sides, expected = (template(**app) for app in MERGES[case])
    assert carry_edits(*sides) == expected


def test_an_edited_container_that_the_target_lacks_stays_whole():
    edited = template(PROXY | {"args": ["-v"]})
    assert carry_edits(template(PROXY), edited, template()) == edited
    assert carry_edits(template(PROXY), template(PROXY), template()) == template()


def test_an_edit_inside_a_block_that_the_target_lacks_keeps_the_block_valid():
    base, edited = ({"lifecycle": {"preStop": {"httpGet": {"port": 80, "path": path}}}} for path in "ab")
    assert carry_edits(template(**base), template(**edited), template()) == template(**edited)


def test_a_restart_is_not_an_edit():
    restarted = with_annotation(template(), RESTARTED_AT, "now")
    target = with_annotation(template(args=["old"]), RESTARTED_AT, "then")
    assert carry_edits(template(), restarted, target) == target
    assert config_fingerprint(restarted, "app") == config_fingerprint(template(image="x:v2"), "app")
    assert differences(template(), restarted, "app") == ()


def test_literal_values_are_compared_but_hidden():
    def probe(value):
        return {"httpGet": {"port": 80, "httpHeaders": env(Key=value)}}

    before = template(env=env(A="private-1", B="private-2", C="private-3"), readinessProbe=probe("private-4"))
    after = template(
        PROXY | {"env": env(D="private-5")},
        env=SECRET + env(B="private-6", C="private-3"),
        readinessProbe=probe("private-7"),
    )
    assert [(each.field, each.before, each.after) for each in differences(before, after, "app")] == [
        ("proxy: image", None, "p:1"),
        ("env A", "(hidden)", "from Secret db/url"),
        ("env B", "(hidden)", "(hidden, changed)"),
        ("proxy: env D", None, "(hidden)"),
        ("readinessProbe.httpGet.httpHeaders Key", "(hidden)", "(hidden, changed)"),
    ]


@pytest.mark.parametrize(
    ("workload", "ours", "theirs"),
    [
        ("web", "web-5d9c7b6f4-x2x4z", "web-worker-x2x4z"),
        ("deploy/web", "web-handrail-canary-5d9c7b6f4-x2x4z", "web-api-5d9c7b6f4-x2x4z"),
        ("StatefulSet/a.b", "a.b-12", "axb-12"),
        ("ds/web", "web-x2x4z", "web-5d9c7b6f4-x2x4z"),
        ("w" * 52, "w" * 52 + "-5d9c7x2x4z", "w" * 52 + "-api-5x2x4z"),
    ],
)
def test_the_pod_pattern(workload, ours, theirs):
    pattern = Location.of(Target("web", "test", KIND.placement(workload=workload))).pod_pattern
    assert (bool(re.fullmatch(pattern, ours)), bool(re.fullmatch(pattern, theirs))) == (True, False)


@pytest.mark.parametrize(
    "keys", [{"workload": "job/x"}, {"workload": "a/b/c"}, {"namespace": "Shop"}, {"canary": "sts/x"}]
)
def test_bad_placements(keys):
    with pytest.raises(ValidationError, match="is not a"):
        KIND.placement(**keys)


@pytest.mark.parametrize(
    ("base", "other", "field", "result"),
    [
        ({"env": env(A="1", B="1")}, {"env": env(A="2", B="2")}, "env A", {"env": env(A="2", B="1")}),
        ({"env": env(A="1", B="1")}, {}, "env A", {"env": env(B="1")}),
        ({}, {"env": env(A="2", B="2")}, "env B", {"env": env(B="2")}),
        ({"env": env(A="1")}, {"env": SECRET}, "env A", {"env": SECRET}),
        (
            {"resources": limits(cpu="1", memory="1")},
            {"resources": limits(cpu="2", memory="2")},
            "resources.limits.cpu",
            {"resources": limits(cpu="2", memory="1")},
        ),
    ],
)
def test_a_blend_takes_only_the_named_field(base, other, field, result):
    def version(app):
        return Version(
            revision="v1", artifact="x:v1", snapshot={"template": template(**app), "container": "app"}
        )

    blended = Templates().blend(version(base), {field: version(other)})
    assert blended.snapshot["template"] == template(**result)
