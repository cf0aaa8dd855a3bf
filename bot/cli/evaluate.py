"""`handrail eval`: scores the configured models on a file of requests. Touches no platform and no Slack."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from backends.contract import SystemClock
from backends.redaction import Redactor
from bot.actions.base import Actions
from bot.config.resolved import Config
from bot.language import Context, Interpreter, plain_text
from bot.language.evaluation import BadFile, Case, Outcome, changes_among, read_cases, shapes, summary


def evaluate(config: Config, actions: Actions, file: Path, as_json: bool) -> int:
    try:
        cases = read_cases(file, actions)
    except BadFile as error:
        print(error, file=sys.stderr)
        return 2
    outcomes = asyncio.run(_run(config, actions, cases))
    if as_json:
        listed = [
            outcome.model_dump(mode="json")
            | {"exact": outcome.exact if outcome.expect else None, "wrong_change": outcome.wrong_change}
            for outcome in outcomes
        ]
        print(json.dumps({"summary": summary(outcomes), "cases": listed}))
    else:
        print("\n".join(report(outcomes)))
    return 0


async def score(interpreter: Interpreter, config: Config, actions: Actions, case: Case, user: str) -> Outcome:
    text, changes = Redactor(config.file.redaction.patterns)(plain_text(case.text)), changes_among(actions)
    started = time.perf_counter()
    understood = await interpreter.understand(text, case.thread.context() if case.thread else Context(), user)
    got, *also = shapes(understood, changes)
    return Outcome(
        changes=changes,
        text=case.text,
        got=got,
        by=understood.by,
        seconds=time.perf_counter() - started,
        expect=case.expect,
        also=tuple(also),
        expect_also=case.also,
        stood_in=understood.stood_in,
        usage=understood.usage,
    )


async def _run(config: Config, actions: Actions, cases: Sequence[Case]) -> list[Outcome]:
    interpreter, watched = Interpreter(config, actions, os.environ, SystemClock()), sys.stderr.isatty()
    outcomes = []
    try:
        await interpreter.warm(progress=watched)
        for number, case in enumerate(cases, 1):
            if watched:
                print(f"{number} of {len(cases)}", end="\r", file=sys.stderr)
            # Each case is its own user, so that the limit on calls does not skew the score.
            outcomes.append(await score(interpreter, config, actions, case, f"eval-{number}"))
    finally:
        await interpreter.close()
    return outcomes


def report(outcomes: Sequence[Outcome]) -> list[str]:
    lines = []
    for outcome in outcomes:
        if outcome.exact:
            continue
        kind = "WRONG CHANGE" if outcome.wrong_change else "Missed" if outcome.expect else "Unlabelled"
        lines.append(f"{kind} ({outcome.by}): {json.dumps(outcome.text, ensure_ascii=False)}")
        if outcome.expect:
            lines += [f"  expected {json.dumps(shape)}" for shape in (outcome.expect, *outcome.expect_also)]
        lines += [f"  got      {json.dumps(shape)}" for shape in (outcome.got, *outcome.also)]
    totals = summary(outcomes)
    rate = f" ({totals['exact_rate']:.1%})" if totals["labelled"] else ""
    cost = "no priced calls" if totals["cost"] is None else f"${totals['cost']:.4f}"
    rows = {
        "Exact": f"{totals['exact']} of {totals['labelled']}{rate}",
        "Wrong changes": totals["wrong_changes"],
        "Needless questions": totals["needless_questions"],
        "Read by": ", ".join(f"{by} {count}" for by, count in totals["by"].items()),
        "Latency": ", ".join(f"{at} {totals[f'{at}_seconds'] * 1000:.0f} ms" for at in ("median", "p95")),
        "Tokens": f"{totals['input_tokens']} in, {totals['output_tokens']} out",
        "Cost": cost,
    }
    if cause := next((outcome.stood_in for outcome in outcomes if outcome.stood_in), None):
        rows["Warning"] = f"the embedded model stood in for {totals['stood_in']}: {cause}"
    return [*lines, *([""] if lines else []), *(f"{name:<20}{value}" for name, value in rows.items())]
