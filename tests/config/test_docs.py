import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from bot.app.registry import built_in
from bot.config.loading import json_schema, parse

ROOT = Path(__file__).parents[2]
REGISTRY = built_in()


@pytest.mark.parametrize(
    ("name", "services"),
    [("docs/render.md", 2), ("docs/gitops.md", 3), ("manifests/handrail.example.yaml", 12)],
)
def test_examples_load_with_the_real_backends_and_fit_the_schema(name, services):
    text = (ROOT / name).read_text()
    if name.endswith(".md"):
        [text] = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert len(parse(text, REGISTRY).services) == services
    jsonschema.validate(YAML(typ="safe").load(text), json_schema(REGISTRY))
