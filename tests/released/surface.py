"""Reads the public surface from outside. make.py stores what the release gives, and tests compare today's."""

import asyncio
import csv
import json
from datetime import datetime
from enum import EnumType
from pathlib import Path

import typer
from ruamel.yaml import YAML
from typer.testing import CliRunner

from bot.cli.main import app
from tests.released.installation import ENVIRON
from tests.released.schemas import resolved

ROOT = Path(__file__).parents[2]
AGENT_TOKEN = "agent-token-for-tests"
FIXABLE = {
    "resources": {"memory": {"max": "4Gi"}, "cpu": {"max": 4}},
    "settings": {"NEW_CART": [True, False], "POOL_SIZE": {"min": 1, "max": 50}},
}
# The entries that say how a text was read.
READINGS = ("requested", "read", "refused", "asked", "declined", "locked", "unlocked", "incident", "note")


def handrail(*arguments):
    """The command's output. It runs in this process, which saves a second of imports."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=ENVIRON, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


async def audit_command(folder, config, *arguments):
    (path := folder / "handrail.yaml").write_text(json.dumps(config))
    # In a thread, because the command starts an event loop of its own.
    return await asyncio.to_thread(handrail, "audit", *arguments, "--config", path)


async def verified_audit_entries(installation):
    folder, config = installation.world.folder, installation.config
    said = await audit_command(folder, config, "verify", "--head", installation.audit_head)
    assert "is whole" in said and "not keyed" not in said
    return [json.loads(line) for line in (await audit_command(folder, config, "export")).splitlines()]


async def audit_columns(folder, config):
    sheet = await audit_command(folder, config, "export", "--format", "csv")
    lines = await audit_command(folder, config, "export")
    return {"csv": next(csv.reader(sheet.splitlines())), "jsonl": list(json.loads(lines.splitlines()[0]))}


def config_schema():
    return resolved(json.loads(handrail("schema")))


def command_line(command=None, name="handrail"):
    """Each command's flags and arguments as a JSON Schema, so that one comparison serves both."""
    command, properties, required = command or typer.main.get_command(app), {}, []
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        value = {"type": "boolean" if getattr(parameter, "is_flag", False) else "string"}
        if isinstance(choices := parameter.type_descriptor.annotation, EnumType):
            value["enum"] = [choice.value for choice in choices]
        if parameter.multiple:
            value = {"anyOf": [value, {"type": "array", "items": value}]}
        properties |= dict.fromkeys(spellings, value)
        required += spellings[:1] if parameter.required else []
    found = {name: {"properties": properties, "required": required}}
    for word, subcommand in getattr(command, "commands", {}).items():
        found |= command_line(subcommand, f"{name} {word}")
    return found


def chart_values():
    return YAML(typ="safe").load(ROOT / "manifests/chart/values.yaml")


def chart_schema():
    return resolved(json.loads((ROOT / "manifests/chart/values.schema.json").read_text("utf-8")))


async def start(world):
    """With every route switched on. `world` must take Slack's events over HTTP."""
    world.environ |= ENVIRON | {"AGENT_TOKEN": AGENT_TOKEN}
    agent = {"token_env": "AGENT_TOKEN", "environments": ["production"]}
    for environment in ("production", "staging"):
        world.platform.schedule("invoices", environment)
    await world.start(
        # The sandbox answers 404 there, which is enough for `silence` to be offered and read.
        alerts={"channel": "C0OPS00000", "alertmanager": {"url": f"{world.slack.state.origin}/absent"}},
        mcp={"channel": "C0OPS00000", "clients": {"agent": agent}},
        services={"invoices": {"settings": {"REGION": ["eu", "us"]}}, "web": FIXABLE, "worker": {}},
        groups={"orders": {"services": ["worker", "web"]}},
        pipelines={"everywhere": {"waves": [["staging"], ["production"]]}},
    )


async def routes(world, requests):
    """The status that each of "GET /healthz" and the like gets with no credentials."""
    found = {}
    for request in requests:
        method, path = request.split()
        answer = await world.http.request(method, path.format(service="checkout"), json={})
        found[request] = answer.status_code
    return found


async def mcp_tools(world):
    answer = await world.http.post(
        "/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        headers={"Authorization": f"Bearer {AGENT_TOKEN}", "Accept": "application/json, text/event-stream"},
        timeout=60,
    )
    return {
        tool["name"]: {
            "read_only": tool["annotations"]["readOnlyHint"],
            "input": resolved(tool["inputSchema"]),
            "output": resolved(tool["outputSchema"]),
        }
        for tool in answer.raise_for_status().json()["result"]["tools"]
    }


async def chat(world, texts):
    """What each text is taken to mean, by the audit log. For one that leaves no entry, by its answer."""
    found, seen = {}, 0
    for text in texts:
        asked = await world.slack.say("bob", "#ops", f"@Handrail {text}")
        answer = await world.slack.wait_for(channel="#ops", after=asked)
        await world.quiet()
        entries = await world.audit()
        readings = [each for each in entries[seen:] if each.event in READINGS]
        found[text] = _meaning(readings[0], answer) if readings else {"answer": answer.text.splitlines()[0]}
        if len(members := [f"{each.service} in {each.environment}" for each in readings]) > 1:
            found[text]["members"] = members
        seen = len(entries)
    return found


def _meaning(entry, answer):
    detail = json.loads(entry.detail)
    if "arguments" in detail:  # whether policy or the platform then refused the call does not matter here
        given = {name: value for name, value in detail["arguments"].items() if value is not None}
        return {"action": entry.action, "arguments": given, "by": detail["by"]}
    meaning = {
        "event": entry.event,
        "action": entry.action,
        "service": entry.service,
        "environment": entry.environment,
        **{name: detail.get(name) for name in ("reason", "summary", "text")},
    }
    if entry.event == "asked":
        meaning = {"event": "asked", "choices": [button.label for button in answer.buttons]}
    if "until" in detail:
        lasts = datetime.fromisoformat(detail["until"]) - datetime.fromisoformat(entry.time)
        meaning["seconds"] = round(lasts.total_seconds())
    if entry.event in ("locked", "unlocked"):
        meaning["service"] = entry.service or "(all)"
    return {name: value for name, value in meaning.items() if value is not None}
