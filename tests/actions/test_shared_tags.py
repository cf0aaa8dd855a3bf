"""One repository has the tags of several services."""

import pytest

from bot.domain.calls import Catalogue
from bot.domain.tags import Tags

CATALOGUE = Catalogue({"checkout": ("co",), "cart": (), "cart-worker": ()}, {})


def test_a_services_own_tag_is_suggested_first():
    known = ["2.1.4-cart", "2.1.3-checkout", "2.1.4-checkout", "1.0-cart"]
    assert Tags("checkout", CATALOGUE).nearest("2.1.4", known) == [
        ("2.1.4-checkout", None),
        ("2.1.3-checkout", None),
        ("2.1.4-cart", "cart"),
    ]


@pytest.mark.parametrize(
    ("service", "tag", "live", "doubt"),
    [
        ("checkout", "2.1.4-cart", "2.1.3", "named for cart"),
        ("checkout", "Cart_2.1.4", None, "named for cart"),
        ("cart", "2.1.4-cart-worker", "2.1.3-cart", "named for cart-worker"),
        ("checkout", "2.1.4-search", "2.1.3-checkout", "does not name checkout"),
        ("checkout", "2.1.4-co", "2.1.3-checkout", None),
        ("checkout", "2.1.4-cartography", "2.1.3", None),
        ("cart-worker", "2.1.4-cart", "2.1.3-cart", None),
    ],
)
def test_another_services_tag_is_doubted(service, tag, live, doubt):
    found = Tags(service, CATALOGUE).doubt(tag, live)
    assert doubt in found if doubt else found is None


async def test_the_refusal_and_the_card_say_whose_a_tag_is(world):
    for tag in ("2.1.4-payments", "2.1.4-checkout"):
        world.platform.revisions[tag] = world.platform.revisions["v2"]
    await world.start()
    refusal = (await world.ask("deploy checkout 2.1.4 to production")).text
    assert "Nearest: 2.1.4-checkout" in refusal and "2.1.4-payments is named for payments-api" in refusal
    card = await world.card("deploy checkout 2.1.4-payments to production")
    assert "is named for payments-api, not checkout" in card.text
    assert "named for" not in (await world.card("deploy checkout 2.1.4-checkout to production")).text
