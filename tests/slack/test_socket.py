"""Socket Mode on a slow or throttled link. Time is virtual."""

import asyncio


def opened(world):
    return world.slack.calls("apps.connections.open")


async def test_retry_after_is_waited_out(world):
    await world.start()
    before = len(opened(world))
    world.slack.faults.next("apps.connections.open", "429", retry_after=30)
    await world.slack.drop_connections()
    await asyncio.sleep(32)
    refused, accepted = opened(world)[before:]
    assert accepted.at - refused.at >= 30
    assert "succeeded" in (await world.change("restart checkout")).text


async def test_slow_pongs_do_not_end_a_socket(world):
    await world.start()
    before = len(opened(world))
    world.slack.slow_pongs(5)
    await asyncio.sleep(60)
    assert len(opened(world)) == before and (await world.http.get("/readyz")).status_code == 200


async def test_a_silent_socket_is_replaced_within_15_s(world):
    await world.start()
    world.slack.silence_connections()
    await asyncio.sleep(15)
    assert world.slack.connections == 1
    assert "succeeded" in (await world.change("restart checkout")).text


async def test_a_request_to_reconnect_is_followed_at_once(world):
    await world.start()
    await world.slack.disconnect()
    await asyncio.sleep(0.5)
    assert world.slack.connections == 1
    assert "succeeded" in (await world.change("restart checkout")).text
