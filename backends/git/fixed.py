"""The fields that a resize, a setting or a suspension writes, read from the cluster's undo record. No I/O."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from backends.contract import Address, Allowed, Difference, Json
from backends.kubernetes import fields, jobs, resizing, values
from backends.kubernetes.objects import Ref
from backends.kubernetes.pod_sizes import SIDES


@dataclass(frozen=True)
class Fixed:
    key: tuple[str, str]  # as in `Facts`
    after: Any
    slot: tuple[Json, str]  # where the record keeps the value before
    label: str  # the start of its words: "POOL=", "memory "
    shown: Callable[[Any], str]
    verb: str  # of the command that sets it; empty for a size that only follows another

    @property
    def before(self) -> Any:
        return self.slot[0][self.slot[1]]

    @property
    def name(self) -> str:
        """That of its difference."""
        return " ".join(self.key) if self.is_config else self.key[1]

    @property
    def is_config(self) -> bool:
        return self.key[0].startswith("ConfigMap ")

    @property
    def path(self) -> str:
        return self.key[1]

    def words(self, value: Any) -> str:
        return self.label + self.shown(value)

    def difference(self) -> Difference:
        return Difference(field=self.name, before=self.shown(self.before), after=self.shown(self.after))

    def replaces(self, held: str | None) -> None:
        """Have the record say that the value before was this one, as `Facts` spell it."""
        if held is not None or Address.named(self.name).kind != "env":  # no variable is ever removed
            self.slot[0][self.slot[1]] = held == "true" if self.verb == "suspend" else held


def fixed_in(record: Json) -> Iterator[Fixed]:
    if own := record.get(values.UNDO_KEY):
        name, config_map = own["name"], own.get("config_map")
        key = (f"ConfigMap {config_map}", own["key"]) if config_map else ("", f"env {name}")
        yield Fixed(key, own["after"], (own, "before"), f"{name}=", Allowed(**own["allowed"]).shown, "set")
    elif own := record.get(resizing.UNDO_KEY):
        for name, side in ((name, side) for name in own["after"] for side in SIDES):
            leads = side == ("limits" if own["after"][name]["limits"] else "requests")
            yield Fixed(
                ("", f"resources.{side}.{name}"),
                own["after"][name][side],
                (own["before"][name], side),
                f"{name} " if leads else f"{name} {side.removesuffix('s')} ",
                lambda size: size or "unset",
                "resize" if leads else "",
            )
    else:
        for edit in record[fields.UNDO_KEY]["edits"]:
            key = str(Ref(*edit["ref"])), edit["path"][-1]
            yield Fixed(key, bool(edit["after"]), (edit, "before"), "", _state, "suspend")


def _state(suspended: Any) -> str:
    return jobs.STATES[suspended in (True, "true")]


def words_before(fixed: Iterable[Fixed]) -> str:
    return ", ".join(each.words(each.before) for each in fixed)


def command_for_before(fixed: Iterable[Fixed], service: str) -> str | None:
    """None where a value is unset or hidden, since nobody can ask for those."""
    leading = [each for each in fixed if each.verb]
    if leading[0].verb == "suspend":
        return f"{'suspend' if leading[0].before else 'resume'} {service}"
    if any(each.before is None or each.shown(each.before) != each.before for each in leading):
        return None
    return " ".join([leading[0].verb, service, *(each.words(each.before) for each in leading)])
