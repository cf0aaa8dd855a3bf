"""Silences, in a real Alertmanager."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from aiohttp import web

from tests.alerts.webhooks import TOKEN, alert, send
from tests.lab.cluster import eventually
from tests.lab.loopback import serving
from tests.postgres import free_port

pytestmark = [pytest.mark.cluster, pytest.mark.real_time]  # the program comes with the cluster's tools
FIRING = {
    "ours": {"alertname": "HighErrorRate", "service": "checkout", "environment": "prod"},
    "slow": {"alertname": "HighLatency", "service": "checkout"},
    "staging": {"alertname": "HighErrorRate", "service": "checkout", "environment": "staging"},
    "by namespace": {"alertname": "HighErrorRate", "service": "checkout", "namespace": "stage"},
    "another team's": {"alertname": "CacheDown", "service": "checkout", "namespace": "elsewhere"},
    "another": {"alertname": "HighErrorRate", "service": "checkout-worker"},
}


@pytest.fixture
async def manager(tmp_path, world):
    """Behind a proxy that can lose an answer."""
    address, state = f"127.0.0.1:{free_port()}", SimpleNamespace(lose=False)
    (tmp_path / "am.yaml").write_text("{route: {receiver: none}, receivers: [{name: none}]}")
    flags = (
        f"--config.file=am.yaml --storage.path=am --web.listen-address={address} --cluster.listen-address="
    )
    process = await asyncio.create_subprocess_exec(
        "prometheus-alertmanager", *flags.split(), "--log.level=error", cwd=tmp_path
    )

    async def forward(request):
        headers = {"Content-Type": "application/json"}
        answer = await client.request(
            request.method, request.path_qs, content=await request.read(), headers=headers
        )
        if request.method == "POST" and state.lose:
            state.lose = False
            return web.Response(status=502)
        return web.Response(status=answer.status_code, body=answer.content)

    async def fire():
        with suppress(httpx.ConnectError):
            body = [{"labels": each | {"id": name}} for name, each in FIRING.items()]
            return (await client.post("/api/v2/alerts", json=body)).is_success

    async def silenced():
        found = (await client.get("/api/v2/alerts")).json()
        return {each["labels"]["id"] for each in found if each["status"]["silencedBy"]}

    try:
        async with (
            httpx.AsyncClient(base_url=f"http://{address}", trust_env=False) as client,
            serving(forward) as proxy,
        ):
            await eventually(fire)
            state.client, state.silenced = client, silenced
            world.environ["HANDRAIL_ALERTS_TOKEN"] = TOKEN
            alerts = {"channel": "C0OPS00000", "alertmanager": {"url": f"http://{proxy}"}}
            await world.start(
                alerts=alerts,
                environments={"production": {"namespace": "shop"}, "staging": {"namespace": "stage"}},
            )
            yield state
            await world.stop()
    finally:
        process.kill()
        await process.wait()


async def test_a_silence_covers_one_service_in_one_place_until_it_is_undone(world, manager):
    await world.ask("lock checkout for 1h", "carol")
    assert "the most is 1 day" in (await world.ask("silence checkout for 25h")).text
    card = await world.card("silence checkout for 1h")
    assert "firing now: HighErrorRate, HighLatency" in card.text and not await manager.silenced()
    assert "It does not cover CacheDown in the namespace elsewhere" in card.text
    world.platform.unreachable = True
    assert "succeeded" in (await world.approve(card)).text and await manager.silenced() == {"ours", "slow"}
    world.platform.unreachable = False
    assert "succeeded" in (await world.change("undo checkout")).text and not await manager.silenced()

    card = await world.card("silence checkout in staging for 1h")
    await world.approve(card)
    assert await manager.silenced() == {"staging"} and "with no environment label" in card.text
    handover = await world.ask("handover")
    assert (
        "checkout in staging: its alerts, until" in handover.text and "production: its" not in handover.text
    )
    await world.approve(await world.press("alice", handover, "silence"))
    assert not await manager.silenced()


async def test_the_button_on_an_alert_silences_that_alert_once(world, manager):
    await send(world, alert(service="checkout"))
    card = await world.press("alice", await world.slack.wait_for("is firing"), "silence")
    manager.lose = True
    assert "succeeded" in (await world.approve(card)).text and await manager.silenced() == {"ours"}
    [silence] = (await manager.client.get("/api/v2/silences")).json()
    assert "U0ALICE000" in silence["createdBy"] and "U0BOB00000" in silence["comment"]


async def silence_by_hand(manager, *matchers, **labels):
    now = datetime.now(UTC)
    body = {
        "matchers": [
            *matchers,
            *({"name": name, "value": value, "isRegex": False} for name, value in labels.items()),
        ],
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(hours=1)).isoformat(),
        "createdBy": "carol",
        "comment": "maintenance",
    }
    (await manager.client.post("/api/v2/silences", json=body)).raise_for_status()


@pytest.mark.parametrize(
    ("matcher", "outside"),
    [
        ({"value": "vault", "isRegex": False, "isEqual": False}, 'any with service!="vault"'),
        ({"value": "checkout|billing", "isRegex": True}, "billing"),
        ({"value": "check.*", "isRegex": True}, 'any with service=~"check.*"'),
    ],
)
async def test_lifting_a_silence_names_the_services_outside_the_config(world, manager, matcher, outside):
    await silence_by_hand(manager, {"name": "service"} | matcher, alertname="Disk")
    handover = await world.ask("handover")
    await world.slack.click("alice", handover, "silence", value=handover.buttons[-1].value)
    card = await world.slack.wait_for("Lift a silence of")
    assert f"also covers services outside my config: {outside}. It ends for them too." in card.text


async def test_overlapping_silences_name_each_other(world, manager):
    await world.change("silence checkout for 1h")
    card = await world.card("silence checkout for 3h")
    assert "silenced already →" in card.text and "Another silence covers all its alerts until" in card.text
    await world.approve(card)
    assert "by @alice" in (await world.ask("handover")).text
    assert "No silence of checkout is lifted" in (await world.ask("rollback checkout since 10m")).text
    card = await world.card("undo checkout")
    verdict = await world.approve(card)
    assert "→ still silenced" in card.text and await manager.silenced() == {"ours", "slow"}
    assert "Another silence covers all" in verdict.text and "notify again" not in verdict.text


async def test_lifting_a_wide_silence_needs_every_service_that_it_covers(world, manager):
    await silence_by_hand(manager, service="checkout", severity="warning")
    handover = await world.ask("handover")
    assert 'checkout in staging: alerts with severity="warning", until' in handover.text
    staging = handover.buttons[-1]
    await world.slack.click("alice", handover, staging.action_id, value=staging.value)
    card = await world.slack.wait_for("Lift a silence of checkout in staging")
    assert "checkout in production: this silence ends" in card.text and "outside" not in card.text
    await world.slack.click("alice", card, "approve")
    await world.quiet()
    assert "checkout in production: 1 of @oncall" in card.text and "approve" in card.action_ids
    assert "succeeded" in (await world.approve(card)).text
