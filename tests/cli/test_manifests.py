"""The generated files in manifests/ are current. `make manifests` runs this module to write them again."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import yaml

from backends.kubernetes.permissions import chart_rules
from bot.app.registry import built_in
from bot.config.loading import json_schema
from bot.sandbox.web_api import SCOPES as SANDBOX_SCOPES
from bot.slack.manifest import OPTIONAL_SCOPES, SCOPES, creation_link, manifest

ROOT = Path(__file__).parents[2]
GENERATED = {
    "slack-socket-mode.json": manifest,
    "slack-http.json": lambda: manifest(request_url="https://handrail.example.com/slack/events"),
    "handrail.schema.json": lambda: json_schema(built_in()),
    "chart/rules.json": chart_rules,
}


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_file_is_current(name):
    assert json.loads((ROOT / "manifests" / name).read_text()) == GENERATED[name](), "run `make manifests`"


def test_the_schema_is_one_and_catches_a_misspelt_key():
    schema = json_schema(built_in())
    jsonschema.Draft202012Validator.check_schema(schema)
    config = yaml.safe_load((ROOT / "manifests/handrail.example.yaml").read_text())
    config["defaults"]["aprovers"] = []
    with pytest.raises(jsonschema.ValidationError, match="aprovers"):
        jsonschema.validate(config, schema)


def test_only_the_http_manifest_has_addresses():
    url = "https://bot.example.com/slack/events"
    over_socket, over_http = manifest(), manifest(request_url=url)
    assert over_socket["settings"]["socket_mode_enabled"] and "https://" not in json.dumps(over_socket)
    assert not over_http["settings"]["socket_mode_enabled"] and json.dumps(over_http).count(url) == 3


def test_the_link_carries_the_manifest():
    [carried] = parse_qs(urlsplit(creation_link("/deploy")).query)["manifest_json"]
    assert json.loads(carried) == manifest("/deploy")


def test_every_scope_is_documented_and_known_to_the_sandbox():
    documented = set(re.findall(r"`(\w+:\w+|commands)`", (ROOT / "docs/slack.md").read_text()))
    assert documented == {*SCOPES, *OPTIONAL_SCOPES, "connections:write"}
    assert {*SCOPES, *OPTIONAL_SCOPES} == set(SANDBOX_SCOPES)


def test_every_key_of_the_config_is_documented():
    pages = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("configuration", "kubernetes", "render", "gitops")
    )
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", pages))))
    schema = json_schema(built_in())
    keys = {key for block in (schema, *schema["$defs"].values()) for key in block.get("properties", ())}
    assert keys - words == set()


def test_the_chart_has_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((ROOT / "manifests/chart/Chart.yaml").read_text())["appVersion"] == version


def test_constraints_pin_every_dependency_and_nothing_else():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    def names(requirements):
        return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", each)[0].lower()) for each in requirements}

    assert names([*project["dependencies"], *project["optional-dependencies"]["dev"]]) <= names(lines)


if __name__ == "__main__":
    for name, make in GENERATED.items():
        (ROOT / "manifests" / name).write_text(json.dumps(make(), indent=2) + "\n")
