"""Reads a query with a PromQL parser, to find what it selects and to correct its counters. No I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import promql_parser as promql

from backends.contract import Refused
from backends.prometheus.queries import STRING, fill
from backends.redaction import shortened

MOST_OPERATORS = 100  # The parser takes time that grows steeply with the depth of a query.
_OPERATOR = re.compile(r"""[-+*/%^(<>]|==|!=(?!\s*")|\b(?:and|or|unless|atan2)\b|:\w*\]""", re.IGNORECASE)
_TARGET_LABELS = ("cluster", "namespace", "job")  # `up` has these too.
_SERVICE_LABELS = (*_TARGET_LABELS, "service", "app")
_COUNTER_NAMES = ("_total", "_count", "_sum", "_bucket")
_PER_SECOND = ("rate", "irate")
_DEFAULTS = ("vector", "absent", "absent_over_time")
_STRING_OR_COMMENT = re.compile(rf"#[^\n]*|({STRING})", re.DOTALL)
_MASK = re.compile(r'"__string(\d+)__"|__string(\d+)__')


@dataclass(frozen=True)
class Selector:
    """Its texts still have `$pods` and the other variables in their strings."""

    text: str
    pod_label: str  # This is the label that is matched against `$pods`, or "".
    target: tuple[str, ...]  # These matchers say whose series it selects.
    siblings: str  # This selects all of that service's series of the metric, whatever their code or path.
    metric: str
    labels: tuple[str, ...]  # Beyond those of its siblings, it wants certain values of these.

    def beside(self, metric: str, pod_label: str = "") -> str:
        """Another metric of the same target."""
        label = self.pod_label or pod_label
        matchers = [*self.target, f'{label}=~"$pods"'] if label else self.target
        return f"{metric}{{{','.join(matchers)}}}"


class Expression:
    """Raises Refused for what is not PromQL."""

    def __init__(self, query: str, variables: Mapping[str, str]) -> None:
        self._query = query
        self._strings: list[str] = []
        # The parser prints strings without their escapes and knows no RE2, so it never sees their text.
        self._masked = fill(_STRING_OR_COMMENT.sub(self._mask, query), variables)
        if len(_OPERATOR.findall(self._masked)) > MOST_OPERATORS:
            raise Refused(
                f"The query has more than {MOST_OPERATORS} operators and brackets. "
                "Shorten it with a recording rule."
            )
        try:
            self._tree = promql.parse(self._masked)
        except ValueError as error:
            raise Refused(
                f"The query is not PromQL that I can read ({shortened(str(error), 200)}), so I cannot "
                "check the age of its data. Write it in standard PromQL."
            ) from None
        self.selectors: list[Selector] = []  # Only those that read the present are listed.
        self.has_default = False  # It says what no data means, as `or vector(0)` does.
        self.guarded: list[str] = []  # These are the parts that an `or vector(…)` stands in for.
        self.metrics: list[str] = []
        self._path: list[promql.Expr] = []
        promql.walk(self._tree, self._note, self._leave)

    def counting_from_zero(self, witnesses: Sequence[Selector], samples: int = 1) -> str:
        """`increase` starts at a series' first sample, but a counter that appears late began at zero.

        It is late if its target was scraped without it, as `up`, its siblings or `witnesses` show. Only
        those that have at least this many `samples` are corrected.
        """
        corrections: list[str] = []

        def corrected(node: promql.Expr) -> promql.Expr | None:
            self._path.pop()
            if not self._reads_present(self._path):
                return None
            if text := self._correction(node, witnesses, samples):
                # A name stands in for it, so that the parser never has to print it.
                corrections.append(text)
                return promql.parse(f"__correction{len(corrections) - 1}__")
            return None

        tree = promql.transform(self._tree, self._path.append, corrected)
        if not corrections:
            return self._query
        stand_ins = r"__correction(\d+)__(?:\{\})?"
        return re.sub(stand_ins, lambda found: corrections[int(found[1])], self._unmasked(tree))

    def as_sum(self, query: str) -> str:
        """One number from this query or its corrected form, whether that gives series or a scalar."""
        try:
            promql.parse(f"sum({self._masked})")
        except ValueError:
            return f"vector({query}\n)"
        return f"sum({query}\n)"

    def _correction(self, node: promql.Expr, witnesses: Sequence[Selector], samples: int) -> str | None:
        def late(selector: promql.VectorSelector, window: timedelta, at: str = "") -> str:
            return _late(self._selector(selector), witnesses, window, samples, at)

        if isinstance(node, promql.Call) and node.args and isinstance(node.args[0], promql.MatrixSelector):
            name, inner, window = node.func.name, node.args[0].vector_selector, node.args[0].range
            factors = {"increase": "* 1"} | dict.fromkeys(_PER_SECOND, f"/ {window.total_seconds()}")
            factors |= {"delta": "* 1", "min_over_time": "* 0"} if _named_as_counter(inner) else {}
            if name in factors and self._reads_present([inner]):
                return f"({late(inner, window)} {factors[name]} or {self._unmasked(node)})"
        if not isinstance(node, promql.VectorSelector) or node.at:
            return None
        if self._path and isinstance(self._path[-1], promql.MatrixSelector):
            return None
        if node.offset:  # As in `errors_total - errors_total offset 1m`.
            subtracted = any(
                isinstance(each, promql.BinaryExpr) and str(each.op) == "-" for each in self._path
            )
            if subtracted and _named_as_counter(node) and node.offset > timedelta():
                return f"({self._unmasked(node)} or 0 * {late(node, node.offset)})"
            return None
        for call, inside in zip(self._path, self._path[1:], strict=False):  # As in `increase(sum(a)[1m:])`.
            counts = isinstance(call, promql.Call) and call.func.name in ("increase", *_PER_SECOND)
            if counts and isinstance(inside, promql.SubqueryExpr) and inside.range:
                return f"({self._unmasked(node)} or 0 * {late(node, inside.range, ' @ end()')})"
        return None

    def _note(self, node: promql.Expr) -> None:
        self._path.append(node)
        if isinstance(node, promql.Call) and node.func.name in _DEFAULTS:
            self.has_default = True
        if isinstance(node, promql.BinaryExpr) and str(node.op) == "or" and _is_constant(node.rhs):
            self.guarded.append(self._unmasked(node.lhs))
        if isinstance(node, promql.VectorSelector) and node.name:
            self.metrics.append(self._unmasked(node.name))
        if isinstance(node, promql.VectorSelector) and self._reads_present(self._path):
            self.selectors = list(dict.fromkeys([*self.selectors, self._selector(node)]))

    def _leave(self, _: promql.Expr) -> None:
        self._path.pop()

    @staticmethod
    def _reads_present(path: Sequence[promql.Expr]) -> bool:
        for node in path:
            if isinstance(node, promql.VectorSelector | promql.SubqueryExpr) and (
                node.offset or (node.at and node.at.type == promql.AtModifierType.At)
            ):
                return False
        return True

    def _selector(self, node: promql.VectorSelector) -> Selector:
        matchers = node.matchers.matchers
        pods = [
            each
            for each in matchers
            if each.op == promql.MatchOp.Re and self._unmasked(each.value)[1:-1] in ("$pods", "${pods}")
        ]
        text = self._unmasked(f"{node.name or ''}{node.matchers}")
        kept = [each for each in matchers if each.name in ("__name__", *_SERVICE_LABELS)] + pods[:1]
        has_name = node.name or any(each.name == "__name__" for each in matchers)
        return Selector(
            text,
            self._unmasked(pods[0].name) if pods else "",
            tuple(self._unmasked(each) for each in matchers if each.name in _TARGET_LABELS),
            self._unmasked(f"{node.name or ''}{{{','.join(map(str, kept))}}}") if has_name else text,
            self._unmasked(node.name or ""),
            tuple(self._unmasked(e.name) for e in matchers if e not in kept and self._wants_a_value(e)),
        )

    def _wants_a_value(self, matcher: promql.Matcher) -> bool:
        """A matcher that takes any value may be for a label that only errors have, such as `error_type`."""
        positive = matcher.op in (promql.MatchOp.Equal, promql.MatchOp.Re)
        return positive and self._unmasked(matcher.value)[1:-1] not in ("", ".*", ".+")

    def _mask(self, found: re.Match[str]) -> str:
        if not found[1]:
            return ""
        self._strings.append(found[1])
        return f'"__string{len(self._strings) - 1}__"'

    def _unmasked(self, part: object) -> str:
        return _MASK.sub(lambda found: self._strings[int(found[1] or found[2])], str(part))


def _is_constant(node: promql.Expr) -> bool:
    if isinstance(node, promql.ParenExpr):
        return _is_constant(node.expr)
    return isinstance(node, promql.Call) and node.func.name == "vector"


def _named_as_counter(selector: promql.VectorSelector) -> bool:
    return (selector.name or "").endswith(_COUNTER_NAMES)


def _late(counter: Selector, witnesses: Sequence[Selector], window: timedelta, samples: int, at: str) -> str:
    """The counter's series that began within the window, after their target's first scrape in it."""
    span, label = f"{int(window.total_seconds() * 1000)}ms", counter.pod_label or "job, instance"
    others = [counter.siblings, *(each.text for each in witnesses if each.pod_label == counter.pod_label)]
    scrapes = [f"count_over_time({each}[{span}]{at})" for each in dict.fromkeys(others)]
    scrapes.append(f"sum_over_time({counter.beside('up')}[{span}]{at})")
    own = f"(count_over_time({counter.text}[{span}]{at}) >= {samples})"
    fewer = f"({own} < on ({label}) group_left () max by ({label}) ({' or '.join(scrapes)}))"
    return f"({counter.text}{at} and {fewer} unless {counter.text}{at} offset {span})"
