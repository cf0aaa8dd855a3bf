"""Sets of 100 leaks and 100 harmless error lines, each written by a model that had not seen the rules.

A set stays blind only until the rules are changed to fit it. It is then renamed, and a new one is written.
The made-up secrets are stored backwards, so that no scanner takes them for real ones.
"""

import json
from pathlib import Path

from benchmarks.redaction.forms import is_hidden

SETS = Path(__file__).with_name("sets")


def score(path, redact):
    """The leaks that stay readable, and the harmless lines that are changed at all."""
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    leaks = [(row["form"], row["backwards"][::-1]) for row in rows if "form" in row]
    shown = [(redact(form.replace("§", secret)), secret) for form, secret in leaks]
    missed = [text for text, secret in shown if not is_hidden(text, secret)]
    harmless = [row["harmless"] for row in rows if "harmless" in row]
    assert len(leaks) == len(harmless) == 100
    return missed, [redact(line) for line in harmless if redact(line) != line]
