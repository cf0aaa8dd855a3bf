"""Our own log: redacted, and with the operation's id on every line that belongs to one."""

import json
import logging
import sys
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from bot.telemetry import current_operation


class Formatter(logging.Formatter):
    def __init__(self, redact: Callable[[str], str], *, as_json: bool) -> None:
        super().__init__()
        self._redact, self._as_json = redact, as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "operation": current_operation.get(),
            "message": self._redact(super().format(record)),
        }
        if self._as_json:
            return json.dumps({name: value for name, value in fields.items() if value})
        return " ".join(value for name, value in fields.items() if value and name != "logger")


def configure(redact: Callable[[str], str], environ: Mapping[str, str], level: str = "info") -> None:
    """JSON Lines, unless a person is watching."""
    chosen = environ.get("HANDRAIL_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(redact, as_json=chosen == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    wanted = logging.getLevelNamesMapping().get(
        environ.get("HANDRAIL_LOG_LEVEL", level).upper(), logging.INFO
    )
    for ours in ("bot", "backends"):
        logging.getLogger(ours).setLevel(wanted)
    # Bolt warns that `authorize` overrides the client's token, which is what we want.
    logging.getLogger("slack_bolt").setLevel(logging.ERROR)
    logging.captureWarnings(True)
