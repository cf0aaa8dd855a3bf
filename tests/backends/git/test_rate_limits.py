from datetime import timedelta

import pytest
from aiohttp import web

from backends.contract import Refused, Unreachable
from backends.git.github import GitHub
from backends.git.settings import GitSource
from tests.backends.kubernetes.rig import host
from tests.lab.loopback import serving


@pytest.mark.parametrize(
    ("status", "message", "headers", "rest"),
    [
        (403, "You have exceeded a secondary rate limit.", {"X-RateLimit-Remaining": "4000"}, 60),
        (403, "You have triggered an abuse detection mechanism.", {}, 60),
        (403, "Slow down.", {"Retry-After": "20"}, 20),
        (403, "No.", {"X-RateLimit-Remaining": "0"}, 60),
        (429, "No.", {}, 60),
        (403, "Resource not accessible by integration", {"X-RateLimit-Remaining": "4000"}, None),
    ],
)
async def test_a_rate_limit_is_waited_out_and_not_blamed_on_the_token(status, message, headers, rest):
    async def handle(request):
        asked.append(request.path)
        return web.json_response({"message": message}, status=status, headers=headers)

    asked, lent = [], host({"TOKEN": "for-tests"})
    async with serving(handle) as address:
        keys = {
            "url": f"http://{address}/acme/ops.git",
            "github_api": f"http://{address}",
            "token_env": "TOKEN",
        }
        github = GitHub(GitSource(path="a.yaml", **keys), lent)
        for ahead in (0, 0, rest or 0):
            lent.clock.ahead += timedelta(seconds=ahead)
            with pytest.raises(Unreachable if rest else Refused, match="rate limit" if rest else "token"):
                await github.get(1)
        await github.close()
    assert len(asked) == (2 if rest else 3)
