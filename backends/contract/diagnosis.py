"""What a check is given, and what it finds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from backends.contract.base import Json, Value
from backends.contract.observations import Cohort, Observation, Traffic, Trouble, TroubleKind


class Fix(Value):
    """A request for one of the bot's actions. It is offered only where the config allows it."""

    label: str
    action: str
    arguments: Json = {}  # beyond the service and the environment


class Cause(Value):
    kind: str  # "oom"
    summary: str  # one sentence, with no log text in it
    # 90 stops instances from starting, 80 kills them, 60 fails requests, and under 40 does no harm yet.
    weight: int = 50
    evidence: tuple[str, ...] = ()
    log: str = ""  # withheld wherever logs are
    advice: str = ""  # what to do where no button can
    fixes: tuple[Fix, ...] = ()
    instances: tuple[str, ...] = ()  # that have it
    # Text in the name or new value of a field whose change could do this, and which way a size must move.
    fields: Mapping[str, Literal["any", "up", "down"]] = {}
    from_code: bool = False  # any change of image, env or config could do it too


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What a platform has read around a workload, beyond its observation."""

    objects: Mapping[str, Sequence[Json]] = field(default_factory=dict)  # raw, by the platform's own kinds
    unread: Mapping[str, str] = field(default_factory=dict)  # by kind, why not
    sizes: Mapping[str, str] = field(
        default_factory=dict
    )  # the app's `memory` and `cpu`, as Resize sets them
    container: str | None = None  # the app's
    checks: Sequence["Check"] = ()  # its own. Each replaces the built-in one of the same name.


@dataclass(frozen=True, kw_only=True)
class Facts:
    """All the evidence about one service. Log text is redacted."""

    service: str
    now: datetime
    seen: Observation
    platform: Inspection = Inspection()
    tails: Mapping[str, str] = field(
        default_factory=dict
    )  # by instance or run, for a few that are in trouble
    logs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by instance, the newest lines
    traffic: Mapping[str, Traffic] = field(default_factory=dict)  # by instance, and under "" of them all
    error_limit: float | None = None
    too_many_errors: bool = False  # of them all, and by more than chance
    known_patterns: frozenset[str] | None = None  # of the errors that the last good release logged


@dataclass(frozen=True, kw_only=True)
class Check:
    """`find` must be a pure function. It is left out, and said to be, when something it `needs` is unread."""

    name: str  # follows "Checked:", as "crashes" does
    find: Callable[[Facts], Iterable[Cause]]
    needs: tuple[str, ...] = ()  # "logs", "metrics", or kinds of `Inspection.objects`


def troubles(
    cohorts: Iterable[Cohort], *kinds: TroubleKind
) -> Iterator[tuple[Cohort, Trouble, tuple[str, ...]]]:
    """Of each cohort, its commonest trouble of these kinds, with every instance that has one of them."""
    for cohort in cohorts:
        found = {each.name: t for each in cohort.instances if (t := each.trouble) and t.kind in kinds}
        if messages := [each.message for each in found.values()]:
            yield cohort, max(found.values(), key=lambda each: messages.count(each.message)), tuple(found)
