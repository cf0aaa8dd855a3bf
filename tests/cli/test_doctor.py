import json
import sqlite3

import pytest
from aiohttp import web

from backends.contract import Finding
from bot.cli import doctor
from bot.cli.doctor_report import Section
from bot.config.placeholder import PLACEHOLDER
from tests.end_to_end.rig import on_cluster
from tests.lab.loopback import serving
from tests.postgres import free_port

TOKEN = "0123456789" + "abcdef" * 3
MCP = {
    "channel": "C0OPS00000",
    "clients": {n: {"token_env": n.upper(), "environments": "staging"} for n in "ab"},
}


@pytest.fixture
def failures(world, capsys):
    """Each failure as one text, by default with the sandbox as Slack. Every one must come with a fix."""

    async def look(environ=None, **changes):
        environ = world.slack.environment | (environ or {})
        well = await doctor.run(world.config(**changes), world.registry, environ, as_json=True)
        failed = [each for each in json.loads(capsys.readouterr().out)["findings"] if not each["ok"]]
        assert well == (not failed) and all(each["fix"] for each in failed)
        return ["{subject}: {detail} {fix}".format(**each) for each in failed]

    return look


async def test_a_good_set_up_passes_and_nothing_is_changed(world, failures):
    assert await failures({"HANDRAIL_ALERTS_TOKEN": TOKEN}, alerts={"channel": "#ops"}) == []
    assert not world.slack.messages() and not world.slack.connections and not list(world.folder.iterdir())


async def test_it_works_beside_a_running_bot(world, failures, database_url):
    await world.start(database=database_url)
    assert await failures() == []
    assert "checkout" in (await world.ask("status checkout")).text


async def test_with_no_tokens_slack_is_neither_asked_nor_failed(world, capsys):
    config = world.config(production={"approvers": [PLACEHOLDER]})
    assert await doctor.run(config, world.registry, {"SLACK_API_URL": world.slack.api_url})
    out = capsys.readouterr().out
    assert "No Slack token is set" in out and PLACEHOLDER in out and not world.slack.calls()


@pytest.mark.parametrize(
    ("environ", "changes", "words"),
    [
        ({"SLACK_BOT_TOKEN": "xoxb-" + "wrong"}, {}, "SLACK_BOT_TOKEN: Slack rejected it (invalid_auth)"),
        ({"SLACK_BOT_TOKEN": "xapp-" + "swapped"}, {}, "It is an app-level token"),
        ({"SLACK_BOT_TOKEN": ""}, {}, "SLACK_BOT_TOKEN: It is not set"),
        ({"SLACK_APP_TOKEN": "xapp-" + "wrong"}, {}, "SLACK_APP_TOKEN: Slack rejected it"),
        ({"SLACK_APP_TOKEN": ""}, {}, "For HTTP, set SLACK_SIGNING_SECRET"),
        (
            {},
            {"slack": {"audit_channel": "#random"}},
            "not in #random, or there is no such channel. Type /invite",
        ),
        ({}, {"slack": {"audit_channel": "C0RANDOM00"}}, "not in #random. Type /invite"),
        ({}, {"production": {"channels": ["C0MISSING0"]}}, "can see no such channel"),
        ({}, {"production": {"approvers": [PLACEHOLDER]}}, "placeholder from `handrail init`"),
        ({}, {"production": {"approvers": ["S0MISSING0"]}}, "S0ONCALL00 (@oncall)"),
        ({}, {"production": {"readers": ["U0MISSING0"]}}, "`readers`: There is no such user"),
        ({}, {"production": {"break_glass": ["U0GONE0000"]}}, "is deactivated"),
        ({}, {"production": {"requesters": ["U0GUEST000"]}}, "is a guest"),
        ({}, {"production": {"approvals": 3}}, "needs 3 approvals, and has 2"),
        ({}, {"production": {"approvers": []}}, "Nobody may approve"),
        ({}, {"alerts": {"channel": "C0OPS00000"}}, "HANDRAIL_ALERTS_TOKEN for /alerts: It is not set"),
        ({"A": TOKEN}, {"mcp": MCP}, "B for MCP client b: It is not set"),
        ({"A": TOKEN, "B": TOKEN}, {"mcp": MCP}, "Give each client its own"),
        ({}, {"database": "sqlite:///no/such/folder.db"}, "Its folder does not exist"),
        ({}, {"database": "mysql://localhost/x"}, "must be a SQLite file or PostgreSQL"),
        ({}, {"models": {"embedded": {"enabled": True, "folder": "empty"}}}, "Copy it there"),
    ],
)
async def test_each_fault_is_named_with_its_fix(failures, environ, changes, words):
    found = await failures(environ, **changes)
    assert found and all(words in each for each in found), found


async def test_a_missing_scope(world, failures):
    world.slack.scopes.remove("files:write")
    [found] = await failures()
    assert "Scope files:write" in found and "install the app again" in found


async def test_slack_and_the_database_down_at_once(world, failures):
    await world.slack.go_down()
    url = f"postgresql://handrail:{TOKEN}@127.0.0.1:{free_port()}/handrail"
    slack, database = await failures({"HANDRAIL_DATABASE_URL": url})
    assert "Slack's API" in slack and "PostgreSQL at 127.0.0.1/handrail" in database and TOKEN not in database


async def test_a_database_from_a_later_release_or_no_database_at_all(world, failures):
    connection = sqlite3.connect(world.folder / "handrail.db")
    connection.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    connection.close()
    assert "Upgrade Handrail" in (await failures())[0]
    (world.folder / "notes.txt").write_text("not a database " * 100)
    assert "not a database" in (await failures(database="sqlite:///notes.txt"))[0]


async def test_a_model_that_refuses_its_key(failures):
    async def refuse(request):
        return web.json_response({"error": {"message": f"bad key {TOKEN}"}}, status=401)

    async with serving(refuse) as address:
        model = {"provider": "openai-compatible", "name": "m", "base_url": f"http://{address}/v1"}
        [found] = await failures({"KEY": TOKEN}, models={"default": model | {"api_key_env": "KEY"}})
    assert found.startswith("default model") and TOKEN not in found


async def test_permissions_workloads_and_queries_on_a_real_cluster(cluster, tmp_path, capsys):
    await cluster.apply(cluster.manifest("checkout", replicas=0))
    await cluster.kubectl("create", "role", "list", "--verb=list", "--resource=deployments")
    await cluster.kubectl(
        "create", "rolebinding", "list", "--role=list", f"--serviceaccount={cluster.namespace}:default"
    )
    kubeconfig = await cluster.kubeconfig_for("default", tmp_path / "kubeconfig")
    queries = {"good": "vector(1)", "high": "vector(9)", "broken": "sum(", "empty": "no_such_metric"}
    gates = {name: {"query": query, "max": 2} for name, query in queries.items()}
    async with on_cluster(cluster, tmp_path, kubeconfig=kubeconfig) as world:
        config = world.config(services={"checkout": {"verify": {"gates": gates}}, "chekout": {}})
    assert not await doctor.run(config, world.registry, {})
    out = capsys.readouterr().out
    for expected in (
        "May not get, watch, patch deployments",
        "Fix: Set `workload` to deployment/checkout",
        "ok    Gate good",
        "note  Gate high",
        "rejected the query",
        "FAIL  Gate empty of checkout in production: There is no data",
    ):
        assert expected in out


@pytest.mark.parametrize("fix", ["The same.", "Fix number {}."])
def test_500_services_stay_readable(fix):
    passed = [Finding(subject=f"good-{n}", ok=True) for n in range(500)]
    failed = [
        Finding(subject=f"bad-{n}", ok=False, detail="x\n\x1b[2J", fix=fix.format(n)) for n in range(500)
    ]
    section = Section("Backend main", passed + failed)
    short, whole = section.lines(everything=False), section.lines(everything=True)
    assert len(short) < 50 and all(line.isprintable() for line in short)
    assert f"and {500 - sum('FAIL' in line for line in short)} more" in "".join(short)
    assert sum("good-" in line or "bad-" in line for line in whole) == 1000


async def test_a_cronjobs_gates_are_said_not_to_apply(cluster, tmp_path, capsys):
    await cluster.kubectl("create", "cronjob", "invoices", "--image=localhost/none", "--schedule=0 3 1 1 *")
    job = {"workload": "cronjob/invoices", "verify": {"gates": {"lag": {"query": "no_such", "max": 2}}}}
    async with on_cluster(cluster, tmp_path) as world:
        config = world.config(services={"invoices": job})
    await doctor.run(config, world.registry, {})
    out = capsys.readouterr().out
    assert "ok    Gates of invoices in production: They are not used" in out and "Gate lag" not in out
