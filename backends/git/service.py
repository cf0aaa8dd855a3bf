"""Where one service is kept in Git, and what runs it."""

import asyncio
from dataclasses import dataclass
from string import Template

from backends.contract import Binding, Json, Observation, Refused, Target
from backends.git.formats import DesiredState, edit
from backends.git.github import GitHub
from backends.git.programs import Programs
from backends.git.repository import File, Repository
from backends.git.settings import GitSource
from backends.kubernetes.access import Access, Live
from backends.kubernetes.owners.flux import Flux
from backends.kubernetes.settings import Placement


@dataclass(frozen=True)
class GitService:
    target: Target
    placement: Placement
    source: GitSource
    cluster: Binding
    access: Access
    programs: Programs
    repository: Repository
    github: GitHub

    @property
    def path(self) -> str:
        names = {"service": self.target.service, "environment": self.target.environment}
        return Template(self.source.path).substitute(names, namespace=self.placement.namespace)

    def address(self, place: str, name: str) -> str:
        """Of a workload of this name that comes from this file or folder."""
        return f"{self.source.slug.lower()}@{self.source.branch}:{place}|{name}"

    def desired_state(
        self, seen: Observation, live: Live, *, image: str | None = None, replicas: int | None = None
    ) -> DesiredState:
        ref, owner = live.ref if image else live.counted or live.ref, live.owner
        from_chart = isinstance(owner, Flux) and owner.kind == "HelmRelease"
        return DesiredState(
            kind=ref.kind.lower(),
            name=ref.name,
            namespace=self.placement.namespace,
            container=self.placement.container,
            running=seen.live.version.artifact,
            image=image,
            replicas=replicas,
            service=self.target.service,
            release=(owner.namespace, owner.name) if isinstance(owner, Flux) and from_chart else None,
        )

    async def file(self, commit: str | None = None, path: str | None = None) -> File:
        path = path or self.path
        file = await self.repository.file(commit or await self.repository.tip(self.source.branch), path)
        if file is None:
            raise Refused(
                f"There is no {path} on {self.source.branch} of {self.source.slug}. Check `git.path`."
            )
        return file

    async def edited(self, file: File, desired: DesiredState) -> str:
        return await asyncio.to_thread(edit, file.text, self.path, self.source, desired)

    async def needs_pull_request(self) -> bool:
        source = self.source
        if source.pull_request is None and source.api and source.token_env:
            return await self.github.refuses_pushes(source.branch)
        return bool(source.pull_request)


def committed_paths(payload: Json) -> str:
    """Every file that a step commits, as its description and the card's note list them."""
    return ", ".join(each["path"] for each in payload.get("files") or [payload["place"]])
