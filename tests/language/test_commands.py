import pytest

from bot.domain.replies import Refusal
from bot.language import Context, lock_terms
from tests.language.world import StillClock, shape, without_models

HERE = {"service": "checkout", "environment": "production"}
STAGING = {"environment": "staging"}


@pytest.mark.parametrize(
    ("text", "action", "arguments"),
    [
        ("deploy checkout v1.4.2 to production", "deploy", {"revision": "v1.4.2"}),
        ("Deploy CHECKOUT V1-RC to stg canary 1", "deploy", {"revision": "V1-RC", "canary": 1, **STAGING}),
        ("deploy checkout crash to prod", "deploy", {"revision": "crash"}),
        ("deploy checkout broken to prod", "deploy", {"revision": "broken"}),
        ("deploy checkout missing to prod", "deploy", {"revision": "missing"}),
        ("deploy checkout `sha256:ab12` in prod", "deploy", {"revision": "sha256:ab12"}),
        ("promote checkout from staging", "deploy", {"source": "staging"}),
        ("promote checkout from prod to staging", "deploy", {"source": "production", **STAGING}),
        ("rollback checkout", "rollback", {"target": "last-stable"}),
        ("rollback checkout to v1.4.1 in staging", "rollback", {"target": "v1.4.1", **STAGING}),
        ("rollback checkout in staging to 41", "rollback", {"target": "41", **STAGING}),
        ("rollback checkout to slow", "rollback", {"target": "slow"}),
        ("scale checkout to 0", "scale", {"replicas": 0}),
        ("scale checkout by -2 for 1h30m", "scale", {"replicas": "-2", "duration_seconds": 5400}),
        (
            "scale checkout to 20 at 8:00 for 3h",
            "scale",
            {"replicas": 20, "at": "08:00", "duration_seconds": 10800},
        ),
        ("scale checkout by x2 at tomorrow 08:00", "scale", {"replicas": "x2", "at": "tomorrow 08:00"}),
        ("`restart checkout`", "restart", {}),
        (
            'logs checkout since 15m filter "in staging"',
            "logs",
            {"since_seconds": 900, "filter": "in staging"},
        ),
        ("logs checkout filter boom!", "logs", {"filter": "boom!"}),
        ("status checkout in staging", "status", STAGING),
        ("history checkout", "history", {}),
    ],
)
async def test_the_grammar_needs_no_model(text, action, arguments):
    result = await without_models().understand(text, Context(), "U1")
    assert (shape(result), result.by) == ([{"action": action, **HERE, **arguments}], "command")


async def test_names_may_be_left_to_the_context():
    result = await without_models().understand("logs", Context(service="auth", environment="staging"), "U1")
    assert shape(result) == [{"action": "logs", "service": "auth", **STAGING}]
    assert result.from_context == ("service", "environment")


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("restart chekout", ("checkout",)),
        ("restart auth in stagin", ("staging",)),
        ("deploy auth v2", ("production", "staging")),
        ("deploy auth latest to prod", ()),
        ("deploy auth latest", ()),
        ("scale auth by 3", ("+3", "-3", "x3")),
        ("restart auth at 17:00", ("Preview now", "Cancel")),
    ],
)
async def test_gaps_and_unknown_names_are_asked_about(text, choices):
    result = await without_models().understand(text, Context(service="search"), "U1")
    assert (result.calls, result.question.choices) == ((), choices)


async def test_a_value_out_of_range_is_explained():
    result = await without_models().understand("logs auth since 30d", Context(), "U1")
    assert not result.calls
    assert "since" in result.message


async def test_a_service_may_be_called_anything():
    reader = without_models(services={"logs": [], "in": [], "42": []})
    for name in ("logs", "in", "42"):
        result = await reader.understand(f"scale {name} to 3 in staging", Context(), "U1")
        assert shape(result) == [{"action": "scale", "service": name, "replicas": 3, **STAGING}]


def lock(text):
    return lock_terms.read(without_models().read(text), Context(), StillClock().now())


def test_a_lock_on_a_service_whose_name_is_a_verb():
    terms = lock("lock search for an hour")
    assert (terms.services, terms.duration.total_seconds(), terms.reason) == (("search",), 3600, "")


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("for 450s", 450), ("480s", 480), ("for the next 500s", 500), ("for 500 seconds", 500)],
)
def test_seconds_that_are_no_status_code_are_a_duration(words, seconds):
    terms = lock(f"lock checkout {words}")
    assert (terms.duration.total_seconds(), terms.reason) == (seconds, "")


@pytest.mark.parametrize("reason", ["until the 500s stop", "for the 499s", "502s everywhere"])
def test_a_status_code_can_be_the_reason_for_a_lock(reason):
    terms = lock(f"lock checkout {reason}")
    assert (terms.duration, terms.reason) == (None, reason)


@pytest.mark.parametrize(
    "reason",
    [
        "for 5xx errors",
        "for 5xx",
        "until 4xx drops",
        "for 503 errors",
        "for 2fa rollout",
        "for 3rd party outage",
    ],
)
def test_a_reason_can_begin_with_a_digit(reason):
    terms = lock(f"lock checkout {reason}")
    assert (terms.duration, terms.reason) == (None, reason)


@pytest.mark.parametrize("words", ["for 2hrz migration", "for 90", "for 2x", "for 2 hourz", "until 5th May"])
def test_a_duration_that_cannot_be_read_is_not_taken_for_a_reason(words):
    with pytest.raises(Refusal, match="as a duration"):
        lock(f"lock checkout {words}")


@pytest.mark.parametrize("opening", ["because of", "Because", "due to", "reason:", "for 2h because of"])
def test_a_reason_is_kept_without_its_opening(opening):
    assert lock(f"lock checkout {opening} 500s at the edge").reason == "500s at the edge"


def test_a_lock_for_a_status_code_says_how_to_write_each_meaning():
    with pytest.raises(Refusal, match=r"status code or a duration.*for 500 seconds.*for the 500s"):
        lock("lock checkout for 500s")
