"""What each release left behind, in a folder of its own, with tests that today's code carries on from it."""

import json
from pathlib import Path

# It is in a file of its own so that a shell script can read it too.
LATEST = Path(__file__).with_name("latest.txt").read_text("utf-8").strip()


def folder_of(release):
    return Path(__file__).with_name(f"commit_{release}")


def snapshot(release, name):
    """None if it was not taken of that release."""
    path = folder_of(release) / "snapshots" / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else None
