"""`make simulate`: plays many conversations, and prints the shortest that fails each check."""

import argparse
import gc
import itertools
import logging
import multiprocessing
import os
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor

import tests.conftest  # noqa: F401  # it hides this machine's cluster, cloud accounts and Slack from the bot
from tests.simulation.checks import CHECKS
from tests.simulation.rules import RULES
from tests.simulation.search import Findings, search, shortest

REPORT_EVERY = 60  # seconds


def names_of(known):
    def parse(text):
        if unknown := set(names := text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
        return names

    return parse


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def arguments():
    parser = argparse.ArgumentParser(prog="make simulate", description=__doc__)
    parser.add_argument("--steps", type=positive, default=100_000, help="how many to play (100,000)")
    parser.add_argument("--seed", type=int, default=0, help="of the first conversation; each takes the next")
    parser.add_argument("--processes", type=positive, default=os.cpu_count(), help="one for each core")
    parser.add_argument("--checks", type=names_of(CHECKS), default=list(CHECKS), help=",".join(CHECKS))
    parser.add_argument("--without", type=names_of(RULES), default=[], help=f"rules: {', '.join(RULES)}")
    return parser.parse_args()


def prepare_process():
    logging.root.addHandler(logging.NullHandler())  # what the bot logs matters only if a check says so
    gc.freeze()
    gc.set_threshold(50_000)


def simulate(options, names):
    findings, seeds, began = Findings(), itertools.count(options.seed), time.monotonic()
    context, reported = multiprocessing.get_context("fork"), began
    with ProcessPoolExecutor(options.processes, context, prepare_process) as pool:
        # Results are taken in the order of their seeds, so the report does not depend on the processes.
        running = deque()
        while findings.counts["steps"] < options.steps:
            while len(running) < 2 * options.processes:
                running.append(pool.submit(search, [next(seeds)], options.checks, names))
            found = running.popleft().result()
            findings.add(found.counts, found.failures)
            if findings.counts["conversations"] >= 100 and not findings.counts["steps"]:
                sys.exit("These rules make no step that can be played. Leave fewer of them out.")
            if time.monotonic() - reported > REPORT_EVERY:
                reported, failing = time.monotonic(), ", ".join(findings.failures) or "none"
                print(f"{findings.counts['steps']} steps so far. Checks that fail: {failing}.", flush=True)
        seconds = time.monotonic() - began
        for each in running:
            each.cancel()
        for failure in pool.map(shortest, findings.failures.values()):
            print(f"{failure}\n", flush=True)
    for name, count in sorted(findings.counts.items()):
        print(f"{count:7} {name}")
    print(f"\n{seconds:.0f} s, {findings.counts['steps'] / seconds:.0f} steps a second")
    for fault in (refusals := list(findings.too_many_refusals())):
        print(fault)
    return not (findings.failures or refusals)


def main():
    options = arguments()
    if not (names := [name for name in RULES if name not in options.without]):
        sys.exit("That leaves no rule. Leave fewer of them out.")
    passed = simulate(options, names)
    print("PASSED" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
