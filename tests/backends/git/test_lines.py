import pytest

from backends.git.lines import merged

BASE = "image: v1\nenv: a\nrest\n"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("image: v2\nenv: a\nrest\n", "image: v1\nenv: b\nrest\n", "image: v2\nenv: b\nrest\n"),
        ("image: v1\nrest\n", "image: v2\nenv: a\nrest\n", "image: v2\nrest\n"),
        ("image: v2\nenv: a\nrest\n", "image: v2\nenv: b\nrest\n", "image: v2\nenv: b\nrest\n"),
        ("image: v2\nenv: a\nrest\n", "image: v3\nenv: a\nrest\n", None),
        (BASE + "x\n", BASE + "y\n", None),
    ],
)
def test_edits_merge_unless_they_need_the_same_lines(one, other, expected):
    assert merged(BASE, one, other) == merged(BASE, other, one) == expected
