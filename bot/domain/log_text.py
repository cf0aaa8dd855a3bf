"""Makes several instances' logs into one text that a person can read, and cuts it into pages.

The order matters. Each stream is redacted whole, since a private key spans lines. The filter runs
after that, so it cannot be used to guess a secret.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from backends.contract import LogStream
from backends.redaction import with_variables

PAGE = 2800  # characters, within what one Slack block takes
LONGEST_LINE = 1500
_CONTINUES = (
    " ",
    "\t",
    "Caused by:",
    "Traceback (most recent",
    "During handling of",
    "goroutine ",
    "created by ",
)
# One class first and no alternatives, which `re` scans for several times as fast.
_COLOURS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f](?:(?<=\x1b)\[[0-9;]{0,30}[A-Za-z])?")
_TIME = ("time", "ts", "timestamp", "@timestamp")
_LEADING = ("level", "severity", "lvl", "msg", "message")

Record = tuple[str, str, str]  # time, source, and one line or one whole stack trace


def readable(
    streams: Sequence[LogStream], redact: Callable[[str], str], wanted: str | None
) -> tuple[str, int]:
    """The merged text, oldest first, and how many records it stands for."""
    redact = with_variables(redact, (each for stream in streams for each in stream.variables))
    records = [record for stream in streams for record in _records(stream, redact)]
    if wanted:
        needle = wanted.casefold()
        records = [record for record in records if _matches(needle, record[2], redact)]
    records.sort(key=itemgetter(0))
    folded = []
    for body, group in groupby(records, itemgetter(2)):
        repeats = list(group)
        time, source, _ = repeats[0]
        first, newline, trace = _prettier(body, redact).partition("\n")
        if len(repeats) > 1:
            sources = {record[1] for record in repeats}
            source = source if len(sources) == 1 else f"{len(sources)} instances"
            first += f"  (×{len(repeats)} until {repeats[-1][0][11:19]})"
        folded.append(f"{time[11:19]} [{source}] {first}{newline}{trace}")
    return "\n".join(folded), len(records)


def clean_lines(stream: LogStream, redact: Callable[[str], str]) -> list[str]:
    # Colour codes go first, or one could split a secret from the key that gives it away.
    return redact(_COLOURS.sub("", "\n".join(stream.lines))).split("\n")


def _records(stream: LogStream, redact: Callable[[str], str]) -> Iterator[Record]:
    service, slash, instance = stream.instance.rpartition("/")  # in the logs of several services
    source = service + slash + instance.rsplit("-", 1)[-1] + ("†" if stream.previous else "")
    lines = clean_lines(stream, redact)
    time, held, in_trace = "", list[str](), False
    for stamp, text in zip(stream.times, lines, strict=False):
        if len(text) > LONGEST_LINE and text[0] != "{":
            text = _clipped(text)
        continues = text.startswith(_CONTINUES) or not text
        # Python names the exception, and Go each function, on an unindented line inside the trace.
        closes = in_trace and (held[-1].startswith((" ", "goroutine ")) or text.endswith(")"))
        if held and (continues or closes):
            held.append(text if text.startswith((" ", "\t")) else f"  {text}")
            in_trace = text.startswith(("Traceback", "goroutine ")) or (
                in_trace and (continues or text.endswith(")"))
            )
            continue
        if held:
            yield time, source, "\n".join(held)
        time, held, in_trace = stamp, [text], text.startswith(("Traceback", "goroutine "))
    if held:
        yield time, source, "\n".join(held)


def _matches(needle: str, body: str, redact: Callable[[str], str]) -> bool:
    """As it was logged, or as it is shown."""
    return needle in body.casefold() or (
        body.startswith("{") and needle in _prettier(body, redact).casefold()
    )


def _clipped(text: str) -> str:
    return (
        f"{text[:LONGEST_LINE]}… ({len(text) - LONGEST_LINE} more characters)"
        if len(text) > LONGEST_LINE
        else text
    )


def _prettier(body: str, redact: Callable[[str], str]) -> str:
    """A JSON line as its level and message, then its other fields."""
    if not body.startswith("{"):
        return body
    try:
        record = json.loads(body)
    except (ValueError, RecursionError):
        return _clipped(body)
    words = [str(record.pop(key)) for key in _LEADING if key in record]
    words += [f"{key}={value}" for key, value in record.items() if key not in _TIME]
    shown = " ".join(words)
    if "\\" in body:  # decoding escapes can reveal a secret that was not one before
        shown = redact(_COLOURS.sub("", shown).encode(errors="replace").decode())
    return "\n  ".join(map(_clipped, shown.split("\n")))


def page(text: str, number: int) -> tuple[str, int]:
    """Page `number`, counted from the end, and how many there are. Traces stay whole if they fit."""
    found, pages, end = "", 0, len(text)
    while end > 0:
        start = _page_start(text, end)
        pages += 1
        if pages == number:
            found = text[start:end]
        end = start - 1 if start and text[start - 1] == "\n" else start
    return found, pages


def _page_start(text: str, end: int) -> int:
    if end <= PAGE:
        return 0
    first = cut = text.find("\n", end - PAGE - 1, end - 1)
    while cut != -1 and text[cut + 1] in " \t":
        cut = text.find("\n", cut + 1, end - 1)
    return cut + 1 if cut != -1 else first + 1 if first != -1 else end - PAGE
