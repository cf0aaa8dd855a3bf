"""What a writer that goes through Git needs of the cluster, beyond one service's binding."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from backends.cancellation import gather
from backends.contract import (
    BackendError,
    Change,
    Evidence,
    Finding,
    Json,
    Observation,
    Prepared,
    Refused,
    Restore,
)
from backends.kubernetes.api import Api, NotFound
from backends.kubernetes.checks import permission
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.location import Location
from backends.kubernetes.logs import log_tail
from backends.kubernetes.objects import Ref, controller_of, created, dig, is_leaving, name_of
from backends.kubernetes.owners.base import Owner
from backends.kubernetes.ownership import owner_of, sync_owner_of
from backends.kubernetes.reader import Reader
from backends.kubernetes.rollouts import not_validated
from backends.kubernetes.settings import Placement
from backends.kubernetes.templates import with_image
from backends.kubernetes.writer import KubernetesWriter


@dataclass(frozen=True)
class Live:
    """A service's objects in the cluster."""

    ref: Ref  # holds the template
    item: Json
    container: str | None
    counted: Ref | None  # holds the count; None if a controller made that object, so Git does not have it
    owner: Owner | None = None


@dataclass(frozen=True)
class Access:
    api: Api
    cluster: str  # the start of its workloads' addresses
    argocd_namespace: str
    writer: KubernetesWriter
    reader_of: Callable[[Location], Reader]

    async def live(self) -> Live:
        state = await self.writer.reader.state()
        main, made = state.main, state.released and state.released.releaser.resets_count
        owner = sync_owner_of(main.ref, main.workload)
        return Live(main.ref, main.workload, state.container, None if made else state.serving.ref, owner)

    async def rehearse(self, change: Change, seen: Observation) -> Prepared:
        """For the warnings, notes and image of a direct change. Of a rollback, Git takes only the image."""
        if isinstance(change, Restore):
            now, old = seen.live.version.snapshot, change.version
            template = with_image(now["template"], now["container"], old.artifact)
            snapshot = old.snapshot | {"template": template, "container": now["container"]}
            snapshot["barrier"] = now["barrier"]
            change = Restore(version=old.model_copy(update={"snapshot": snapshot}))
        return await self.writer.rehearse(change)

    async def validate(self, ref: Ref, rendered: Json) -> list[str]:
        """Warnings. Raises Refused if the API server would turn the object down."""
        try:
            return (await self.api.dry_run("PATCH", ref, rendered))[1]
        except NotFound:
            return [f"{ref} is not in the cluster yet, so the API server could not check it."]
        except Refused:
            if await self.api.takes_patches(ref):
                raise
            return [not_validated(ref)]

    async def siblings(self, live: Live) -> list[tuple[Ref, Json]]:
        """The templates of the other workloads beside it that the same tool manages, or likewise none."""
        found, owner = [], owner_of(live.ref, live.item)
        for kind in WORKLOAD_KINDS.values():
            with contextlib.suppress(Refused):
                for item in await self.api.items(live.ref.beside(kind.name)):
                    ref = live.ref.beside(kind.name, name_of(item))
                    own = not (controller_of(item) or is_leaving(item) or kind.template_holder(item))
                    if own and ref != live.ref and owner_of(ref, item) == owner:
                        found.append((ref, kind.template(item)))
        return found

    async def rights_over(self, owner: Owner) -> list[Finding]:
        """For `doctor`. Commits work without them, so one that is lacking is advice."""
        namespace = owner.home(self.argocd_namespace)
        found = await gather(*(permission(self.api, namespace, rule) for rule in owner.rules))
        return [
            each.model_copy(
                update={"ok": True, "detail": f"{each.detail} Commits work without. {each.fix}", "fix": ""}
            )
            for each in found
            if not each.ok
        ]

    def reader(self, ref: Ref) -> Reader:
        """Of any workload, in the config or not."""
        return self.reader_of(_location(ref))

    async def hook_log(self, ref: Ref) -> Evidence:
        """Of a Job's last pod, or of a Pod."""
        try:
            if ref.kind == "Pod":
                pods = [await self.api.get(ref)]
            else:
                pods = await self.api.items(ref.beside("Pod"), labels=f"job-name={ref.name}")
            if not pods:
                return Evidence(events=(f"{ref} has no pod any more, so its log is gone.",))
            pod = max(pods, key=lambda each: (dig(each, "status", "phase") == "Failed", created(each)))
            return await log_tail(self.api, _location(ref), pod, self.writer.reader.clock.now())
        except BackendError as error:
            return Evidence(events=(f"The log of {ref} could not be read. {error}",))


def _location(ref: Ref) -> Location:
    return Location(ref.name, Placement(namespace=ref.namespace), ref, None)
