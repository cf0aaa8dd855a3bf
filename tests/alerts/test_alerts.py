import asyncio

import pytest

from tests.alerts.webhooks import TOKEN, alert, alerting, send

BEARER = {"Authorization": f"Bearer {TOKEN}"}


async def test_one_thread_says_what_is_broken_what_changed_and_how_to_undo_it(world):
    await alerting(world, verify={"error_rate": {"max": "2%"}})
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="errors", tool="helm")
    await world.recorded("errors", "failed")
    await send(world, alert(service="checkout", environment="prod"))
    post = await world.slack.wait_for("HighErrorRate is firing: checkout in production", channel="#ops")
    for shown in (
        "Errors are up",
        "errors is failing",
        "deployed v1 → errors with helm",
        "has not been since",
    ):
        assert shown in post.text
    assert post.action_ids == ["rollback", "logs"] and not world.platform.writes

    await send(world, alert(service="checkout", environment="prod"))
    await world.slack.wait_for("notified 2 times")
    card = await world.press("alice", post, "rollback")
    assert card.thread == post.ts and "succeeded" in (await world.approve(card)).text

    await send(world, alert("resolved", service="checkout", environment="prod"))
    await world.slack.wait_for("Resolved after", thread=post)
    await world.slack.wait_for("HighErrorRate resolved")
    assert [each for each in world.slack.messages("#ops") if not each.thread] == [post]
    assert "rollback" not in post.action_ids


@pytest.mark.parametrize("environment", ["prod", "unknown"])
async def test_a_services_own_secrets_are_hidden_in_its_alerts(world, environment):
    await alerting(world)
    await world.recorded("v1")
    for number in (1, 2):
        world.platform.edit_env("checkout", env={"DB_PASSWORD": f"zebra{number}", "DB_USER": "shop"})
        world.platform.deploy("checkout", revision=f"v{number + 1}")
        await world.recorded(f"v{number + 1}")
    summary = "login as shop with zebra1 or zebra2 refused"
    await send(world, alert(summary=summary, service="checkout", environment=environment, tried="zebra2"))
    post = await world.slack.wait_for("HighErrorRate is firing")
    assert "login as shop with [redacted] or [redacted] refused" in post.text
    assert "zebra" not in post.text + str([each.detail for each in await world.audit()])


async def test_with_no_recent_change_no_rollback_is_offered_and_the_thread_has_context(world):
    await alerting(world, environments={"staging": {"namespace": "shop-staging"}})
    await send(
        world, alert(service="payments", namespace="shop-staging"), orgId=1, title="[FIRING:1] from Grafana"
    )
    post = await world.slack.wait_for("payments-api in staging")
    assert "Nothing in the last 6 h" in post.text and post.action_ids == ["logs"]
    assert "Restart payments-api in staging" in (await world.card("restart", thread=post)).text


@pytest.mark.parametrize(
    "labels", [{"service": "ledger"}, {"service": "checkout", "environment": "qa"}, {"job": "node"}]
)
async def test_an_alert_for_something_unknown_is_posted_plainly(world, labels):
    await alerting(world)
    await send(world, alert(summary="<!channel> *disk* token=" + "hunter2" * 3, **labels))
    post = await world.slack.wait_for("HighErrorRate is firing")
    assert "<!channel> *disk* token=[redacted]" in post.text and list(labels.values())[-1] in post.text
    assert not post.buttons and not post.mentions


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"{}", {}, 401, "Bearer"),
        (b"{}", {"Authorization": "Bearer wrong"}, 401, "Bearer"),
        (b"{not json", BEARER, 400, "Invalid JSON"),
        (b"\xff\xfe", BEARER, 400, "Invalid JSON"),
        (b'{"alerts": []}', BEARER, 400, "alerts"),
        (b'{"alerts": [{"labels": 3}]}', BEARER, 400, "alerts.0.labels"),
        (b" " * 5_000_001, BEARER, 413, "5 MB"),
    ],
    ids=["no token", "wrong token", "not JSON", "not text", "empty", "wrong shape", "too large"],
)
async def test_a_bad_webhook_gets_a_4xx_with_its_cause(world, body, headers, status, cause):
    await alerting(world)
    answer = await world.http.post("/alerts", content=body, headers=headers)
    assert answer.status_code == status and cause in answer.json()["error"]


async def test_with_no_token_set_the_route_is_closed(world):
    await world.start(alerts={"channel": "C0OPS00000"})
    assert (await world.http.post("/alerts", json={}, headers={"Authorization": "Bearer"})).status_code == 403


async def test_a_storm_of_groups_stays_a_handful_of_messages_and_a_card_goes_ahead_of_it(make_world):
    world = await alerting(await make_world(rate_limits=True))
    turn = asyncio.Semaphore(20)

    async def one(number):
        async with turn:
            await send(world, alert(service="checkout", pod=str(number)), key=str(number))

    storm = asyncio.gather(*map(one, range(1000)))
    await world.slack.wait_for("is firing")
    await world.card("restart payments")
    assert not storm.done()
    await storm
    await world.slack.wait_for("996 × HighErrorRate", timeout=30)
    await world.quiet()
    assert len([each for each in world.slack.messages("#ops", by="Handrail") if not each.thread]) == 5
    assert len(await world.audit(event="alert")) == 1000


async def test_one_group_of_a_thousand_is_one_message(world):
    await alerting(world)
    await send(
        world,
        *(
            alert(service=("checkout", "payments")[n % 2], pod=str(n), summary=f"pod {n}")
            for n in range(1000)
        ),
    )
    post = await world.slack.wait_for("1000 firing")
    assert "2 services" in post.text and world.slack.messages("#ops") == [post]
