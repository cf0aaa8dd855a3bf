"""A link to the commits between two images, from their OCI source and revision labels."""

import asyncio
import contextlib
import re
from urllib.parse import quote

from backends.cancellation import gather
from backends.contract import Unreachable
from backends.oci import OCI, Image, Registries

PATIENCE = 1.0  # seconds; no card waits longer for a link
# A login in the address is dropped.
_SOURCE = re.compile(
    r"(?:git\+)?(?:(?:https?|ssh|git)://)?(?:[^/@\s]+@)?([\w-]+(?:\.[\w-]+)+(?::\d+(?=/))?)[:/]([\w./~-]+?)(?:\.git)?/?",
    re.ASCII,
)


async def commits_between(registries: Registries, older: Image, newer: Image) -> str | None:
    with contextlib.suppress(Unreachable, TimeoutError):
        async with asyncio.timeout(PATIENCE):
            return comparison(*await gather(registries.labels(older), registries.labels(newer)))
    return None


def comparison(older: dict[str, str], newer: dict[str, str]) -> str | None:
    made = [each.get(f"{OCI}created") for each in (older, newer)]
    if made[0] and made[1] and made[0] > made[1]:  # a deploy can go back too
        older, newer = newer, older
    sources = [_SOURCE.fullmatch(each.get(f"{OCI}source", "")[:300]) for each in (older, newer)]
    start, end = (quote(each.get(f"{OCI}revision", "")[:100], safe="") for each in (older, newer))
    if not (sources[0] and sources[1] and start and end) or start == end:
        return None
    if sources[0].groups() != sources[1].groups():
        return None
    host, path = sources[0].groups()
    if host == "bitbucket.org":
        return f"https://{host}/{path}/branches/compare/{end}%0D{start}"
    return f"https://{host}/{path}{'/-' if 'gitlab' in host else ''}/compare/{start}...{end}"
