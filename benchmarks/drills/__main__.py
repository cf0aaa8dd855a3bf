"""Handrail and a kubectl runbook on the same incidents, on the test cluster. Prints Markdown.

    tests/lab/cluster.sh up && eval "$(tests/lab/cluster.sh env)"
    python -m benchmarks.drills [--only WORD] [--transcripts FILE]

It takes about 15 minutes, since kubectl is left to reach its default deadline of 600 s.
After `eval "$(tests/lab/argocd.sh)"`, --argocd plays the drills on real Argo CD instead.
"""

import argparse
import asyncio
import logging
import os
import platform
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.drills import argocd, deploys, releases, rollbacks, workloads
from benchmarks.drills.players import HOLD, Result, complaints, play
from benchmarks.drills.stopwatch import verdict_delays

AT_ONCE = 6
REPEATS = 3
LEAST_RATIO, LONGEST_DELAY = 40, 1.0


async def played(drill, folder, *, chat, turn):
    side = "Handrail" if chat else "kubectl"
    try:
        result = await play(drill, folder, chat=chat, turn=turn)
    except Exception as error:  # counts against that side
        result = Result("did not finish", float("nan"), str(error), faults=("the drill did not finish",))
    print(
        f"{side}, {drill.name}: {result.verdict} in {result.seconds:.1f} s {result.faults}", file=sys.stderr
    )
    if chat and (wrong := complaints(drill, result)):
        print(wrong, file=sys.stderr)
    return result


def cells(drill, result):
    verdict = result.verdict if result.verdict in drill.true else f"**{result.verdict}: untrue**"
    return f"{'**wrong**' if result.faults else 'right'} | {verdict} | {result.seconds:.1f}"


def totals(label, rows):
    def side(index):
        right = sum(not row[index].faults for row in rows)
        true = sum(row[index].verdict in row[0].true for row in rows)
        return f"{right} of {len(rows)} | {true} of {len(rows)} | "

    return f"| **{label}** | {side(1)} | {side(2)} |"


def table(rows):
    return [
        "| Drill | Handrail: end state | Verdict | Seconds | kubectl: end state | Verdict | Seconds |",
        "|---|---|---|--:|---|---|--:|",
        *(
            f"| {drill.name}{' †' * drill.beyond_kubectl} | {cells(drill, ours)} | {cells(drill, theirs)} |"
            for drill, ours, theirs in rows
        ),
        totals("All", rows),
        totals("Without †", [row for row in rows if not row[0].beyond_kubectl]),
    ]


def spread(values, digits):
    return (
        f"median {statistics.median(values):.{digits}f} s, worst {max(values):.{digits}f} s of {len(values)}"
    )


async def measure(drills, folder, transcripts):
    began, load, turn = time.monotonic(), os.getloadavg()[0], asyncio.Semaphore(AT_ONCE)

    def start(drill, *, chat):
        place = folder / f"{drills.index(drill)}-{'chat' if chat else 'runbook'}"
        return asyncio.create_task(played(drill, place, chat=chat, turn=turn))

    # The runbooks of bad days go first, so that their long waits overlap all the rest.
    runbooks = {each.name: start(each, chat=False) for each in drills if "failed" in each.true}
    chats = [start(each, chat=True) for each in drills]
    runbooks |= {each.name: start(each, chat=False) for each in drills if each.name not in runbooks}
    ours = await asyncio.gather(*chats)
    await asyncio.gather(*(runbooks[each.name] for each in drills if "failed" not in each.true))
    crashes, delays = [], {}
    if deploys.CRASH_LOOP in drills:
        for n in range(REPEATS):
            crashes.append(await played(deploys.CRASH_LOOP, folder / f"crash{n}", chat=True, turn=turn))
    if deploys.HEALTHY in drills:
        for name, gated in (("hold", False), ("hold and gate", True)):
            delays[name] = await verdict_delays(folder / name, 2 * REPEATS, gated=gated)
    rows = [(drill, result, await runbooks[drill.name]) for drill, result in zip(drills, ours, strict=True)]

    met = not any(complaints(drill, result) for drill, result, _ in rows)
    lines = [*table(rows), ""]
    for index, name in ((1, "Handrail"), (2, "kubectl")):
        false = sum(row[index].verdict == "succeeded" and "succeeded" not in row[0].true for row in rows)
        lines.append(f"- False `succeeded` from {name}: {false}.")
    if crashes:
        theirs = next(row[2].seconds for row in rows if row[0] is deploys.CRASH_LOOP)
        seconds = [each.seconds for each in crashes]
        met &= theirs / max(seconds) >= LEAST_RATIO and all(each.verdict == "failed" for each in crashes)
        lines.append(
            f"- Crash loop: Handrail {spread(seconds, 1)}; kubectl {theirs:.1f} s. That is "
            f"{theirs / statistics.median(seconds):.0f}× sooner, and {theirs / max(seconds):.0f}× at worst "
            f"(target {LEAST_RATIO}×)."
        )
    for name, seconds in delays.items():
        met &= max(seconds) < LONGEST_DELAY
        lines.append(f"- Verdict after the {name}: {spread(seconds, 2)} (target {LONGEST_DELAY:g} s).")
    lines.append(
        f"- {os.cpu_count()} cores, {platform.machine()}, `hold` {HOLD} s, "
        f"{time.monotonic() - began:.0f} s in all. "
        f"Load average {load:.1f} before, and {os.getloadavg()[2]:.1f} over the last 15 minutes."
    )
    print("\n".join(lines))
    if transcripts:
        transcripts.write_text(
            "".join(
                f"== {drill.name}, {name}\n{result.words.strip()}\n{'; '.join(result.faults)}\n\n"
                for drill, *results in rows
                for name, result in zip(("Handrail", "kubectl"), results, strict=True)
            )
        )
    return met


def on_argocd(drills, folder):
    played = asyncio.run(argocd.play_all(drills, folder))
    print("| Drill | Verdicts | As they should be |\n|---|---|---|")
    for each in played:
        print(f"| {each.name} | {', '.join(each.verdicts)} | {'**no**' if each.complaint else 'yes'} |")
        print(each.complaint or "", end="", file=sys.stderr)
    print(f"\n- False `succeeded`: {sum(each.false_success for each in played)}.")
    return not any(each.complaint for each in played)


def of_releases(drills, folder):
    faults = asyncio.run(releases.play_all(drills, folder))
    print("| Drill | Ends right |\n|---|---|")
    for drill, fault in zip(drills, faults, strict=True):
        print(f"| {drill.__doc__} | {f'**no**: {fault!r}' if fault else 'yes'} |")
    return not any(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="WORD", help="play the drills with this in their name")
    parser.add_argument("--transcripts", type=Path, metavar="FILE", help="write what each side said here")
    parser.add_argument("--argocd", action="store_true", help="play the drills on real Argo CD")
    parser.add_argument("--releases", action="store_true", help="play those of groups, waves and config")
    options = parser.parse_args()
    if not (os.environ.get("HANDRAIL_TEST_KUBECONFIG") and os.environ.get("HANDRAIL_TEST_PROMETHEUS")):
        parser.error('no test cluster. Run: tests/lab/cluster.sh up && eval "$(tests/lab/cluster.sh env)"')
    if options.argocd and not os.environ.get("HANDRAIL_TEST_ARGOCD"):
        parser.error('no Argo CD. Run: eval "$(tests/lab/argocd.sh)"')
    every = {drill.name: drill for drill in (*deploys.DRILLS, *rollbacks.DRILLS, *workloads.DRILLS)}
    if options.argocd or options.releases:
        every = {drill.__doc__: drill for drill in (argocd if options.argocd else releases).DRILLS}
    if not (drills := [drill for name, drill in every.items() if options.only.lower() in name.lower()]):
        parser.error(f"no drill has that name. They are: {' | '.join(every)}")
    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        if options.argocd or options.releases:
            return 0 if (on_argocd if options.argocd else of_releases)(drills, Path(folder)) else 1
        return 0 if asyncio.run(measure(drills, Path(folder), options.transcripts)) else 1


if __name__ == "__main__":
    sys.exit(main())
