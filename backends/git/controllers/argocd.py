"""An Argo CD Application: what would keep a commit from landing, and what became of one."""

import contextlib
import re
from dataclasses import dataclass, replace
from datetime import datetime

from backends.contract import Json, Owned, Refused, Step
from backends.git.builds.base import Build
from backends.git.controllers import argocd_sources, sync_windows
from backends.git.controllers.argocd_sources import Source
from backends.git.controllers.base import HasOurs, Outlook, Sync
from backends.git.formats import DesiredState
from backends.git.programs import BuildFailed
from backends.git.service import GitService
from backends.git.tree import NotRendered, Tree
from backends.kubernetes.objects import Ref, annotations_of, controller_of, dig, name_of, one_line
from backends.kubernetes.owners.argocd import ArgoCD, is_automated, running_sync
from backends.kubernetes.plans import Write

REFRESH = "argocd.argoproj.io/refresh"
_IMAGE_UPDATER = "argocd-image-updater.argoproj.io/image-list"
_BROKEN = ("Failed", "Error")


@dataclass(frozen=True)
class ArgoApplication:
    service: GitService
    owner: ArgoCD

    @property
    def ref(self) -> Ref:
        return self.owner.holder(self.service.access.argocd_namespace)

    async def _get(self) -> Json:
        if (application := await self.service.access.api.find(self.ref)) is None:
            raise Refused(f"This cluster has no {self.ref} in namespace {self.ref.namespace}.")
        return application

    async def outlook(self, tree: Tree, desired: DesiredState, now: datetime, *, direct: bool) -> Outlook:
        service, application = self.service, await self._get()
        outlook = Outlook(mark={"began": dig(application, "status", "operationState", "startedAt")})
        source = await argocd_sources.reading(application, tree, service.source, service.path)
        if source:
            await self._check_source(outlook, application, source, tree, desired)
            outlook.others = await self._others(application, tree)
        elif service.source.file_format == "helm" and "argoproj.io/" in await _text(tree, service.path):
            outlook.mark["indirect"] = True  # the file defines the Application, and a parent applies it
        elif any(
            service.source.is_at(each.get("repoURL")) for each in argocd_sources.sources_of(application)
        ):
            raise self._owned(f"{self.owner} does not read {service.path}. Check `git.path`.")
        elif argocd_sources.sources_of(application):
            outlook.mark["indirect"] = True
            outlook.warnings.append(
                f"{self.owner} does not read {service.source.slug}. The commit lands only if something "
                "carries it to the repository that it reads."
            )
        if desired.image and _IMAGE_UPDATER in annotations_of(application):
            outlook.warnings.append(
                f"Argo CD Image Updater follows {self.owner}, and will undo this if it allows a newer tag."
            )
        # A remedy acts right after the push, so it is of use only for a commit that Argo CD then reads.
        remedy = (
            direct and "indirect" not in outlook.mark and await service.access.api.takes_patches(self.ref)
        )
        await self._check_sync(outlook, application, tree, now, remedy=remedy)
        return outlook

    def _owned(self, words: str) -> Owned:
        return Owned(words, can_pause=self.service.placement.emergency_pause)

    async def _check_source(
        self, outlook: Outlook, application: Json, source: Source, tree: Tree, desired: DesiredState
    ) -> None:
        service, parent = self.service, controller_of(application)
        made = parent.get("kind") == "ApplicationSet"
        there = f"in the template of ApplicationSet {parent['name']}" if made else "on the Application"
        followed = source.revision.removeprefix("refs/heads/")
        if followed not in ("HEAD", service.source.branch):
            if not await service.repository.remote_tip(followed):
                raise self._owned(
                    f"{self.owner} is pinned to the revision {followed}, so no commit to "
                    f"{service.source.branch} would land. Change `targetRevision` {there}."
                )
            outlook.mark["indirect"] = True
            outlook.warnings.append(
                f"{self.owner} follows the branch {followed}, so this lands only once that has it. "
                "Check `git.branch`."
            )
        if setting := await argocd_sources.override(source, tree, service.source, desired):
            remedy = (
                "Point `git.path` at that file"
                if setting.startswith("its ")
                else f"Change or remove it {there}"
            )
            raise self._owned(
                f"{self.owner} overrides this value with {setting}, so a commit to {service.path} would "
                f"change nothing. {remedy}."
            )
        if isinstance(source.build, NotRendered):
            outlook.not_rendered = str(source.build)
        else:
            outlook.build = replace(source.build, same_cluster=True)
        conditions = dig(application, "status", "conditions") or ()
        outlook.cannot_build = any(each.get("type") == "ComparisonError" for each in conditions)
        if overrides := [key for key in ("kustomize", "helm") if source.settings.get(key)]:
            outlook.overridden_by = f"{source.where}.{overrides[0]} of {self.owner}"

    async def _others(self, application: Json, tree: Tree) -> list[Build]:
        """Such as the rest of an ApplicationSet."""

        def cluster(item: Json) -> object:
            return dig(item, "spec", "destination", "server") or dig(item, "spec", "destination", "name")

        found, git, others = [], self.service.source, []
        with contextlib.suppress(Refused):  # the repository itself still shows most of them
            others = await self.service.access.api.items(self.ref._replace(name=""))
        for other in (each for each in others if name_of(each) != self.ref.name):
            with contextlib.suppress(BuildFailed, NotRendered):
                source = await argocd_sources.reading(other, tree, git, self.service.path)
                if source and source.revision in ("HEAD", git.branch) and isinstance(source.build, Build):
                    found.append(replace(source.build, same_cluster=cluster(other) == cluster(application)))
        return found

    async def _closed_window(self, application: Json, now: datetime) -> sync_windows.Closed | None:
        name = dig(application, "spec", "project") or "default"
        project = await self.service.access.api.find(
            Ref("AppProject", self.service.access.argocd_namespace, name)
        )
        return sync_windows.closed(project, application, now) if project else None

    async def _check_sync(
        self, outlook: Outlook, application: Json, tree: Tree, now: datetime, *, remedy: bool
    ) -> None:
        if (running := running_sync(application)) is not None:
            doing = f"{self.owner} is still syncing {_short(running)}{_because(running)}, "
            doing += "and takes no other commit until that ends."
            if not remedy or not running or _migrates(running):
                outlook.warnings.append(f"{doing} To end it: `argocd app terminate-op {self.ref.name}`.")
            else:
                outlook.warnings.append(f"{doing} This plan ends that sync.")
                write = Write(verb="end-sync", ref=self.ref, began=running.get("startedAt"))
                outlook.remedies.append(
                    Step(
                        description=f"End the running sync of {self.owner}",
                        precondition={"own": None, "others": []},
                        payload=write.model_dump(mode="json"),
                    )
                )
        window = None
        try:
            window = await self._closed_window(application, now)
        except Refused as error:
            outlook.warnings.append(f"Not checked: the sync windows of {self.owner}. {error}")
        if is_automated(application) and not window:
            return
        why = window.words if window else f"{self.owner} syncs only by hand."
        state = dig(application, "status", "sync") or {}
        if window and not window.allows_manual:
            outlook.warnings.append(f"{why} The commit lands then at the earliest, with nobody watching.")
        elif remedy and state.get("status") == "Synced" and await self._is_current(state, tree, application):
            outlook.warnings.append(f"{why} This plan starts a manual sync of the commit.")
            payload = {"git": "sync", "application": list(self.ref), "revisions": _revisions(state)}
            outlook.remedies.append(Step(description=f"Sync {self.owner}", precondition={}, payload=payload))
            outlook.ships_all = True
        else:
            risk = ", since a sync could ship other changes too" if remedy else ""
            outlook.warnings.append(f"{why} Someone must sync it after the commit{risk}.")

    async def _is_current(self, state: Json, tree: Tree, application: Json) -> bool:
        """Whether "Synced" was said of the commit that ours builds on."""
        sources = argocd_sources.sources_of(application)
        pairs = zip(sources, _revisions(state), strict=False)
        ours = {revision for each, revision in pairs if self.service.source.is_at(each.get("repoURL"))}
        return ours == {tree.commit}

    async def refresh(self, now: datetime) -> None:
        await self.service.access.api.write(
            "PATCH", self.ref, {"metadata": {"annotations": {REFRESH: "normal"}}}
        )

    async def progress(self, mark: Json, has_ours: HasOurs, now: datetime) -> Sync:
        application = await self._get()
        if not (status := application.get("status")):
            return Sync("unknown", f"{self.owner} reports nothing, so only the pods were checked.")
        operation, compared = status.get("operationState") or {}, status.get("sync") or {}

        async def is_ours(state: Json) -> bool:
            return any([await has_ours(revision) for revision in _revisions(state)])

        newer = operation.get("startedAt") != mark.get("began")
        if newer if mark.get("indirect") else await is_ours(operation):
            return await self._outcome(operation)
        seen = not mark.get("indirect") and await is_ours(compared)
        running = running_sync(application)
        if seen and compared.get("status") == "Synced" and running is None:
            return Sync("done", f"{self.owner} is in sync with it.")
        errors = [each for each in status.get("conditions") or () if str(each.get("type")).endswith("Error")]
        window = None
        with contextlib.suppress(Refused):
            window = await self._closed_window(application, now) if seen else None
        if running:
            why = f"{self.owner} is still syncing {_short(running)}{_because(running)}."
        elif errors and errors[0]["type"] != "SyncError":  # its words may quote the files
            why = f"{self.owner} reports a {errors[0]['type']}. See `argocd app get {self.ref.name}`."
        elif window:
            why = window.words
        elif running is None and not is_automated(application):
            why = f"{self.owner} waits for someone to sync it."
        else:
            why = f"{self.owner} has not synced it yet."
        return Sync("waiting" if seen else "unseen", why)

    async def _outcome(self, operation: Json) -> Sync:
        phase, results = operation.get("phase"), dig(operation, "syncResult", "resources") or ()
        hook = next((r for r in results if r.get("hookType") and r.get("hookPhase") in _BROKEN), None)
        if hook and phase != "Succeeded" and "terminated" not in str(operation.get("message")):
            ref = Ref(hook.get("kind", ""), hook.get("namespace", ""), hook.get("name", ""))
            evidence = await self.service.access.hook_log(ref) if ref.kind in ("Job", "Pod") else None
            again = "" if phase in _BROKEN else " Argo CD will try that sync again."
            words = f"The {hook['hookType']} hook {ref} of {self.owner} failed{_because(hook)}.{again}"
            return Sync("failed", words, evidence)
        if phase in _BROKEN:
            return Sync("failed", f"The sync of {self.owner} failed{_because(operation)}.")
        if phase == "Succeeded":
            return Sync("done", f"{self.owner} synced it.")
        return Sync("waiting", f"{self.owner} is still syncing it{_because(operation)}.")


async def _text(tree: Tree, path: str) -> str:
    await tree.load([path])
    return tree.text(path)


def _revisions(state: Json) -> list[str]:
    """Of a comparison or a sync. A sync that is being retried has no result for a moment."""
    for each in (state, state.get("syncResult"), dig(state, "operation", "sync")):
        if found := dig(each, "revisions") or list(filter(None, [dig(each, "revision")])):
            return list(found)
    return []


def _short(state: Json) -> str:
    return " and ".join(dict.fromkeys(each[:7] for each in _revisions(state))) or "an earlier change"


def _because(state: Json) -> str:
    """An error of the API server can quote a whole object, so it ends where that would start."""
    said = one_line(re.split(r"[{\[]", str(state.get("message") or ""))[0])
    return f" ({said})" if said else ""


def _migrates(running: Json) -> bool:
    """A hook that runs before the pods change is often a migration, which must not be cut off."""
    results = dig(running, "syncResult", "resources") or ()
    return any(r.get("hookType") in ("PreSync", "Sync") and r.get("hookPhase") == "Running" for r in results)
