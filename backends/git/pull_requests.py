"""The pull requests that Handrail has opened for one service."""

from dataclasses import dataclass

from backends.git.service import GitService


@dataclass(frozen=True)
class OwnPullRequests:
    service: GitService

    async def is_open(self, number: int) -> bool:
        return (await self.service.github.get(number)).open

    async def close(self, number: int, why: str) -> bool:
        return not (await self.service.github.close_unmerged(number, why)).merged_as
