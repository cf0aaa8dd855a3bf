import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from backends.contract import Refused
from backends.git.document import Document
from backends.git.formats import DesiredState, edit
from backends.git.settings import GitSource
from tests.backends.git.sync import render

DIGEST = "sha256:" + "a" * 64
PINNED = f"r.example/shop:v2@{DIGEST}"
KUSTOMIZATION, VALUES, MANIFEST = "kustomization.yaml", "values.yaml", "shop.yaml"
DEPLOYMENT = """\
kind: Service
apiVersion: v1
metadata: {name: shop}
---
# Our shop
kind: Deployment
apiVersion: apps/v1
metadata:
    name: shop
spec:
    template:
        spec:
            initContainers:
            -   {name: migrate, image: "r.example/shop:v1"}
            containers:
            -   name: proxy
                image: r.example/proxy:v1
            -   name: app
                image: r.example/shop:v1   # set by CI
"""


def edited(path, text, change, **source):
    what = {"replicas": change} if isinstance(change, int) else {"image": change}
    desired = DesiredState(
        kind="deployment", name="shop", namespace="prod", container=None, running="r.example/shop:v1", **what
    )
    return edit(text, path, GitSource(url="./ops", path=path, **source), desired)


ENTRY = "images:\n- name: r.example/shop\n"
CASES = [
    (
        KUSTOMIZATION,
        ENTRY + "  newTag: 'v1'  # CI\n\n# end\n",
        PINNED,
        ENTRY + f"  newTag: 'v2@{DIGEST}'  # CI\n\n# end\n",
    ),
    (
        KUSTOMIZATION,
        ENTRY + "  newTag: v1\n  digest: sha256:0\n",
        PINNED,
        ENTRY + f"  newTag: v2\n  digest: {DIGEST}\n",
    ),
    *(
        (
            KUSTOMIZATION,
            block + end,
            "r.example/shop:v2",
            f"{block}images:\n  - name: r.example/shop\n    newTag: v2\n{end}",
        )
        for block in (
            "components:\n- ../a\n# - ../b\n# - ../c\n",
            "components:\n  - ../a\n  # - ../b\n\n  # off for now\n  # - ../c\n",
            "components:\n# - ../b\n",
        )
        for end in ("", "\n")
    ),
    (
        KUSTOMIZATION,
        ENTRY + f"  digest: {DIGEST} # pin\n  newTag: v1\n",
        "r.example/shop:1.10",
        ENTRY + '  newTag: "1.10"\n',
    ),
    (KUSTOMIZATION, ENTRY + f"  newTag: v1\n  digest: {DIGEST}", "r.example/shop:v3", ENTRY + "  newTag: v3"),
    (KUSTOMIZATION, ENTRY + "  newTag: v1@sha256:0\n", PINNED, ENTRY + f"  newTag: v2@{DIGEST}\n"),
    (
        KUSTOMIZATION,
        "images:\n  - {name: app, newName: r.example/shop, newTag: v1}\n",
        PINNED,
        f"images:\n  - {{name: app, newName: r.example/shop, newTag: v2@{DIGEST}}}\n",
    ),
    (
        KUSTOMIZATION,
        "images:\n  - name: other\n# end\nkind: Kustomization",
        "r.example/shop:no",
        'images:\n  - name: other\n  - name: r.example/shop\n    newTag: "no"\n# end\nkind: Kustomization',
    ),
    (
        KUSTOMIZATION,
        "resources:\n- a.yaml # base\n",
        4,
        "resources:\n- a.yaml # base\nreplicas:\n  - name: shop\n    count: 4\n",
    ),
    (
        KUSTOMIZATION,
        "replicas: # none yet\nkind: K\n",
        4,
        "replicas: # none yet\n  - name: shop\n    count: 4\nkind: K\n",
    ),
    (KUSTOMIZATION, "replicas: []\n", 4, "replicas: [{name: shop, count: 4}]\n"),
    (
        KUSTOMIZATION,
        "namePrefix: sh\nreplicas:\n- count: 1\n  name: op\n",
        4,
        "namePrefix: sh\nreplicas:\n- count: 4\n  name: op\n",
    ),
    (
        VALUES,
        '# Zoë 🚀\nimage:\n  tag: "" # appVersion\n',
        PINNED,
        f'# Zoë 🚀\nimage:\n  tag: "v2@{DIGEST}" # appVersion\n',
    ),
    (
        VALUES,
        "image:\n  tag:\n  digest: # optional\nx: 1\n",
        PINNED,
        f"image:\n  tag: v2@{DIGEST}\n  digest: # optional\nx: 1\n",
    ),
    (VALUES, "image: {tag: &tag v1}\njob: *tag\n", "r.example/shop:v2", "image: {tag: &tag v2}\njob: *tag\n"),
    (VALUES, "image:\n  tag: >-\n    v1\nx: 1\n", "r.example/shop:v2", "image:\n  tag: v2\nx: 1\n"),
    (
        VALUES,
        "base: &b {replicaCount: 1}\n<<: *b\n",
        3,
        "base: &b {replicaCount: 1}\n<<: *b\nreplicaCount: 3\n",
    ),
    (MANIFEST, DEPLOYMENT, PINNED, DEPLOYMENT.replace("r.example/shop:v1", PINNED)),
    (MANIFEST, DEPLOYMENT, 3, DEPLOYMENT + "    replicas: 3\n"),
    (
        "shop.json",
        '{"kind": "Deployment", "metadata": {"name": "shop"}, "spec": {"paused": false}}',
        3,
        '{"kind": "Deployment", "metadata": {"name": "shop"}, "spec": {"paused": false, "replicas": 3}}',
    ),
]


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["unix", "windows"]
)
@pytest.mark.parametrize(("path", "before", "change", "after"), CASES)
def test_only_the_value_changes(path, before, change, after, save):
    assert edited(path, save(before), change) == save(after)
    assert edited(path, save(after), change) == save(after)


def test_named_values_paths():
    text = "apps:\n- a.b: {ref: r.example/shop:v1}\n"
    assert edited(VALUES, text, PINNED, values={"image": r"apps[0].a\.b.ref"}) == text.replace(
        "r.example/shop:v1", PINNED
    )
    assert edited(VALUES, "a: 1\n", 2, values={"replicas": "web.count"}) == "a: 1\nweb:\n  count: 2\n"


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        (VALUES, "tag: v1\n", "Set `git.values.tag`"),
        (VALUES, "t: &t v1\nimage: {tag: *t}\n", "shared through a YAML anchor"),
        (VALUES, "image: &i {tag: v1}\nworker: *i\n", "without changing something else"),
        (VALUES, "image: {tag: [v1]}\n", "not the kind of value"),
        (MANIFEST, DEPLOYMENT.replace("name: shop\n", "name: cart\n"), "has no deployment/shop"),
        (MANIFEST, DEPLOYMENT + "---\n" + DEPLOYMENT, "has 2 deployment/shop"),
        (MANIFEST, DEPLOYMENT.replace("shop:v1", "cart:v1"), "Set `container`"),
        (MANIFEST, "{{- if .Values.on }}\nkind: Deployment\n", "not plain YAML at line 1"),
        (KUSTOMIZATION, "", "is empty"),
        (KUSTOMIZATION, ENTRY + "- {name: b, newName: r.example/shop}\n", "several entries"),
    ],
)
def test_what_cannot_be_edited_safely_is_refused(path, text, words):
    with pytest.raises(Refused, match=words):
        edited(path, text, PINNED)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    tag=st.from_regex(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,8}", fullmatch=True)
    | st.sampled_from(["1e3", "007", "0x1F", "1_000", "2024-01-02", "1.2.3", "Null", "Y", "1234567"]),
    rest=st.dictionaries(
        st.sampled_from("abz"),
        st.none() | st.text("a: #-\n", max_size=6) | st.lists(st.integers(), max_size=2),
    ),
    flow=st.sampled_from([True, False, None]),
    indent=st.integers(2, 6),
)
def test_any_tag_reads_back_as_text_in_any_layout(tag, rest, flow, indent):
    before = {"image": {"tag": "old", **rest}, **rest}
    document = Document(yaml.safe_dump(before, default_flow_style=flow, indent=indent), VALUES)
    document.set((0, "image", "tag"), tag)
    document.set((0, "image", "more", "tag"), tag)
    assert yaml.safe_load(document.text) == {**rest, "image": {**rest, "tag": tag, "more": {"tag": tag}}}


@pytest.mark.cluster  # for the lab's kustomize and helm
@pytest.mark.parametrize("tool", ["kustomize", "helm"])
@pytest.mark.parametrize("image", [PINNED, "r.example/shop:1.10", "r.example/shop:1234567"])
async def test_the_real_tools_render_what_was_asked(tmp_path, tool, image):
    if tool == "kustomize":
        path, files = KUSTOMIZATION, {MANIFEST: DEPLOYMENT, KUSTOMIZATION: "resources: [shop.yaml]\n"}
    else:
        template = (
            DEPLOYMENT.replace("shop:v1", "shop:{{ .Values.image.tag }}")
            + "    replicas: {{ .Values.replicaCount }}\n"
        )
        chart = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"
        path, files = (
            VALUES,
            {
                "Chart.yaml": chart,
                "templates/shop.yaml": template,
                VALUES: "image:\n  tag: v1\nreplicaCount: 1\n",
            },
        )
    files[path] = edited(path, edited(path, files[path], image), 7)
    (tmp_path / "templates").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    [spec] = [
        each["spec"] for each in yaml.safe_load_all(await render(tmp_path)) if each["kind"] == "Deployment"
    ]
    pod = spec["template"]["spec"]
    assert [each["image"] for each in pod["initContainers"] + pod["containers"]] == [
        image,
        "r.example/proxy:v1",
        image,
    ]
    assert spec["replicas"] == 7


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "--upload-pack=x"},
        {"url": "ext::command"},
        {"url": "acme/ops"},
        {"url": "https://me@git.example/ops"},
        {"url": "http://git.example/ops", "token_env": "T"},
        {"branch": "+main"},
        {"branch": "a:b"},
        {"path": "../a.yaml"},
        {"path": "apps/shop"},
        {"path": "$app.yaml"},
        {"pull_request": True},
    ],
)
def test_bad_settings_are_refused(keys):
    with pytest.raises(ValidationError):
        GitSource(**{"url": "https://git.example/ops", "path": "a.yaml", **keys})


@pytest.mark.parametrize(
    "url", ["https://github.com/acme/ops/", "git@github.com:acme/ops.git", "ssh://git@github.com/acme/ops"]
)
def test_github_is_told_from_the_address(url):
    source = GitSource(url=url, path="a.yaml")
    assert (source.api, source.slug) == ("https://api.github.com", "acme/ops")
