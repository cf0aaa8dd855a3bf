"""What the simulation runs: two services and a CronJob in one group, and the fields that can change."""

from typing import NamedTuple

WEB, WORKER, JOB = "web", "worker", "invoices"
APPS = (WEB, WORKER)  # both read the ConfigMap
SERVICES = (*APPS, JOB)
GROUP, CONFIG_MAP = "orders", "shop"
BAD_IMAGE = "crash"
STABLE_AFTER = 15  # minutes
HASH = "STAKATER_SHOP_CONFIGMAP"  # the variable to which Reloader writes the ConfigMap's hash

# The first value is the one that a field starts with.
VALUES = {
    "image": ("v1", "v2", "v3"),
    "MODE": ("red", "green", "blue", "pink"),
    "POOL": ("15", "25", "35", "45"),
    "memory": ("256Mi", "320Mi", "384Mi", "512Mi"),
    "replicas": (2, 1, 3, 4),
    "suspended": (False, True),
    "silenced": (False, True),
    HASH: ("first",),
}


class Field(NamedTuple):
    owner: str  # a service, or the ConfigMap
    name: str

    @classmethod
    def of(cls, service, name):
        return cls(CONFIG_MAP if name == "POOL" else service, name)

    @property
    def services(self):
        return APPS if self.owner == CONFIG_MAP else (self.owner,)

    def __str__(self):
        return f"{self.name} of {self.owner}"


def state_fields(service):
    """The fields of a service's state. A replica count, a suspension and a silence are part of none."""
    names = ("image",) if service == JOB else ("image", "MODE", "POOL", "memory", HASH)
    return [Field.of(service, name) for name in names]


START = {
    field: VALUES[field.name][0]
    for field in (
        *(field for service in SERVICES for field in state_fields(service)),
        *(Field(service, name) for service in APPS for name in ("replicas", "silenced")),
        Field(JOB, "suspended"),
    )
}

_APP = {
    "replicas": {"min": 1, "max": 4},
    "resources": {"memory": {"min": "128Mi", "max": "1Gi"}},
    "settings": {"MODE": list(VALUES["MODE"]), "POOL": {"min": 1, "max": 50}},
}
CONFIG = {
    "slack": {},  # an audit channel would double the messages, and no check reads it
    "services": {WEB: _APP, WORKER: _APP, JOB: {"workload": f"cronjob/{JOB}"}},
    "groups": {GROUP: {"services": list(SERVICES)}},
}
