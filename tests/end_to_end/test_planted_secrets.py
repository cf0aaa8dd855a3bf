"""A marked secret stands in every place that Handrail reads. None may be in anything that leaves."""

import json
import logging
import re
from contextlib import asynccontextmanager

from aiohttp import web

from bot.app.log_format import Formatter
from tests.alerts.webhooks import TOKEN, alert, send
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually
from tests.lab.loopback import serving
from tests.language.vendors import ENVIRON, Vendor
from tests.mcp.test_mcp import MCP, TOKENS, connect
from tests.rights.ways import CALLS, arguments

MARK = "zebrafish"  # a plain word, so that no secret is caught for looking random
RULES = {"settings": {"POOL": {"min": 1, "max": 9}}, "resources": {"memory": {"max": "1Gi"}}}


def secret(place):
    return f"{MARK}{place}"


def at_the_cut(place, length):
    """An address whose password would lose the `@` after it, if the text were cut first."""
    start = f"postgres://shop:{secret(place)}"
    return "-" * (length - len(start) - 1) + f" {start}@db/shop"


def planted(cluster, tag, round_):
    def own(place):
        return secret(place + round_)

    script = (
        f"export DB_PASSWORD='{own('quoted')}'; "
        'echo "trying $DB_PASSWORD, $API_TOKEN and $MAP_PASSWORD"; '
        f"cat /etc/app/app.yaml | cut -d' ' -f2; echo 'password={own('log')}'; "
        "[ $TAG != crash ] || exit 1; [ $TAG != unready ] || exec sleep 999; "
        "touch /tmp/healthz; exec httpd -f -p 8080 -h /tmp"
    )
    container = {
        "command": ["sh", "-c", script],
        "args": ["--client-secret", f"it's {own('flag')}"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "volumeMounts": [{"name": "files", "mountPath": "/etc/app"}],
    }
    env = {"API_TOKEN": own("env"), "PLAIN": own("unnamed")}
    pod = {"volumes": [{"name": "files", "configMap": {"name": "files"}}]}
    workload = cluster.manifest("checkout", tag, env=env, container=container, pod=pod)
    workload["spec"]["template"]["metadata"]["annotations"] = {
        "example.org/api-token": own("annotation"),
        "example.org/config": json.dumps({"password": own("nested")}),
    }
    workload["metadata"]["annotations"] = {"kubernetes.io/change-cause": f"deploy --token={own('cause')}"}
    files = cluster.config_map("files", **{"app.yaml": f"password: {own('file')}\n"})
    script = 'echo "trying $API_TOKEN or $MAP_PASSWORD"; exit 1'
    job = cluster.cron_job(
        "invoices",
        command=["sh", "-c", script],
        envFrom=container["envFrom"],
        env=[{"name": "API_TOKEN", "value": own("job")}],
    )
    return [job, cluster.config_map("settings", MAP_PASSWORD=own("map"), POOL="5"), files, workload]


async def plant_an_event(cluster, tag):
    async def started():
        pods = await cluster.pods("checkout")
        return next(
            (each["metadata"] for each in pods if tag in each["spec"]["containers"][0]["image"]), None
        )

    pod = await eventually(started)
    await cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": "planted"},
            "involvedObject": {key: pod[key] for key in ("name", "namespace", "uid")} | {"kind": "Pod"},
            "type": "Warning",
            "reason": "FailedPostStartHook",
            "message": f"hook said {secret('enva')} " + at_the_cut("event", 270),
        }
    )


async def failing(request):
    return web.Response(status=400, text=at_the_cut("body", 200))


@asynccontextmanager
async def watching_exits(cluster, folder, caplog):
    """Yields the world, a model's server, and a list for what else was answered."""
    caplog.set_level(logging.DEBUG, "bot")
    caplog.set_level(logging.DEBUG, "backends")
    vendor, answers = Vendor(), []
    await vendor.start()
    try:
        async with on_cluster(cluster, folder) as world:
            yield world, vendor, answers
            await world.quiet()
            log = Formatter(world.bot.runtime.store.redact, as_json=True)
            ours = [each for each in caplog.records if each.name.startswith(("bot", "backends"))]
            exits = {
                "Slack": [json.dumps(each.arguments) for each in world.slack.calls()],
                "files": [each.content.decode(errors="replace") for each in world.slack.files],
                "MCP": answers,
                "prompts": [json.dumps(body) for *_, body in vendor.requests],
                "the audit log": [each.detail for each in await world.audit()],
                "our log": [log.format(each) for each in ours],
            }
    finally:
        await vendor.stop()
    leaks = {
        (name, found)
        for name, texts in exits.items()
        for text in texts
        for found in re.findall(f".{{0,60}}{MARK}\\w*", text)
    }
    assert not leaks
    world.exits = exits


async def test_on_kubernetes(cluster, tmp_path, caplog):
    async with (
        serving(failing) as broken,
        watching_exits(cluster, tmp_path, caplog) as (world, vendor, answers),
    ):
        await cluster.apply(*planted(cluster, "v1", "a"))
        await cluster.ready("checkout")
        world.environ |= TOKENS | ENVIRON | {"HANDRAIL_ALERTS_TOKEN": TOKEN}
        await world.start(
            services={"checkout": RULES, "invoices": {"workload": "cronjob/invoices"}},
            mcp=MCP | {"clients": {"agent": MCP["clients"]["agent"]}},
            models={"default": vendor.model("openai")},
            alerts={"channel": "C0OPS00000", "alertmanager": {"url": f"http://{broken}"}},
        )
        await world.recorded("v1", "stable")
        await world.slack.say("alice", "#incident", "@Handrail incident start checkout")
        await cluster.apply(*planted(cluster, "crash", "b"))
        await world.recorded("crash", "failed")
        await send(
            world,
            alert(
                summary=f"login with password={secret('alert')}, "
                + ", ".join(map(secret, ("enva", "envb", "quotedb", "mapa", "fileb"))),
                service="checkout",
                api_token=secret("label"),
            ),
        )
        await world.hears("HighErrorRate")
        # The pod that still serves has printed values which only the database now knows.
        await world.stop()
        await world.start()

        async with connect(world) as agent:
            for name, (words, _) in CALLS.items():
                await world.ask(f"{name} checkout {words}")
                answers.append(
                    (
                        await agent.call_tool(name, {"service": "checkout", **arguments(name)})
                    ).model_dump_json()
                )
            answers.append((await agent.call_tool("history", {})).model_dump_json())
        await world.slack.click("alice", await world.ask("logs checkout"), "logs_file")
        for words in ("undo checkout", "history", "handover", "pending", "audit", "what is wrong with it?"):
            await world.ask(words)
        await world.ask(f"my token={secret('chat')} fails, is checkout ok?")
        await world.slack.open_home("bob")
        assert "trying [redacted]" in (await world.change("run invoices")).text
        for words in ("suspend invoices", "diagnose invoices", "logs invoices"):
            await world.ask(words)
        assert "succeeded" in (await world.change("rollback checkout")).text
        await world.ask("logs checkout")

        card = await world.card("deploy checkout unready to production")
        await world.slack.click("bob", card, "approve")
        await plant_an_event(cluster, "unready")
        world.skip(minutes=2)
        await world.verdict(card)
        await world.slack.say("alice", "#incident", "@Handrail incident end")
        await world.slack.wait_for_file("postmortem")
    assert all(world.exits.values())
    shown = "\n".join(world.exits["Slack"])
    for place in (
        "trying [redacted], [redacted] and [redacted]",
        "DB_PASSWORD='[redacted]'",
        "hook said",
        "answered 400",
    ):
        assert shown.count(place), place


async def test_in_git(cluster, tmp_path, caplog):
    def files(tag, round_):
        app = f"{{name: app, image: '{cluster.image(tag)}', env: [{{name: A, value: {secret(round_)}}}]}}"
        manifest = cluster.manifest("checkout")
        head = json.dumps(manifest["spec"]["selector"]), json.dumps(manifest["spec"]["template"]["metadata"])
        return {
            "checkout.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: checkout}\nspec:\n"
            f"  replicas: 1 # password: {secret('comment')}\n  selector: {head[0]}\n  template:\n"
            f"    metadata: {head[1]}\n    spec:\n      terminationGracePeriodSeconds: 1\n      containers:\n"
            f"      - {app}\n",
            "kustomization.yaml": "resources: [checkout.yaml]\n",
        }

    async with (
        Remote(tmp_path, files("v1", "a")) as remote,
        Sync(remote, cluster),
        watching_exits(cluster, tmp_path, caplog) as (world, _, _),
    ):
        world.environ = remote.environ
        await world.start(services={"checkout": {"git": {**remote.source, "path": "checkout.yaml"}}})
        await world.recorded("v1", "stable")
        await remote.commit(files("v1", "b"))

        async def edited():
            return "env A" in (await world.ask("history checkout")).text

        await eventually(edited, every=2)
        await world.card("undo checkout")
        assert "+" in (await world.card("scale checkout to 2")).text
        card = await world.card("deploy checkout v2 to production")
        assert "demo:v2" in card.text
        remote.reject(at_the_cut("hook", 290))
        assert "failed" in (await world.approve(card)).text
