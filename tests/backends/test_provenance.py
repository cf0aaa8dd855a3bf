import pytest

from backends.oci import OCI
from backends.provenance import comparison


def labels(source, revision, created=None):
    return {f"{OCI}source": source, f"{OCI}revision": revision} | (
        {f"{OCI}created": created} if created else {}
    )


@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("https://github.com/acme/shop", "https://github.com/acme/shop/compare/a1...b2"),
        ("git@github.com:acme/shop.git", "https://github.com/acme/shop/compare/a1...b2"),
        (
            "https://ci:hunter2@gitlab.example.com/a/b/c.git",
            "https://gitlab.example.com/a/b/c/-/compare/a1...b2",
        ),
        ("https://bitbucket.org/acme/shop/", "https://bitbucket.org/acme/shop/branches/compare/b2%0Da1"),
        ("javascript:alert(1)", None),
        ("https://example.com/a|<!channel>", None),
        ("", None),
    ],
)
def test_a_source_gives_a_link_with_no_login_in_it(source, link):
    assert comparison(labels(source, "a1"), labels(source, "b2")) == link


def test_it_runs_from_the_older_build_and_needs_one_repository():
    source = "https://github.com/acme/shop"
    newer, older = labels(source, "b2", "2026-02-01T00:00:00Z"), labels(source, "a1", "2026-01-01T00:00:00Z")
    assert comparison(newer, older).endswith("a1...b2")
    assert comparison(older, labels(f"{source}-fork", "b2")) is comparison(older, older) is None
