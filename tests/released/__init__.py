"""What each release left behind, in a folder of its own, with tests that today's code carries on from it."""

from pathlib import Path

# It is in a file of its own so that a shell script can read it too.
LATEST = Path(__file__).with_name("latest.txt").read_text("utf-8").strip()


def folder_of(release):
    return Path(__file__).with_name(f"commit_{release}")
