"""Which notifications are one firing, and which are two."""

from tests.alerts.webhooks import alert, alerting, send

MONDAY, THURSDAY = "2026-02-23T08:00:00.123Z", "2026-02-26T08:00:00Z"


def at(start, status="firing", environment="production", **labels):
    return alert(status, service="checkout", environment=environment, **labels) | {"startsAt": start}


async def titles(world):
    await world.quiet()
    posts = [each for each in world.slack.messages("#ops") if not each.thread]
    return [each.text.partition("HighErrorRate ")[2].partition("\n")[0].strip("*") for each in posts]


async def test_a_newer_start_is_a_new_page(world):
    await alerting(world)
    await send(world, at(MONDAY))
    await world.quiet()
    await send(world, at(THURSDAY))
    expected = ["fired earlier: checkout in production", "is firing: checkout in production"]
    assert await titles(world) == expected
    for late in (at(MONDAY), at(MONDAY, "resolved")):
        await send(world, late)
    await send(world, at(THURSDAY))
    assert await titles(world) == expected
    assert "Resolved after" not in world.slack.transcript()
    assert [each.details["status"] for each in await world.audit(event="alert")] == ["firing"] * 2


async def test_a_group_that_never_stops_firing_stays_one_message(world):
    await alerting(world)
    await send(world, at(MONDAY, pod="a"))
    await send(world, at(THURSDAY, pod="b"), at(MONDAY, "resolved", pod="a"))
    await send(world, at(THURSDAY, pod="b"))
    assert await titles(world) == ["is firing: checkout in production"]


async def test_alerts_that_were_left_out_are_not_taken_for_resolved(world):
    await alerting(world)
    await send(world, at(MONDAY, pod="a"), truncatedAlerts=5)
    await send(world, at(MONDAY, "resolved", pod="a"), truncatedAlerts=5)
    assert await titles(world) == ["may still be firing: checkout in production"]
    assert "left out 5 more alerts" in world.slack.transcript()
    await send(world, at(MONDAY, "resolved", pod="b"), truncatedAlerts=0)
    assert await titles(world) == ["resolved: checkout in production"]


async def test_two_alertmanagers_with_one_key_are_two_groups_even_at_one_address(world):
    await alerting(world)
    await send(world, at(MONDAY))
    await world.quiet()
    for status in ("firing", "resolved"):
        await send(world, at(MONDAY, status, "staging"))
    assert await titles(world) == ["is firing: checkout in production", "resolved: checkout in staging"]


async def test_two_alertmanagers_whose_labels_are_equal_are_two_groups(world):
    await alerting(world)
    await send(world, at(MONDAY), externalURL="http://eu.test")
    await world.quiet()
    for status in ("firing", "resolved"):
        await send(world, at(THURSDAY, status), externalURL="http://us.test")
    assert await titles(world) == ["is firing: checkout in production", "resolved: checkout in production"]


async def test_the_peers_of_one_alertmanager_are_one_group(world):
    await alerting(world)
    for peer, status in [(0, "firing"), (1, "firing"), (2, "resolved"), (0, "resolved")]:
        await send(world, at(MONDAY, status), externalURL=f"http://alertmanager-{peer}.test:9093")
    assert await titles(world) == ["resolved: checkout in production"]
