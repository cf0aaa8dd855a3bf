"""Asks how new the samples behind a query are, for each instance."""

from collections.abc import Callable, Sequence
from datetime import datetime

from backends.prometheus.client import Prometheus, Sample
from backends.prometheus.expressions import Selector

REMEMBERED = "1h"  # A series that was there so lately has gone missing, and is not merely unused.
Newest = dict[str, datetime]


def newest_of(selector: str, pod_label: str) -> str:
    return f"max by ({pod_label}) (timestamp({selector}))"


def sampled(
    selectors: Sequence[Selector], answers: Sequence[Sequence[Sample]], instances: Sequence[str]
) -> Newest:
    """A reading is as old as the oldest of its parts. Where a part is by pod, each pod needs one."""
    parts = [
        _by_instance(each.pod_label, found, instances) for each, found in zip(selectors, answers, strict=True)
    ]
    own = [part for each, part in zip(selectors, parts, strict=True) if each.pod_label] or parts
    return {
        name: min(part[name] for part in parts if name in part)
        for name in instances
        if any(name in part for part in own)
    }


async def scraped(
    source: Prometheus,
    selectors: Sequence[Selector],
    requests: Sequence[Selector],
    instances: Sequence[str],
    fill: Callable[[str, Sequence[str] | None], str],
) -> Newest:
    """For instances with no series: when a scrape last showed that there was none to have.

    Without this, `or vector(0)` would read a pod that is not being scraped as one with no errors.
    """
    main = next((each for each in selectors if each.pod_label), selectors[0])
    label = next((each.pod_label for each in (main, *requests) if each.pod_label), "pod")
    up, anything = main.beside("up", label), main.beside("" if main.pod_label else "up")
    witnesses = [(newest_of(each.siblings, each.pod_label), each.pod_label) for each in selectors]
    witnesses += [(newest_of(each.text, each.pod_label), each.pod_label) for each in requests]
    witnesses.append((f"max by ({label}) (timestamp({up}) and {up} == 1)", label))
    # An exporter such as kube-state-metrics speaks for pods that nobody scrapes. Any sign of it must do.
    if main.pod_label:
        loose = f"timestamp(count by ({label}) ({anything}))"
    else:
        loose = f"max(timestamp({anything}) and {anything} == 1)"
    expected = [fill(f"count(last_over_time({each.text}[{REMEMBERED}]))", instances) for each in selectors]
    expected += [fill(f"count(last_over_time({up}[{REMEMBERED}]))", None)] if main.pod_label else []
    asked = [fill(query, instances) for query in (loose, *(query for query, _ in witnesses))]
    last_resort, *answers = await source.vectors([*asked, *expected])
    found = {} if any(answers[len(witnesses) :]) else _by_instance(main.pod_label, last_resort, instances)
    parts = [
        _by_instance(by, samples, instances) for (_, by), samples in zip(witnesses, answers, strict=False)
    ]
    return found | {
        name: max(times) for name in instances if (times := [p[name] for p in parts if name in p])
    }


def _by_instance(pod_label: str, samples: Sequence[Sample], instances: Sequence[str]) -> Newest:
    """A series with no pod label speaks for every instance."""
    if not pod_label:
        return {name: sample.as_time for sample in samples for name in instances}
    return {sample.labels.get(pod_label, ""): sample.as_time for sample in samples}
