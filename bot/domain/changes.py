"""One thing that happened to a service, whoever did it. Stored as JSON, so a new field needs a default."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from backends.contract import ConfigEdit, Difference, Json, Value, Version
from bot.domain.history import Period, fields
from bot.domain.replies import Text, code, flat, member, text

Kind = Literal["image", "edit", "replicas", "config", "secret", "restart", "run", "schedule", "silence"]
BY_RECORD = ("replicas", "schedule", "silence")  # each is undone apart from the template
WITH_A_RELEASE = timedelta(minutes=2)  # config that changes this close to a release goes out with it
UNWELL = ("down", "failing")


class Noted(Value):
    id: int = 0
    service: str
    environment: str
    at: datetime
    kind: Kind
    before: str = ""  # a revision or a count
    after: str = ""  # likewise, or the name of a ConfigMap or Secret
    differences: tuple[Difference, ...] = ()
    tool: str | None = None
    operation: str | None = None
    user: str | None = None
    revert: bool = False  # it went back to something
    until: datetime | None = None  # when a silence ends by itself
    deleted: bool = False  # the ConfigMap or Secret
    state_before: str = "unknown"
    state_after: str = "unknown"  # as the next change found it, or else now; filled in when it is read
    # What undoing it takes. Unredacted.
    left: Period | None = None
    entered: Version | None = None
    config: tuple[ConfigEdit, ...] = ()
    undo: Json | None = None

    def is_of(self, kind: str) -> bool:
        """An image or an edit can also be a change of env or of resources."""
        parts = (each.field.rpartition(": ")[2] for each in self.differences if self.left)
        return kind == self.kind or any(part.startswith(kind) or f".{kind}" in part for part in parts)

    def has_ended(self, now: datetime) -> bool:
        return self.until is not None and now >= self.until

    @property
    def why_final(self) -> str | None:
        """Why it cannot be undone, whatever has happened since."""
        if self.kind == "secret":
            return "I never read a Secret's values, so I cannot put them back."
        if self.kind == "restart":
            return "A restart leaves nothing to undo."
        if self.kind == "run":
            return "A run cannot be taken back."
        if self.kind == "silence" and self.revert:
            return "A silence that was lifted is gone. Ask for a new one."
        if self.kind == "config" and len(self.config) < len(self.differences):
            return "A value is binary or too large, so I did not keep it."
        return None

    @property
    def in_plain_text(self) -> str:
        """For where a person cannot be mentioned."""
        return flat(self.model_copy(update={"user": None}).happening)

    @property
    def happening(self) -> Text:
        who = text(" by ", member(self.user)) if self.user else f" with {self.tool}" if self.tool else ""
        by = who or ("" if self.operation else " outside Handrail")
        others = [each for each in self.differences if not each.field.endswith("image")]
        keys = [each.model_copy(update={"field": each.field.rpartition(" ")[2]}) for each in others]
        what = {
            "image": text(
                "rolled back " if self.revert else "deployed ",
                code(self.before), " → ", code(self.after), f", and {fields(others)}," if others else "",
            ),
            "edit": text(_edited(self.differences)),
            "replicas": text(f"scaled from {self.before} to {self.after}"),
            "config": text(f"{fields(keys)} of {self.after} changed"),
            "secret": text(f"{self.after} changed"),
            "restart": text("restarted"),
            "run": text("run once"),
            "schedule": text(self.after),
            "silence": text("silence lifted" if self.revert else self.after),
        }  # fmt: skip
        return text(f"{self.after} deleted") if self.deleted else text(what[self.kind], by)


def _edited(differences: Sequence[Difference]) -> str:
    """A container that came or went is named once, and not field by field."""
    whole = {
        each.field.removesuffix("image"): "added" if each.before is None else "removed"
        for each in differences
        if each.field.endswith(": image") and None in (each.before, each.after)
    }
    rest = [each for each in differences if not each.field.startswith(tuple(whole))]
    told = [f"container {name.removesuffix(': ')} {how}" for name, how in whole.items()]
    return ", ".join([*told, *([f"{fields(rest)} edited"] if rest or not told else [])])


def lasting(changes: Sequence[Noted]) -> list[Noted]:
    return [each for each in changes if each.kind not in ("restart", "run")]


def release_of(config: Noted, changes: Sequence[Noted]) -> Noted | None:
    """The change of image that a change of config went out with."""
    near = [each for each in changes if each.kind == "image" and abs(each.at - config.at) <= WITH_A_RELEASE]
    release = min(near, key=lambda each: abs(each.at - config.at), default=None)
    # The release before it was restarted on that config, so it was a change of its own.
    apart = release and any(each.kind == "restart" and config.id < each.id < release.id for each in changes)
    return None if apart else release


def suspect_config(changes: Sequence[Noted], state: str, now: datetime, young: timedelta) -> Noted | None:
    """Of changes newest first: config that changed by itself after all else, and is young or did harm."""
    last = next((each for each in lasting(changes) if each.kind not in (*BY_RECORD, "secret")), None)
    if not last or last.kind != "config" or last.revert or last.why_final or last.state_before in UNWELL:
        return None
    harmful = state in (*UNWELL, "degraded") and last.state_before == "healthy"
    return last if (harmful or now - last.at < young) and not release_of(last, changes) else None
