"""Which field of which object a change is to."""

import re
from typing import Literal

from backends.contract.base import Value

FieldKind = Literal["image", "env", "resources", "template", "stamp", "config", "replicas", "schedule"]
# Helm's checksums and a Reloader's hashes are there only to replace the instances when their config changes.
_STAMP = re.compile(r"annotation .*(checksum|hash|reload)|(\S+: )?env STAKATER_", re.IGNORECASE)


class Address(Value):
    """One field. A ConfigMap's key has one address, however many services read it."""

    kind: FieldKind
    path: str  # "env POOL", "proxy: image" for another container than the app's, or a ConfigMap's key
    source: str = ""  # "ConfigMap shop"; empty for the service's own workload

    @classmethod
    def in_template(cls, path: str) -> "Address":
        if _STAMP.match(path):
            return cls(kind="stamp", path=path)
        name = path.rpartition(": ")[2]
        kind: FieldKind = "env" if name.startswith("env") else "template"
        kind = "resources" if re.match(r"(\S+\.)?resources\b", name) else kind
        return cls(kind="image" if path == "image" else kind, path=path)

    @classmethod
    def named(cls, name: str) -> "Address":
        """For a difference that came with a name alone, from a plug-in or from an earlier release."""
        if name.startswith("ConfigMap "):
            source, _, key = name.rpartition(" ")
            return cls(kind="config", source=source, path=key)
        return REPLICAS if name == REPLICAS.path else cls.in_template(name)

    @property
    def is_image(self) -> bool:
        """Whether it is the image of any container, the app's or another's."""
        return self.is_in_template and self.path.rpartition(": ")[2] == "image"

    @property
    def is_in_template(self) -> bool:
        return self.kind not in ("config", "replicas", "schedule")

    @property
    def setting(self) -> str | None:
        """The name that the app reads it by, if it is one of its variables or a key of config."""
        if self.kind == "env" and self.path.startswith("env "):
            return self.path.removeprefix("env ")
        return self.path if self.kind == "config" else None


REPLICAS = Address(kind="replicas", path="replicas")  # the count, or the autoscaler's range that decides it
SUSPENDED = Address(kind="schedule", path="suspended")
