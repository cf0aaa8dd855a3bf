import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from backends import kubernetes
from backends.git import with_git
from backends.render import BEX, RENDER
from bot.config.loading import json_schema, parse

ROOT = Path(__file__).parents[2]
KINDS = {"kubernetes": with_git(kubernetes.KIND), "render": RENDER, "bex": BEX}


@pytest.mark.parametrize(
    ("name", "services"),
    [("docs/render.md", 2), ("docs/gitops.md", 3), ("manifests/handrail.example.yaml", 12)],
)
def test_examples_load_with_the_real_backends_and_fit_the_schema(name, services):
    text = (ROOT / name).read_text()
    if name.endswith(".md"):
        [text] = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert len(parse(text, KINDS).services) == services
    jsonschema.validate(YAML(typ="safe").load(text), json_schema(KINDS))
