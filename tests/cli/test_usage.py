import json
import logging
import sys

import pytest
import yaml
from typer.testing import CliRunner

from backends.redaction import Redactor
from bot.app import log_format
from bot.cli.main import app
from bot.telemetry import current_operation
from tests.postgres import free_port
from tests.world import CONFIG


@pytest.fixture
def handrail(tmp_path, monkeypatch):
    """Anything that would be a traceback is raised."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log_format, "configure", lambda *_: None)  # it would replace pytest's handlers
    (tmp_path / "handrail.yaml").write_text(yaml.safe_dump(CONFIG))
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump(CONFIG) + "servces: {}\n")
    (tmp_path / "binary").write_bytes(b"\xff\xfe\x00")
    return lambda line, **environ: CliRunner().invoke(app, line.split(), env=environ, catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "environ", "words"),
    [
        ("srve", {}, "No such command"),
        ("demo --port 70000", {}, "65535"),
        ("serve --config none.yaml", {}, "Run `handrail init`"),
        ("--config bad.yaml doctor", {}, "servces"),
        ("audit --config bad.yaml verify", {}, "servces"),
        ("--config bad.yaml audit verify", {}, "servces"),
        ("sandbox --config .", {}, "cannot be read"),
        ("serve", {}, "Set SLACK_BOT_TOKEN"),
        ("serve", {"SLACK_BOT_TOKEN_FILE": "none"}, "Cannot read none"),
        ("doctor", {"SLACK_BOT_TOKEN_FILE": "binary"}, "is not text"),
        ("serve", {"HANDRAIL_LISTEN": "8080"}, "HANDRAIL_LISTEN is not an address"),
        ("doctor", {"HANDRAIL_LISTEN": "8080"}, "HANDRAIL_LISTEN is not an address"),
        ("sandbox", {"HANDRAIL_DATABASE_URL": "postgresql://127.0.0.1:1/x"}, "Give it its own"),
        ("init", {}, "--force"),
        ("init --config no/folder.yaml", {}, "a folder that exists"),
        ("init --config new.yaml --namespace Shop", {}, "not a Kubernetes name"),
        ("init --config new.yaml --approver @alice", {}, "Copy member ID"),
        ("manifest --url http://plain.example", {}, "public address"),
        ("manifest --command ops", {}, "like /ops"),
        ("audit export --since yesterdayish", {}, "is not a time"),
        ("audit export", {}, "There is no database"),
        ("audit verify --head xyz", {}, "--head takes a hash"),
        ("eval none.jsonl", {}, "none.jsonl"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(handrail, line, environ, words):
    result = handrail(line, **environ)
    assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr


def test_doctor_exits_0_or_1(handrail):
    assert handrail("doctor").exit_code == 0
    result = handrail("doctor", HANDRAIL_DATABASE_URL="sqlite:///no/folder.db")
    assert result.exit_code == 1 and "1 check failed" in result.stdout


@pytest.mark.parametrize(
    ("options", "file", "words"),
    [
        ("", "none", "no kubeconfig"),
        ("", "kubeconfig", "could not be reached"),
        ("--context b", "kubeconfig", "context"),
    ],
)
def test_init_without_a_cluster_exits_1_and_writes_nothing(handrail, tmp_path, options, file, words):
    kubeconfig = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "a", "user": {"token": "none"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    result = handrail(f"init --config new.yaml {options}", KUBECONFIG=file)
    assert result.exit_code == 1 and words in result.stderr and not (tmp_path / "new.yaml").exists()


def test_what_needs_no_config(handrail):
    assert handrail("--version").stdout.startswith("handrail 0.")
    assert json.loads(handrail("schema").stdout)["title"] == "handrail.yaml"
    assert handrail("manifest --link").stdout.startswith("https://api.slack.com/apps?")
    for url in ("https://bot.example/", "https://bot.example/slack/events"):
        settings = json.loads(handrail(f"manifest --url {url}").stdout)["settings"]
        assert settings["interactivity"]["request_url"] == "https://bot.example/slack/events"


@pytest.mark.parametrize("as_json", [True, False])
def test_a_logged_exception_has_its_operation_and_no_secret(as_json):
    secret = "our-own-" + "secret"
    try:
        raise RuntimeError(f"refused {secret}")
    except RuntimeError:
        record = logging.LogRecord("bot", logging.ERROR, "", 0, "Sent %s", (secret,), sys.exc_info())
    before = current_operation.set("abc123def456")
    line = log_format.Formatter(Redactor([], [secret]), as_json=as_json).format(record)
    current_operation.reset(before)
    assert "abc123def456" in line and "RuntimeError" in line and secret not in line
    assert not as_json or "\n" not in line
