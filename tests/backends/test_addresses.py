"""A field's kind comes from where it is, and never from a word in its name."""

import pytest

from backends.contract import Address


@pytest.mark.parametrize(
    ("name", "kind", "is_image"),
    [
        ("image", "image", True),
        ("proxy: image", "template", True),
        ("env base_image", "env", False),
        ("proxy: env image", "env", False),
        ("annotation example.com/image", "template", False),
        ("ConfigMap shop image", "config", False),
        ("resources.limits.memory", "resources", False),
        ("proxy: resources.requests.cpu", "resources", False),
        ("env app.resources", "env", False),
    ],
)
def test_the_kind_of_a_field(name, kind, is_image):
    address = Address.named(name)
    assert (address.kind, address.is_image) == (kind, is_image)
