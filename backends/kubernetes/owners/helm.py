"""Helm, which undoes a direct change only when someone next upgrades the release."""

from typing import Self

from backends.contract import Json
from backends.kubernetes.objects import Ref, annotations_of, labels_of
from backends.kubernetes.owners.base import Owner

RELEASE_NAME = "meta.helm.sh/release-name"


class Helm(Owner):
    tool = "helm"
    syncs = False

    @classmethod
    def of(cls, ref: Ref, group: str, item: Json) -> Self | None:
        managed = labels_of(item).get("app.kubernetes.io/managed-by") == "Helm"
        release = annotations_of(item).get(RELEASE_NAME)
        return cls(release) if managed and release else None

    def __str__(self) -> str:
        return f"Helm release {self.name}"

    def warning(self, ref: Ref) -> str:
        return f"{self} manages {ref}, so its next upgrade may undo this. Change its values too."
