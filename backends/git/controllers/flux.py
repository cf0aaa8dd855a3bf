"""Flux's objects: a Kustomization, or a HelmRelease and the Kustomization that applies it."""

import contextlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from backends.contract import Json, Owned, Refused
from backends.git.builds.kustomize import Kustomize
from backends.git.controllers.base import HasOurs, Outlook, Sync
from backends.git.formats import DesiredState
from backends.git.service import GitService
from backends.git.tree import Tree
from backends.kubernetes.objects import Ref, condition, dig, is_observed, name_of, one_line
from backends.kubernetes.owners.flux import Flux
from backends.kubernetes.ownership import owner_of

REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
_POLICY = re.compile(r"""#\s*\{\s*"\$imagepolicy"\s*:\s*"([a-z0-9-]+):([a-z0-9.-]+)""")
_NAMING = {"namePrefix": "nameprefix", "nameSuffix": "namesuffix", "targetNamespace": "namespace"}
_NOT_YET = ("Progressing", "ProgressingWithRetry", "DependencyNotReady", "SourceNotReady", "ArtifactFailed")
Found = tuple[Ref, Json]


@dataclass(frozen=True)
class Chain:
    """From Git to the workload. Any of them may be absent."""

    repository: Found | None
    kustomization: Found | None
    release: Found | None

    @property
    def links(self) -> list[Found]:
        return list(filter(None, (self.repository, self.kustomization, self.release)))


@dataclass(frozen=True)
class FluxObjects:
    service: GitService
    owner: Flux

    async def _get(self, ref: Ref) -> Found:
        if (item := await self.service.access.api.find(ref)) is None:
            raise Refused(f"This cluster has no {ref} in namespace {ref.namespace}.")
        return ref, item

    async def _chain(self) -> Chain:
        owner, release, kustomization, repository = self.owner, None, None, None
        found = await self._get(Ref(owner.kind, owner.namespace, owner.name))
        if owner.kind == "Kustomization":
            kustomization = found
        else:
            release, parent = found, owner_of(*found)
            if isinstance(parent, Flux) and parent.kind == "Kustomization":
                with contextlib.suppress(Refused):  # often in a namespace that is closed to us
                    kustomization = await self._get(Ref(parent.kind, parent.namespace, parent.name))
        ref, item = kustomization or found
        source = dig(item, "spec", "sourceRef") or dig(item, "spec", "chart", "spec", "sourceRef") or {}
        if source.get("kind") == "GitRepository":
            with contextlib.suppress(Refused):
                namespace = source.get("namespace") or ref.namespace
                repository = await self._get(Ref("GitRepository", namespace, source.get("name", "")))
        return Chain(repository, kustomization, release)

    async def outlook(self, tree: Tree, desired: DesiredState, now: datetime, *, direct: bool) -> Outlook:
        chain, git, outlook = await self._chain(), self.service.source, Outlook()
        for ref, item in chain.links:
            if dig(item, "spec", "suspend"):
                outlook.warnings.append(
                    f"Flux {ref} is suspended, so the commit waits until someone resumes it."
                )
        if chain.release:
            outlook.mark["attempt"] = _attempt(chain.release[1])
        if chain.repository:
            self._check_repository(outlook, *chain.repository)
        if chain.kustomization and not outlook.mark.get("indirect"):
            ref, item = chain.kustomization
            folder = tree.resolve(str(dig(item, "spec", "path") or "").lstrip("/"))
            if dig(item, "spec", "sourceRef", "kind") != "GitRepository":
                outlook.mark["indirect"] = True
            elif folder in tree.folders:
                build = _build(ref, item, str(folder))
                if self.service.path in await build.reads(tree):
                    outlook.build = build
                    if overrides := [key for key in ("images", "patches") if dig(item, "spec", key)]:
                        outlook.overridden_by = f"spec.{overrides[0]} of Flux {ref}"
                elif not chain.release:  # whose file may be its chart's own values
                    raise self._owned(
                        f"Flux {ref} does not read {self.service.path} of {git.slug}. Check `git.path`."
                    )
        if chain.release and not outlook.build:
            self._check_chart(*chain.release)
        return outlook

    def _check_chart(self, ref: Ref, release: Json) -> None:
        """By default Flux packages a chart from Git again only when the version in its Chart.yaml changes."""
        chart, path = dig(release, "spec", "chart", "spec") or {}, self.service.path
        folder = posixpath.normpath(f"/{chart.get('chart', '')}".replace("//", "/")).strip("/")
        files = (posixpath.normpath(each).lstrip("/") for each in chart.get("valuesFiles") or ())
        packaged = path in files or posixpath.commonpath([folder, path]) == folder
        from_git = dig(chart, "sourceRef", "kind") == "GitRepository"
        if from_git and packaged and chart.get("reconcileStrategy") != "Revision":
            raise self._owned(
                f"Flux {ref} would ignore a commit to {path} until the version in its Chart.yaml changes. "
                "Set `spec.chart.spec.reconcileStrategy: Revision` on it, or put the value in `spec.values`."
            )

    def _owned(self, words: str) -> Owned:
        return Owned(words, can_pause=self.service.placement.emergency_pause)

    def _check_repository(self, outlook: Outlook, ref: Ref, item: Json) -> None:
        git, followed = self.service.source, dig(item, "spec", "ref") or {}
        name = followed.get("name", "")
        branch = name.removeprefix("refs/heads/") or followed.get("branch") or git.branch
        pin = followed.get("commit") or followed.get("semver") or followed.get("tag")
        if not git.is_at(dig(item, "spec", "url")):
            elsewhere = "another repository"
        elif pin := pin or (name if name and not name.startswith("refs/heads/") else None):
            raise self._owned(
                f"Flux {ref} is pinned to {pin}, so no commit to {git.branch} would land. "
                "Change its `spec.ref`."
            )
        elif branch != git.branch:
            elsewhere = f"the branch {branch}"
        else:
            return
        outlook.mark["indirect"] = True
        outlook.warnings.append(f"Flux {ref} follows {elsewhere}, so this lands only once that has it.")

    async def refresh(self, now: datetime) -> None:
        """As `flux reconcile --with-source` does."""
        for ref, _ in (await self._chain()).links:
            patch = {"metadata": {"annotations": {REQUESTED_AT: now.isoformat()}}}
            await self.service.access.api.write("PATCH", ref, patch)

    async def progress(self, mark: Json, has_ours: HasOurs, now: datetime) -> Sync:
        chain = await self._chain()
        judged = [each for each in (chain.kustomization, chain.release) if each and each[1].get("status")]
        if not judged or (mark.get("indirect") and not chain.release):
            return Sync("unknown", f"{self.owner} cannot confirm the commit, so only the pods were checked.")
        for ref, item in chain.links:
            if dig(item, "spec", "suspend"):
                return Sync("waiting", f"Flux {ref} is suspended.")
        if chain.kustomization in judged and chain.kustomization and not mark.get("indirect"):
            applied = await _applied(*chain.kustomization, has_ours)
            if applied.state == "waiting" and chain.repository:
                fetched = _commit(dig(chain.repository[1], "status", "artifact", "revision"))
                applied = applied if await has_ours(fetched) else Sync("unseen", applied.detail)
            # A Kustomization that waits for its HelmRelease fails long after that has.
            if chain.release and (released := _released(*chain.release, mark)).state == "failed":
                return released
            if applied.state != "done" or not chain.release:
                return applied
        assert chain.release
        return _released(*chain.release, mark)


async def automation(service: GitService, lines: Sequence[str], *, goes_back: bool) -> list[str]:
    """Warnings, if a marker on a changed line hands its value to Flux's image automation."""
    warnings = []
    for namespace, policy in sorted({found.groups() for line in lines if (found := _POLICY.search(line))}):
        listed: list[Json] = []
        with contextlib.suppress(Refused):
            listed = await service.access.api.items(Ref("ImageUpdateAutomation", namespace))
        active = [name_of(each) for each in listed if not dig(each, "spec", "suspend")]
        subject = f"Flux image automation (ImagePolicy {policy} in {namespace})"
        if listed and not active:
            warnings.append(f"{subject} is suspended. Once resumed, it writes the newest tag that it allows.")
        else:
            when = "" if goes_back else ", unless this is the newest tag that it allows"
            command = f"flux -n {namespace} suspend image update {' '.join(active) or '--all'}"
            warnings.append(f"{subject} will undo this{when}. Suspend it first: `{command}`.")
    return warnings


def _build(ref: Ref, item: Json, folder: str) -> Kustomize:
    spec = item["spec"]
    edits = [(word, spec[key]) for key, word in _NAMING.items() if spec.get(key)]
    for each in spec.get("images") or ():
        tag, digest = each.get("newTag") or "*", each.get("digest")
        edits.append(
            ("image", f"{each['name']}={each.get('newName') or '*'}{f'@{digest}' if digest else f':{tag}'}")
        )
    return Kustomize(
        folder=folder,
        by=f"Flux {ref}",
        same_cluster=True,
        edits=tuple(edits),
        added={key: spec[key] for key in ("patches", "components") if spec.get(key)},
        variables=dig(spec, "postBuild", "substitute") or {},
    )


def _commit(revision: str | None) -> str:
    """From main@sha1:COMMIT, or the older main/COMMIT."""
    return re.split(r"[:/]", revision or "")[-1]


def _failure(ref: Ref, ready: Json) -> Sync | None:
    if ready.get("status") != "False" or ready.get("reason") in _NOT_YET:
        return None
    said = one_line(
        re.split(r"\{|map\[", str(ready.get("message") or ""))[0]
    )  # it may go on to quote an object
    return Sync("failed", f"Flux {ref} failed ({ready.get('reason')}): {said}.")


async def _applied(ref: Ref, item: Json, has_ours: HasOurs) -> Sync:
    status, ready = item["status"], condition(item, "Ready")
    if await has_ours(_commit(status.get("lastAttemptedRevision"))) and (failed := _failure(ref, ready)):
        return failed
    if await has_ours(applied := _commit(status.get("lastAppliedRevision"))):
        return Sync("done", f"Flux {ref} applied {applied[:7]}.")
    why = f" ({one_line(ready.get('message'))})" if ready.get("reason") in _NOT_YET else ""
    return Sync("waiting", f"Flux {ref} has applied {applied[:7] or 'nothing'} so far{why}.")


def _attempt(release: Json) -> list[object]:
    """Changes with each new thing that it tries."""
    status = release.get("status") or {}
    keys = (
        "lastAttemptedGeneration",
        "lastAttemptedConfigDigest",
        "lastAttemptedRevision",
        "observedGeneration",
    )
    return [status.get(key) for key in keys]


def _released(ref: Ref, item: Json, mark: Json) -> Sync:
    ready = condition(item, "Ready")
    current = (
        is_observed(item) or dig(item, "status", "lastAttemptedGeneration") == item["metadata"]["generation"]
    )
    if not current or _attempt(item) == mark.get("attempt"):
        return Sync("waiting", f"Flux {ref} has not taken up the new values yet.")
    if ready.get("status") == "True":
        return Sync("done", f"Flux {ref} is ready.")
    return _failure(ref, ready) or Sync("waiting", f"Flux {ref} is still upgrading.")
