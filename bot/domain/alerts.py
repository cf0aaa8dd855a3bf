"""A group of alerts, reduced to what we show. Its words are untrusted text."""

from datetime import datetime

from backends.contract import Value


class Alerts(Value):
    name: str
    firing: int
    resolved: int
    severity: str = ""
    summaries: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # "name=value", for those that every alert of the group has
    services: tuple[tuple[str, str], ...] = ()  # the configured ones that it is about, with environments
    unknown: tuple[str, ...] = ()  # services that it names and the config does not
    runbook: str | None = None
    since: datetime | None = None
    alertname: str | None = None  # that all of them have, where it can be kept as it is
    unseen: int = 0  # The sender left out this many alerts, and did not say whether they are firing.
    source: str = ""  # This is a hash of the sender's address.
    starts: dict[str, int] = {}  # By a hash of its labels, each alert has its start in seconds, or 0.
    heard_at: datetime | None = None
    replaced: bool = False  # The group has fired anew, and no word came of when this firing ended.

    @property
    def over(self) -> bool:
        return not self.firing and not self.unseen
