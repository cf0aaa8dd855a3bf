"""Slack's paged lists, in each workspace that the app is installed in."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from backends.contract import Json
from bot.slack.api import SlackApi, Throttled, sorted_out

MOST_WAITS = 10  # for one list


async def pages(method: Callable[..., Awaitable[Any]], key: str, **arguments: Any) -> list[Json]:
    """A 429 is waited out, since starting again would never get through a long list."""
    found: list[Json] = []
    cursor, waits = None, 0
    while True:
        try:
            page = await sorted_out(method(cursor=cursor, **arguments))
        except Throttled as throttled:
            if (waits := waits + 1) > MOST_WAITS:
                raise
            await asyncio.sleep(throttled.seconds)
            continue
        found += page[key]
        if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
            return found


async def workspaces(api: SlackApi) -> list[str | None]:
    """What to give as `team_id`, which only a token for a whole Enterprise Grid needs."""
    if not (await api.identity()).org_wide:
        return [None]
    return [team["id"] for team in await pages(api.client.auth_teams_list, "teams", limit=1000)]


async def own_channels(api: SlackApi) -> dict[str, Json]:
    """By id. Listing all channels instead would take minutes in a large workspace."""
    kinds = "public_channel,private_channel"
    return {
        channel["id"]: channel | {"is_member": True}
        for team in await workspaces(api)
        for channel in await pages(
            api.client.users_conversations,
            "channels",
            types=kinds,
            exclude_archived=True,
            limit=999,
            team_id=team,
        )
    }
