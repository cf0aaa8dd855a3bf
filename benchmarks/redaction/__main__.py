"""`python -m benchmarks.redaction [LOG]...` prints recall, false masks and speed.

Each LOG is a file of real logs, of which it counts and shows the lines that would be changed.
"""

import sys
import time
from collections import Counter
from pathlib import Path

from backends.redaction import Redactor
from benchmarks.redaction import forms, written
from benchmarks.redaction.forms import BEGIN, END, chars, is_hidden, rng
from benchmarks.redaction.ordinary import ORDINARY, ordinary

SAMPLES, SHOWN = 10, 20
redact = Redactor()


def recall():
    for path in sorted(written.SETS.glob("*.jsonl")):
        missed, spoiled = written.score(path, redact)
        print(f"{path.stem}: {100 - len(missed)} of 100 hidden, {len(spoiled)} of 100 harmless lines changed")
    samples = list(forms.samples(SAMPLES))
    missed = [each for each in samples if not is_hidden(redact(each[2]), each[3])]
    count = len({each[:2] for each in samples})
    print(f"{count} forms: {len(samples) - len(missed)} of {len(samples)} secrets hidden")
    examples = {group: text for group, _, text, _ in missed}
    for group, times in Counter(each[0] for each in missed).most_common():
        print(f"    {times} missed in {group}, such as {examples[group]!r}")
    bare = [(line, forms.any_secret()) for line in forms.UNLABELLED for _ in range(100)]
    hidden = sum(is_hidden(redact(line.replace("§", secret)), secret) for line, secret in bare)
    print(f"With no name and no shape: {hidden} of {len(bare)} hidden")


def false_masks(what, lines):
    changed = [shown for line in lines if (shown := redact(line)) != line]
    print(f"{what}: {len(changed)} of {len(lines)} lines changed")
    for shown in changed[:: max(1, len(changed) // SHOWN)]:
        at = shown.index("[redacted]")
        print(f"    {shown[max(0, at - 60) : at + 30]!r}")


def seconds(text: str, repeats: int = 1) -> float:
    started = time.process_time()
    for _ in range(repeats):
        redact(text)
    return (time.process_time() - started) / repeats


def logs(templates: list[str]) -> str:
    lines = [ordinary(rng.choice(templates)) if n % 200 else f"token={chars(32)}" for n in range(5000)]
    block = "".join(f"2026-01-02T03:04:05.678Z {line}\n" for line in lines)
    return (block * 50)[:10_000_000]


def speed() -> None:
    print("CPU time")
    print(f"  a short sentence: {seconds('checkout v1.4.2 is ready in production', 5000) * 1e6:.1f} µs")
    print(f"  10 MB of request logs, a secret in 1 line of 200: {seconds(logs(ORDINARY[:3])):.2f} s")
    print(f"  10 MB of all the ordinary lines, likewise: {seconds(logs(ORDINARY)):.2f} s")
    every_line = logs([ORDINARY[0] + " token={trace}"])
    print(f"  10 MB of request logs, a secret in every line: {seconds(every_line):.2f} s")
    print("  one long line of a repeated piece, 100 kB and 400 kB (linear is 4×):")
    for piece in (
        "a",
        "token=",
        "token=a1,",
        'token="',
        "auth: ",
        "://a:",
        "eyJ-",
        BEGIN,
        END + "\n",
        "secret: |\n",
        "secret:\n ",
        "token ",
        "<token>",
        "<token><![CDATA[",
        "%22token%22%3A%22",
        "('token', ['",
        "login ",
        "(token) VALUES (",
        "(a,",
        "cookie: a; ",
    ):
        small, large = (seconds(piece * (size // len(piece)) + "@") for size in (100_000, 400_000))
        print(f"      {piece!r:32} {small:.3f} s  {large:.3f} s")


if __name__ == "__main__":
    recall()
    false_masks("Made to look suspicious", [ordinary(each) for each in ORDINARY for _ in range(100)])
    if files := sys.argv[1:]:
        false_masks(
            "Given", [line for each in files for line in Path(each).read_text(errors="replace").splitlines()]
        )
    speed()
