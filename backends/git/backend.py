"""A cluster, some of whose services are written through Git."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from backends.contract import (
    Backend,
    BackendError,
    Binding,
    Change,
    Finding,
    Host,
    PromoteCanary,
    StartCanary,
    Target,
    WatchEvent,
)
from backends.git.github import GitHub
from backends.git.repository import Repository
from backends.git.service import GitService
from backends.git.settings import GitSource
from backends.git.writer import GitWriter
from backends.kubernetes.settings import ClusterSettings, Placement
from backends.oci import Image, Registries

_OF_THE_FILE = {"path", "format", "name", "values", "pin_digest", "pull_request"}


class GitBackend:
    def __init__(self, cluster: Backend, settings: ClusterSettings, host: Host) -> None:
        self._cluster = cluster
        self._host = host
        self._remotes: dict[str, tuple[Repository, GitHub]] = {}
        self._registries = Registries(
            host,
            docker_config=settings.docker_config,
            insecure=settings.insecure_registries,
            ca_file=settings.registry_ca_file,
        )

    def _service(self, target: Target) -> GitService | None:
        source: GitSource | None = getattr(target.placement, "git", None)
        if source is None:
            return None
        key = source.model_dump_json(exclude=_OF_THE_FILE)
        if key not in self._remotes:
            self._remotes[key] = Repository(source, self._host), GitHub(source, self._host)
        assert isinstance(target.placement, Placement)
        return GitService(target, target.placement, source, self._cluster.bind(target), *self._remotes[key])

    def bind(self, target: Target) -> Binding:
        service = self._service(target)
        if service is None:
            return self._cluster.bind(target)
        writer = GitWriter(service, self._registries, self._host.clock)
        no_canary = f"{target.service} goes through Git, so it has no canary. Deploy it whole."
        refusals: dict[type[Change], str] = {
            **service.cluster.refusals,
            StartCanary: no_canary,
            PromoteCanary: no_canary,
        }
        return replace(service.cluster, writer=writer, refusals=refusals)

    def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        return self._cluster.watch(targets)

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        findings = list(await self._cluster.check(targets))
        for service in filter(None, map(self._service, targets)):
            subject = f"{service.target.service} in {service.target.environment}: Git"
            try:
                findings.append(Finding(subject=subject, ok=True, detail=await _check(service)))
            except BackendError as error:
                cause, _, fix = str(error).rpartition(". ")
                findings.append(
                    Finding(subject=subject, ok=False, detail=f"{cause}." if cause else fix, fix=fix)
                )
        return findings

    async def close(self) -> None:
        for repository, github in self._remotes.values():
            await repository.close()
            await github.close()
        await self._registries.close()
        await self._cluster.close()


async def _check(service: GitService) -> str:
    """Read the file, try the edit, and sign in to push, all without writing."""
    source, file, seen = service.source, await service.file(), await service.cluster.observer.observe()
    other = Image.parse(seen.live.version.artifact).at("handrail-check")
    await service.edited(file, service.desired_state(seen, image=str(other)))
    await service.repository.push(await service.repository.tip(source.branch), source.branch, dry_run=True)
    how = "a pull request against" if await service.needs_pull_request() else "a commit to"
    return f"{service.path} ({source.file_format}) is changed by {how} {source.branch} of {source.slug}"
