import json

import pytest

from backends.git import parsing
from backends.git.excerpt import excerpt
from backends.git.programs import BuildFailed

MANIFESTS = """\
kind: Secret
metadata: {name: keys}
stringData:
  name: hunter2
---
kind: Deployment
metadata:
  name: shop
  annotations: {token: hunter2}
spec:
  containers:
  - name: proxy
    image: proxy:v0
  - args: [--password, hunter2]
    env:
    - name: PASSWORD
      value: hunter2
    image: shop:v1
    name: app
"""


def test_the_context_says_whose_line_it_is_and_no_more():
    assert excerpt("a.yaml", MANIFESTS, MANIFESTS.replace("v1", "v2")).splitlines()[2:] == [
        "@@ line 18 @@",
        " kind: Deployment",
        " metadata:",
        "   name: shop",
        " spec:",
        "   containers:",
        "   - …",
        "-    image: shop:v1",
        "+    image: shop:v2",
        "     name: app",
    ]


def test_of_a_file_on_one_line_only_the_value_is_shown():
    line = json.dumps({"password": "hunter2", "image": "shop:v1", "more": "x" * 300})
    assert excerpt("a.json", line, line.replace("v1", "v2")).splitlines()[3:] == [
        '-{…, "image": "shop:v1", …}',
        '+{…, "image": "shop:v2", …}',
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("image: {db: hunter2, tag: v1} # hunter2", ["+image: {…, tag: v2}"]),
        (
            "image: # hunter2\n  name: shop # hunter2\n  tag: 'v1' # it's hunter2",
            [" image:", "   name: shop", "+  tag: 'v2'"],
        ),
        ("a: {b: it's hunter2, tag: v1} # it's, hunter2", ["+a: {…, tag: v2}"]),
        ('a: {b: "x, name: hunter2 # }", tag: v1, c: [hunter2]}', ["+a: {…, tag: v2, …}"]),
        (
            "- {name: app, image: 'shop:v1', env: [{name: A, value: hunter2}]}",
            ["+- {name: app, image: 'shop:v2', …}"],
        ),
        ('{"a":{"b":"hunter2","tag":"v1"},"c":{"name":"hunter2"}}', ['+{"a":{…,"tag":"v2"},…}']),
        (
            '{\n "name": "shop", "b": "hunter2",\n "tag": "v1", "c": "hunter2"\n}',
            [" {", '  "name": "shop", …,', '+ "tag": "v2", …'],
        ),
        ("a: {b: {c: hunter2,\n  name: hunter2}, tag: v1}", [" a: {b: {…,", "+  …}, tag: v2}"]),
        ("metadata: {name: shop, labels: {a: hunter2}}\ntag: v1", [" metadata: {name: shop, …}", "+tag: v2"]),
    ],
)
def test_comments_and_other_values_are_left_out_in_every_style(text, shown):
    lines = excerpt("a.yaml", text, text.replace("v1", "v2")).splitlines()[3:]
    assert [line for line in lines if line[0] != "-"] == shown and "hunter2" not in str(lines)


def test_lines_that_only_move_are_left_out():
    before, after = "digest: abc\nlogin: hunter2\n", "login: hunter2\ntag: v2\n"
    assert excerpt("a.yaml", before, after).splitlines()[3:] == ["-digest: abc", "+tag: v2"]


@pytest.mark.parametrize(
    "text",
    [
        "[" * 200 + "]" * 200,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    ],
    ids=["deep", "circular", "multiplying"],
)
def test_yaml_past_the_limits_is_refused(text):
    with pytest.raises(BuildFailed, match="more than 1,000,000 values or 100 levels"):
        parsing.documents(text, "a.yaml")
