"""A change that someone outside undoes after its verdict is told in its thread."""

import pytest

from tests.operations.test_rollback import ships


@pytest.fixture
async def shop(world):
    await world.start()
    await world.recorded("v1", "stable")
    return world


async def told(world, card):
    await world.quiet()
    return [m.text for m in world.slack.messages("#ops") if "reverted" in m.text and m.thread == card.thread]


async def test_a_return_to_the_old_release_is_told_once(shop):
    await shop.approve(card := await shop.card("deploy checkout v2 to production"))
    await ships(shop, "v1", tool="argocd")
    await shop.stop()
    await shop.start()
    [words] = await told(shop, card)
    assert "Deploy of checkout in production was reverted" in words and "set back to v1 by argocd" in words
    assert (await shop.events(service="checkout"))[-1] == "reverted"


async def test_a_return_to_the_old_count_is_told(shop):
    before = shop.live().desired
    await shop.approve(card := await shop.card(f"scale checkout to {before + 2}"))
    shop.platform.scale("checkout", replicas=before)
    await shop.slack.wait_for("was reverted", thread=card)
    [words] = await told(shop, card)
    assert f"set back to {before} replicas" in words


async def test_a_put_back_that_is_reverted_is_told(shop):
    verdict = await shop.change("scale checkout to 6 for 1h")
    shop.skip(minutes=61)
    await shop.slack.wait_for("3 of 3", thread=verdict)
    shop.platform.scale("checkout", replicas=6)
    assert "set back to 6 replicas" in (await shop.slack.wait_for("was reverted", thread=verdict)).text


async def test_a_later_release_and_our_own_way_back_are_no_revert(shop):
    before = shop.live().desired
    await shop.approve(card := await shop.card("deploy checkout v2 to production"))
    await ships(shop, "v3")
    await shop.change("deploy checkout v2 to production")
    await shop.change("deploy checkout v3 to production")
    await shop.change(f"scale checkout to {before + 2}")
    await shop.change(f"scale checkout to {before}")
    assert not await told(shop, card) and "reverted" not in await shop.events()
