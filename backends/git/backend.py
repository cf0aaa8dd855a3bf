"""A cluster, some of whose services are written through Git."""

import posixpath
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial

from backends.contract import (
    BackendError,
    Binding,
    Change,
    Finding,
    Host,
    Json,
    PromoteCanary,
    StartCanary,
    Target,
    WatchEvent,
)
from backends.git.controllers import controller_of
from backends.git.github import GitHub
from backends.git.joining import join
from backends.git.planner import CommitPlanner
from backends.git.programs import Programs
from backends.git.pull_requests import OwnPullRequests
from backends.git.repository import Repository
from backends.git.service import GitService
from backends.git.settings import GitSource
from backends.git.writer import GitWriter
from backends.kubernetes.backend import Kubernetes
from backends.kubernetes.location import Location
from backends.kubernetes.settings import Placement
from backends.oci import Image

_OF_THE_FILE = {"path", "format", "name", "values", "pin_digest", "pull_request"}


class GitBackend:
    def __init__(self, cluster: Kubernetes, host: Host) -> None:
        self._cluster = cluster
        self._host = host
        self._remotes: dict[str, tuple[Repository, GitHub]] = {}
        self._programs = Programs(host.environ)

    def _service(self, target: Target) -> GitService | None:
        source: GitSource | None = getattr(target.placement, "git", None)
        if source is None:
            return None
        key = source.model_dump_json(exclude=_OF_THE_FILE)
        if key not in self._remotes:
            self._remotes[key] = Repository(source, self._host), GitHub(source, self._host)
        assert isinstance(target.placement, Placement)
        binding, access = self._cluster.bind(target), self._cluster.access(target)
        return GitService(
            target, target.placement, source, binding, access, self._programs, *self._remotes[key]
        )

    def bind(self, target: Target) -> Binding:
        service = self._service(target)
        if service is None:
            return self._cluster.bind(target)
        writer = GitWriter(service, self._cluster.registries(Location.of(target)), self._host.clock)
        no_canary = f"{target.service} goes through Git, so it has no canary. Deploy it whole."
        refusals: dict[type[Change], str] = {
            **service.cluster.refusals,
            StartCanary: no_canary,
            PromoteCanary: no_canary,
        }
        names = {Location.of(target).workload.name, target.service, service.source.name or target.service}
        places = (service.path, posixpath.dirname(service.path))
        addresses = service.cluster.addresses | {
            service.address(place, name) for place in places for name in names
        }
        return replace(
            service.cluster,
            writer=writer,
            refusals=refusals,
            addresses=addresses,
            join=partial(join, service),
            pull_requests=OwnPullRequests(service),
        )

    def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        return self._cluster.watch(targets)

    async def find(self, name: str, targets: Sequence[Target]) -> Sequence[Json]:
        return await self._cluster.find(name, targets)

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        findings = list(await self._cluster.check(targets))
        services = list(filter(None, map(self._service, targets)))
        for service in services:
            subject = f"{service.target.service} in {service.target.environment}: Git"
            try:
                findings += await self._check(service, subject)
            except BackendError as error:
                cause, _, fix = str(error).rpartition(". ")
                findings.append(
                    Finding(subject=subject, ok=False, detail=f"{cause}." if cause else fix, fix=fix)
                )
        formats = {service.source.file_format for service in services}
        programs = [self._program(name, needed=name in formats) for name in ("kustomize", "helm") if services]
        return [*programs, *findings]

    def _program(self, name: str, *, needed: bool) -> Finding:
        if path := self._programs.find(name):
            return Finding(subject=f"The program {name}", ok=True, detail=path)
        detail = f"It is not installed, so a commit is not checked against what {name} would render."
        fix = f"Put {name} on Handrail's PATH. The image has it."
        return Finding(subject=f"The program {name}", ok=not needed, detail=detail, fix=fix if needed else "")

    async def _check(self, service: GitService, subject: str) -> list[Finding]:
        """Read the file, try the edit and its builds, and sign in to push, all without writing."""
        registries = self._cluster.registries(Location.of(service.target))
        planner, source = CommitPlanner(service, registries, self._host.clock), service.source
        start = await planner.start(await service.cluster.observer.observe())
        other = Image.parse(start.seen.live.version.artifact).at("0.0.0-handrail-check")
        unchecked = await planner.try_out(
            start, service.desired_state(start.seen, start.live, image=str(other))
        )
        await service.repository.push(start.tip, source.branch, dry_run=True)
        how = "a pull request against" if await service.needs_pull_request() else "a commit to"
        detail = f"{service.path} ({source.file_format}) is changed by {how} {source.branch} of {source.slug}"
        findings = [
            Finding(
                subject=subject, ok=True, detail=" ".join([f"{detail}." if unchecked else detail, *unchecked])
            )
        ]
        if controller_of(service, owner := start.live.owner) and owner:
            findings += await service.access.rights_over(owner)
        return findings

    async def close(self) -> None:
        for repository, github in self._remotes.values():
            await repository.close()
            await github.close()
        await self._cluster.close()
