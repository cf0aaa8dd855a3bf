"""What the registry says of the digest that runs: whether its tag stands for it, and whose it is."""

import asyncio
import contextlib
import difflib
import time
from dataclasses import replace

from backends.cancellation import gather
from backends.contract import Unreachable, Version
from backends.oci import Image, Registries

PATIENCE = 1.0  # seconds; a reading never waits longer for a name
KEPT_SECONDS = 60
TAGS_TRIED = 12


class TagNames:
    def __init__(self) -> None:
        self._known: dict[Image, tuple[float, bool | None, str | None]] = {}
        self._own: dict[Image, str] = {}
        self._unanswered: dict[Image, float] = {}  # when to ask for its own digest again

    async def confirmed(self, registries: Registries, version: Version) -> Version:
        if version.build:
            image, build = Image.parse(version.artifact), Image.parse(version.build)
            return version.model_copy(update={"release": await self._own_digest(registries, image, build)})
        if not version.unconfirmed:
            return version
        image, now = Image.parse(version.artifact), time.monotonic()
        if now >= (known := self._known.get(image, (0, None, None)))[0]:
            self._known = {key: each for key, each in self._known.items() if each[0] > now}
            known = self._known[image] = now + KEPT_SECONDS, *await self._ask(registries, image)
        _, agrees, name = known
        if agrees is None:
            return version
        if agrees:
            return version.model_copy(update={"unconfirmed": False})
        revision = name or replace(image, tag=None).revision
        return version.model_copy(
            update={"revision": revision, "misnamed": image.tag, "unconfirmed": name is None}
        )

    async def _own_digest(self, registries: Registries, image: Image, build: Image) -> str | None:
        same = replace(image, digest=build.digest)
        if same not in self._own and time.monotonic() >= self._unanswered.get(same, 0):
            with contextlib.suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    if found := await registries.digest_of_copy(image, build):
                        self._own[same] = found
            if same not in self._own:
                self._unanswered[same] = time.monotonic() + KEPT_SECONDS
        return self._own.get(same)

    async def _ask(self, registries: Registries, image: Image) -> tuple[bool | None, str | None]:
        """Whether the tag agrees, if the registry says, and else a tag that does."""
        agrees = None
        with contextlib.suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(PATIENCE):
                if (digest := await registries.digest(replace(image, digest=None))) is None:
                    return None, None
                if agrees := digest == image.digest:
                    return True, None
                tags = [tag for tag in await registries.tags(image) if tag not in (image.tag, "latest")]
                near = difflib.get_close_matches(image.revision, tags, TAGS_TRIED, cutoff=0)
                digests = await gather(*(registries.digest(image.at(tag)) for tag in near))
                return False, next((t for t, d in zip(near, digests, strict=True) if d == image.digest), None)
        return agrees, None
