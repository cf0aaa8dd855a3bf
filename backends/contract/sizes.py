"""Amounts of memory and CPU, as Kubernetes writes them."""

import re
from decimal import Decimal

_UNITS = {
    "n": Decimal("1e-9"), "u": Decimal("1e-6"), "m": Decimal("1e-3"), "": Decimal(1),
    **{unit: Decimal(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Decimal(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}  # fmt: skip
_SIZE = re.compile(r"((?:[0-9]{1,24}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(?:[eE][0-9]{1,2})?)([a-zA-Z]{0,2})")


def amount(size: object) -> Decimal | None:
    """In bytes or cores. None if it is no size."""
    found = _SIZE.fullmatch(str(size))
    return Decimal(found[1]) * _UNITS[found[2]] if found and found[2] in _UNITS else None


def spelled_size(resource: str, value: Decimal) -> str:
    """Rounded up to a whole Mi, or to a thousandth of a core."""
    if resource == "cpu":
        thousandths = int(value * 1000) + bool(value * 1000 % 1)
        return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)
    mebibytes = int(value // 2**20) + bool(value % 2**20)
    return f"{mebibytes}Mi" if mebibytes % 1024 or not mebibytes else f"{mebibytes // 1024}Gi"
