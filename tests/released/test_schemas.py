"""The comparison that guards the snapshots can fail."""

import pytest

from tests.released import snapshot
from tests.released.schemas import losses, resolved

TEXT, COUNT = {"type": "string"}, {"type": "integer"}


def block(required=(), **properties):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


@pytest.mark.parametrize(
    ("wider", "narrower", "loss"),
    [
        (block(a=TEXT, b=TEXT), block(a=TEXT), ".b is gone"),
        (block(a=TEXT), block(["a"], a=TEXT), ".a is now required"),
        ({"enum": ["x", "y"]}, {"const": "x"}, "no longer takes 'y'"),
        (TEXT, TEXT | {"enum": ["x"]}, "no longer takes string"),
        ({"anyOf": [TEXT, {"type": "null"}]}, TEXT, "no longer takes null"),
        ({"type": "number"}, COUNT, "no longer takes number"),
        (COUNT | {"maximum": 9}, COUNT | {"maximum": 5}, "now has maximum 5"),
        (COUNT, COUNT | {"minimum": 1}, "now has minimum 1"),
        (TEXT | {"pattern": "^v( x)?$"}, TEXT | {"pattern": "^v$"}, "now has pattern '^v$'"),
        (TEXT, TEXT | {"pattern": "^v"}, "now has pattern '^v'"),
        ({"items": {"type": ["string", "integer"]}}, {"items": TEXT}, "[] no longer takes integer"),
        ({"type": "object"}, block(), ".* is no longer allowed"),
    ],
)
def test_narrowing_is_a_loss_and_widening_is_not(wider, narrower, loss):
    assert [line.strip() for line in losses(wider, narrower)] == [loss]
    assert losses(narrower, wider) == []


def test_an_output_may_gain_a_field_that_is_always_there_but_not_make_one_optional():
    old = block(["a"], a=TEXT)
    assert losses(old, block(["a", "b"], a=TEXT, b=TEXT), output=True) == []
    assert losses(old, block(a=TEXT), output=True) == [".a may now be missing"]


def test_class_names_and_titles_do_not_count_but_a_property_called_title_does():
    schema = {"$ref": "#/$defs/Handle", "$defs": {"Handle": block(title=TEXT) | {"title": "Handle"}}}
    assert resolved(schema) == block(title=TEXT)


def test_removals_deep_in_the_real_config_schema_are_noticed():
    new = snapshot("61f3cc9", "config")
    kubernetes = new["properties"]["backends"]["additionalProperties"]["allOf"][0]["then"]
    del kubernetes["properties"]["context"]
    del new["properties"]["defaults"]["properties"]["verify"]["properties"]["hold"]
    assert losses(snapshot("61f3cc9", "config"), new) == [
        ".backends.*(kubernetes).context is gone",
        ".defaults.verify.hold is gone",
    ]
