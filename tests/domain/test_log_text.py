from hypothesis import given
from hypothesis import strategies as st

from backends.contract import LogStream
from backends.redaction import Redactor
from bot.domain.log_text import PAGE, page, readable


def stream(name, *lines, start=0, step=2, previous=False):
    times = [f"2026-01-01T10:00:{start + number * step:02}.000000000Z" for number in range(len(lines))]
    return LogStream(f"checkout-abc-{name}", lines, times, previous)


def shown(*streams, wanted=None):
    return readable(streams, Redactor(), wanted)[0].split("\n")


def test_instances_are_merged_by_time_and_a_last_run_is_marked():
    assert shown(stream("a", "one", "three"), stream("b", "two", start=1, previous=True)) == [
        "10:00:00 [a] one",
        "10:00:01 [b†] two",
        "10:00:02 [a] three",
    ]


def test_repeats_are_folded_with_their_count():
    assert shown(stream("a", "timeout", "timeout", "done"), stream("b", "timeout", start=1)) == [
        "10:00:00 [2 instances] timeout  (×3 until 10:00:02)",
        "10:00:04 [a] done",
    ]


def test_a_stack_trace_stays_whole_through_merging_and_filtering():
    python = stream(
        "a",
        "Traceback (most recent call last):",
        '  File "app.py", line 3',
        "    pay()",
        "KeyError: 'card'",
        "next",
    )
    java = stream(
        "b",
        "java.lang.IllegalStateException: card",
        "\tat Pay.run(Pay.java:3)",
        "Caused by: boom",
        "\t... 2 more",
        "next",
        start=1,
    )
    assert [line.split("] ")[-1].strip() for line in shown(python, java, wanted="CARD")] == [
        line.strip() for line in (*python.lines[:4], *java.lines[:4])
    ]


def test_json_lines_are_made_readable_and_stay_redacted():
    line = (
        '{"ts": 1, "level": "error", "msg": "charge failed", "order": 7, "password": "' + "hunter2" * 2 + '"}'
    )
    assert shown(stream("a", line, "{not json")) == [
        "10:00:00 [a] error charge failed order=7 password=[redacted]",
        "10:00:02 [a] {not json",
    ]


def test_colours_and_escapes_do_not_hide_a_secret():
    secret = "hunter2" * 2
    lines = (f"\x1b[36mpassword\x1b[0m={secret}", '{"msg": "pass\\u0077ord=' + secret + '"}')
    assert secret not in "".join(shown(stream("a", *lines)))


def test_a_private_key_is_hidden_across_its_lines():
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2
    assert body not in "".join(
        shown(stream("a", "-----BEGIN " + "PRIVATE KEY-----", body, "-----END " + "PRIVATE KEY-----"))
    )


def test_a_long_line_says_what_was_cut():
    assert shown(stream("a", "word " * 400))[0].endswith("(500 more characters)")


@given(st.lists(st.tuples(st.sampled_from(["a", " at b"]), st.integers(1, 900)), max_size=12))
def test_pages_fit_and_lose_nothing(lines):
    text = "\n".join(start + "x" * length * 4 for start, length in lines)
    pages = [page(text, number)[0] for number in range(page(text, 1)[1], 0, -1)]
    assert all(0 < len(each) <= PAGE for each in pages)
    assert "".join(pages).replace("\n", "") == text.replace("\n", "")
