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
from functools import partial

import tests.conftest  # noqa: F401  # it hides this machine's cluster, cloud accounts and Slack from the bot
from tests.simulation.checks import CHECKS
from tests.simulation.replay import LENGTH, replay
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
    parser.add_argument(
        "--steps", type=positive, help=f"how many to play: 100,000, or {LENGTH} a seed on the cluster"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the first conversation; each takes the next")
    parser.add_argument("--processes", type=positive, help="one for each core, or three on the cluster")
    parser.add_argument("--checks", type=names_of(CHECKS), default=list(CHECKS), help=",".join(CHECKS))
    parser.add_argument("--without", type=names_of(RULES), default=[], help=f"rules: {', '.join(RULES)}")
    parser.add_argument(
        "--cluster", action="store_true", help="replay seeds on the test cluster, on real time"
    )
    parser.add_argument("--seeds", type=positive, default=20, help="how many to replay there (20)")
    options = parser.parse_args()
    if options.cluster and not os.environ.get("HANDRAIL_TEST_KUBECONFIG"):
        parser.error("--cluster needs the test cluster: see tests/lab/cluster.sh")
    options.steps = options.steps or (LENGTH if options.cluster else 100_000)
    options.processes = options.processes or os.cpu_count() * (3 if options.cluster else 1)
    return options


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
            for check, failure in found.failures.items():  # at once, so that it can be studied during the run
                print(f"Seed {failure.seed} fails `{check}`: {failure.faults[0]}", flush=True)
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
    print_counts(findings)
    print(f"\n{seconds:.0f} s, {findings.counts['steps'] / seconds:.0f} steps a second")
    for fault in (refusals := list(findings.too_many_refusals())):
        print(fault)
    return not (findings.failures or refusals)


def replay_on_cluster(options, names):
    """A failure is not shortened here, since each try would take minutes."""
    findings, differences = Findings(), 0
    seeds = range(options.seed, options.seed + options.seeds)
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("fork"), prepare_process) as pool:
        for each in pool.map(
            partial(replay, checks=options.checks, names=names, length=options.steps), seeds
        ):
            findings.add(each.findings.counts, each.findings.failures)
            differences += bool(each.difference)
            failing = ", ".join(each.findings.failures) or "none"
            verdict = "differ" if each.difference else "agree"
            print(f"Seed {each.seed}: the platforms {verdict}. Checks that fail: {failing}.", flush=True)
            if each.difference:
                print(f"\n{each.difference}\n", flush=True)
    for failure in findings.failures.values():
        print(f"\n{failure}\n")
    print_counts(findings)
    print(f"{differences:7} seeds on which the platforms differ")
    return not (findings.failures or differences)


def print_counts(findings):
    for name, count in sorted(findings.counts.items()):
        print(f"{count:7} {name}")


def main():
    options = arguments()
    if not (names := [name for name in RULES if name not in options.without]):
        sys.exit("That leaves no rule. Leave fewer of them out.")
    passed = (replay_on_cluster if options.cluster else simulate)(options, names)
    print("PASSED" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
