"""A real Prometheus and Alertmanager fire on an erroring release, and two clicks end it."""

import asyncio
import json
from contextlib import AsyncExitStack

from tests.alerts.webhooks import TOKEN, alerting
from tests.end_to_end.rig import ERROR_RATE, PATIENCE, on_cluster
from tests.postgres import free_port

RULE = """
sum by (namespace, service) (rate(http_requests_total{code=~"5.."}[10s]))
  / sum by (namespace, service) (rate(http_requests_total[10s])) > 0.05
"""


async def start_alerting(stack, folder, cluster, webhook):
    """The rule runs in a Prometheus of this test's own, which federates from the cluster's."""
    alertmanager = f"127.0.0.1:{free_port()}"
    rule = {"alert": "HighErrorRate", "expr": RULE, "annotations": {"summary": "Over 5% of requests fail."}}
    federate = {
        "job_name": "cluster",
        "honor_labels": True,
        "metrics_path": "/federate",
        "params": {"match[]": [f'http_requests_total{{namespace="{cluster.namespace}"}}']},
        "static_configs": [{"targets": [cluster.prometheus.removeprefix("http://")]}],
    }
    hook = {"url": webhook, "send_resolved": True, "http_config": {"authorization": {"credentials": TOKEN}}}
    files = {
        "rules": {"groups": [{"name": "errors", "rules": [rule]}]},
        "prometheus": {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [federate],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        },
        "alertmanager": {
            "route": {
                "receiver": "handrail",
                "group_by": ["..."],
                "group_wait": "0s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "handrail", "webhook_configs": [hook]}],
        },
    }
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(json.dumps(content))
    for command in (
        "prometheus-alertmanager --config.file=alertmanager.yaml --storage.path=alerts "
        f"--web.listen-address={alertmanager} --cluster.listen-address=",
        "prometheus --config.file=prometheus.yaml --storage.tsdb.path=series "
        f"--web.listen-address=127.0.0.1:{free_port()}",
    ):
        process = await asyncio.create_subprocess_exec(*command.split(), "--log.level=error", cwd=folder)
        stack.push_async_callback(process.wait)
        stack.callback(process.kill)


async def test_two_clicks_from_the_alert_to_a_healthy_service_and_a_postmortem(cluster, tmp_path):
    async with on_cluster(cluster, tmp_path) as world, AsyncExitStack() as stack:
        slack = world.slack
        await cluster.create("checkout")
        await alerting(world, verify={"error_rate": ERROR_RATE})
        await start_alerting(stack, tmp_path, cluster, f"{world.bot.url}/alerts")
        await world.recorded("v1")
        await slack.command("alice", "#incident", "incident start checkout failing payments")

        await cluster.set_image("checkout", "errors")
        alert = await world.hears("HighErrorRate is firing", channel="#ops", button="rollback")
        assert "→ errors with kubectl" in alert.text

        await slack.click("alice", alert, "rollback")
        verdict = await world.approve(await world.hears("errors → v1", thread=alert, button="approve"))
        assert "succeeded" in verdict.text and "Error rate 0%" in verdict.text
        await cluster.ready("checkout")
        assert await cluster.tag_of("checkout") == "v1"
        await world.hears("Resolved after", thread=alert)

        await slack.command("alice", "#incident", "incident end")
        draft = (await slack.wait_for_file("postmortem", PATIENCE)).content.decode()
        facts = (
            "errors deployed with kubectl",
            "HighErrorRate firing",
            "Bob approved the rollback",
            "The rollback succeeded",
            "HighErrorRate resolved",
            "to the verified rollback",
        )
        assert [fact for fact in facts if fact not in draft] == []
