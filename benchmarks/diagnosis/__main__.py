"""Plays generated drills on the test cluster: `python -m benchmarks.diagnosis --first 6000 --count 100`."""

import argparse
import asyncio
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.diagnosis.faults import FAULTS
from benchmarks.diagnosis.playing import play_all


def report(results, took):
    healthy = [each for each in results if each.fault.says is None]
    fixable = [each for each in results if each.fault.fixable]
    times = sorted(each.seconds for each in results if each.seconds)
    kinds = len({each.fault for each in results if each.fault.says})
    print(
        f"{len(results)} drills in {took:.0f} s, with {kinds} of {sum(bool(f.says) for f in FAULTS)} "
        f"kinds of fault"
    )
    print(f"First cause right: {sum(each.right for each in results)} of {len(results)}")
    print(f"Healthy, and given a fault: {sum(not each.right for each in healthy)} of {len(healthy)}")
    print(f"Healed by the first button: {sum(bool(each.healed) for each in fixable)} of {len(fixable)}")
    print(f"Answer: median {statistics.median(times):.2f} s, slowest {times[-1]:.2f} s")


async def main(options):
    def show(result):
        if options.verbose or not result.passed:
            print(result, end="\n\n" if result.passed else "\n-- WRONG\n\n", flush=True)

    faults = [each for each in FAULTS if options.fault in each.name] if options.fault is not None else None
    seeds, began = (
        range(options.first, options.first + (len(faults) if faults else options.count)),
        time.monotonic(),
    )
    with tempfile.TemporaryDirectory() as folder:
        results = await play_all(seeds, Path(folder), options.at_once, faults, show)
    report(results, time.monotonic() - began)
    return not all(each.passed for each in results)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=100)
parser.add_argument("--fault", help="instead, each fault with this in its name, once")
parser.add_argument("--at-once", type=int, default=8)
parser.add_argument("--verbose", action="store_true", help="print every answer")
logging.disable(logging.WARNING)
sys.exit(asyncio.run(main(parser.parse_args())))
