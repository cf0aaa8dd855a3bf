"""Where one service is kept in Git, and what runs it."""

import asyncio
from dataclasses import dataclass
from string import Template

from backends.contract import Binding, Observation, Refused, Target
from backends.git.formats import DesiredState, edit
from backends.git.github import GitHub
from backends.git.repository import File, Repository
from backends.git.settings import GitSource
from backends.kubernetes.location import Location
from backends.kubernetes.settings import Placement


@dataclass(frozen=True)
class GitService:
    target: Target
    placement: Placement
    source: GitSource
    cluster: Binding
    repository: Repository
    github: GitHub

    @property
    def path(self) -> str:
        names = {"service": self.target.service, "environment": self.target.environment}
        return Template(self.source.path).substitute(names, namespace=self.placement.namespace)

    def desired_state(
        self, seen: Observation, *, image: str | None = None, replicas: int | None = None
    ) -> DesiredState:
        workload = Location.of(self.target).workload
        return DesiredState(
            kind=workload.kind.lower(),
            name=workload.name,
            namespace=self.placement.namespace,
            container=self.placement.container,
            running=seen.live.version.artifact,
            image=image,
            replicas=replicas,
        )

    async def file(self) -> File:
        file = await self.repository.file(await self.repository.tip(self.source.branch), self.path)
        if file is None:
            raise Refused(
                f"There is no {self.path} on {self.source.branch} of {self.source.slug}. Check `git.path`."
            )
        return file

    async def edited(self, file: File, desired: DesiredState) -> str:
        return await asyncio.to_thread(edit, file.text, self.path, self.source, desired)

    async def needs_pull_request(self) -> bool:
        source = self.source
        if source.pull_request is None and source.api and source.token_env:
            return await self.github.is_protected(source.branch)
        return bool(source.pull_request)
