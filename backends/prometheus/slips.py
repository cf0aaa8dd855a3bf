"""Finds selectors that match nothing because they are misspelt, and not because nothing has gone wrong.

A counter of errors often has no series until the first error, so an empty answer alone shows neither.
"""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches

from backends.prometheus.client import Prometheus
from backends.prometheus.expressions import Selector

NEAR = 0.92  # This takes a slip of a letter or two, and not `read` for `write`.
_NAME = "handrail_metric"


async def unknown(source: Prometheus, selectors: Sequence[str]) -> tuple[str, ...]:
    """Those with no series for a week. The present is asked first, since a week is much to read."""
    left = tuple(dict.fromkeys(selectors))
    for query in ("count({})", "count(last_over_time({}[7d]))"):
        answers = await source.vectors([query.format(each) for each in left])
        left = tuple(each for each, samples in zip(left, answers, strict=True) if not samples)
    return left


def probes(selectors: Sequence[Selector]) -> list[str]:
    """For each, a count of the service's series of its metric, and of those that have each of its labels."""
    return [
        f"count({text})"
        for each in selectors
        for text in (each.siblings, *(_having(each.siblings, label) for label in each.labels))
    ]


async def find(
    source: Prometheus, selectors: Sequence[Selector], matched: Sequence[bool], fill: Callable[[str], str]
) -> str | None:
    """`matched` says which of the `probes` had an answer. It seldom takes another request."""
    answers = iter(matched)
    for each in selectors:
        has_series = next(answers)
        lacking = [label for label in each.labels if not next(answers)]
        if has_series:
            for label in lacking:
                if each.metric and await unknown(source, [_having(f"{each.metric}{{}}", label)]):
                    return f"{each.metric} has no label {label}"
        elif (near := await _near(source, each, fill)) and await unknown(source, [each.metric]):
            return f"there is no metric {each.metric}, but there is {near}"
    return None


def _having(selector: str, label: str) -> str:
    quoted = label if label.isidentifier() else f'"{label}"'
    return f'{selector[:-1]}{"" if selector.endswith("{}") else ","}{quoted}!=""}}'


async def _near(source: Prometheus, selector: Selector, fill: Callable[[str], str]) -> str | None:
    """A metric of the same pods with almost its name. Other digits make another metric, as in `http_4xx`."""
    if not (selector.metric and (selector.pod_label or selector.target)):
        return None
    named = f'label_replace({selector.beside("")}, "{_NAME}", "$1", "__name__", "(.+)")'
    [found] = await source.vectors([fill(f"count by ({_NAME}) ({named})")])
    digits = re.findall(r"\d+", selector.metric)
    names = {_stem(n): n for each in found if re.findall(r"\d+", n := each.labels[_NAME]) == digits}
    return next((names[each] for each in get_close_matches(_stem(selector.metric), names, 1, NEAR)), None)


def _stem(metric: str) -> str:
    """Client libraries add `_total` to a counter's name, so it is easily left out of a query."""
    return metric.casefold().removesuffix("_total")
