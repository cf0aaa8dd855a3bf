"""Scores the scripted models and the embedded reader: `python -m benchmarks.evals [tuning | set-aside]`."""

import argparse
import asyncio

from benchmarks.evals import scripted
from bot.language.evaluation import summary


async def main(half: str) -> None:
    stressed = scripted.cases(f"stressed-{half}.jsonl")
    rows = (
        ("Makes the right call", scripted.right, stressed, False),
        ("Makes the right call, guarded", scripted.right, stressed, True),
        ("Invents one argument", scripted.inventing, stressed, False),
        ("Always asks for status", scripted.constant, stressed, False),
        ("Embedded", None, stressed, False),
        ("Embedded, on held-out.jsonl", None, scripted.cases("held-out.jsonl"), False),
        ("Embedded, on requests.jsonl", None, scripted.cases("requests.jsonl"), False),
    )
    for name, script, cases, guarded in rows:
        totals = summary(await scripted.run(script, cases, guarded=guarded))
        exact = f"{totals['exact']} of {totals['labelled']} exact ({totals['exact_rate']:.1%})"
        print(f"{name:<32}{exact}, {totals['wrong_changes']} wrong change cards")
    careless = await scripted.run(scripted.right, scripted.careless_cases(f"limits-{half}.jsonl"))
    print(f"{'Drops the limit':<32}{sum(each.exact for each in careless)} of {len(careless)} got its card")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("half", nargs="?", choices=("tuning", "set-aside"), default="tuning")
asyncio.run(main(parser.parse_args().half))
