"""Looks up people, groups and channels, caching just enough to stay inside Slack's limits."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from backends.contract import Json
from bot.domain.people import LookupFailed, Person
from bot.slack import lists
from bot.slack.api import Rejected, SlackApi, SlackFailure, Throttled, sorted_out
from bot.slack.incoming import words_of

FRESH = 1.0
USUAL = 15.0
WHEN_THROTTLED = 60.0  # a group can be listed only 20 times a minute
CHANNEL_NAMES = 600.0
MOST_CACHED = 5000
PATIENCE = 10.0  # seconds; a long list goes on behind, for the next to ask


@dataclass(frozen=True)
class _Channels:
    ids: dict[str, list[str]]  # by name; workspaces of one Grid may each have an #ops
    names: dict[str, str]


class SlackDirectory:
    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._cache: dict[str, tuple[float, Any]] = {}
        self._asking: dict[str, asyncio.Task[Any]] = {}
        self._throttled_until: dict[str, float] = {}
        self._heard_shared: dict[str, bool] = {}
        self._group_homes: dict[str, str | None] = {}

    async def close(self) -> None:
        for task in (asking := list(self._asking.values())):
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def person(self, user: str, *, fresh: bool = False) -> Person:
        async def ask() -> Person:
            us, found = (
                await self._api.identity(),
                (await sorted_out(self._api.client.users_info(user=user)))["user"],
            )
            return Person(
                user,
                found.get("real_name") or found.get("name") or user,
                _membership(found, us.team, us.enterprise),
                found.get("tz") or "UTC",
            )

        person: Person = await self._cached(f"user/{user}", FRESH if fresh else USUAL, ask)
        return person

    async def members(self, group: str, *, fresh: bool = False) -> frozenset[str]:
        async def ask() -> frozenset[str]:
            teams = await self._cached("teams/", CHANNEL_NAMES, lambda: lists.workspaces(self._api))
            refusal = Rejected("no_such_subteam")
            for team in sorted(teams, key=lambda each: each != self._group_homes.get(group)):
                try:
                    found = await sorted_out(
                        self._api.client.usergroups_users_list(usergroup=group, team_id=team)
                    )
                except Rejected as error:
                    refusal = error
                else:
                    self._group_homes[group] = team
                    return frozenset(found["users"])
            raise refusal

        members: frozenset[str] = await self._cached(f"group/{group}", FRESH if fresh else USUAL, ask)
        return members

    async def channel_id(self, id_or_name: str) -> str:
        if not id_or_name.startswith("#"):
            return id_or_name
        found = (await self._own_channels(lambda own: id_or_name in own.ids)).ids.get(id_or_name, ())
        if len(found) == 1:
            return found[0]
        cause = f"{id_or_name} is in several workspaces, so give its id" if found else None
        raise LookupFailed(cause or f"I am in no channel called {id_or_name}", temporary=False)

    async def channel_name(self, channel: str) -> str | None:
        if channel[:1] in "DUW":
            return None
        own = await self._own_channels(lambda own: channel in own.names)
        name = own.names.get(channel)
        return name if name and len(own.ids[name]) == 1 else None

    async def is_shared(self, channel: str) -> bool:
        async def ask() -> bool:
            found = (await sorted_out(self._api.client.conversations_info(channel=channel)))["channel"]
            return bool(found.get("is_ext_shared") or found.get("is_pending_ext_shared"))

        if channel[0] in "DUW":  # a DM with the bot has one reader
            return False
        if self._heard_shared.get(channel):
            return True
        try:
            return bool(await self._cached(f"channel/{channel}", FRESH, ask))
        except LookupFailed:
            if channel in self._heard_shared:
                return False
            raise

    def hear(self, channel: str, *, shared: bool) -> None:
        """Every event says whether its channel is shared."""
        self._heard_shared[channel] = shared

    async def opening(self, channel: str, thread: str) -> str:
        async def ask() -> str:
            found = await sorted_out(
                self._api.client.conversations_replies(channel=channel, ts=thread, limit=1)
            )
            messages = found.get("messages") or [{}]
            return (
                "" if messages[0].get("user") == (await self._api.identity()).user else words_of(messages[0])
            )

        return str(await self._cached(f"thread/{channel}/{thread}", CHANNEL_NAMES, ask))

    async def said_in(self, channel: str, thread: str | None = None) -> list[str]:
        where = await self.channel_id(channel)

        async def ask() -> list[str]:
            us = await self._api.identity()
            client = self._api.client
            found = await sorted_out(
                client.conversations_replies(channel=where, ts=thread, limit=200)
                if thread
                else client.conversations_history(channel=where, limit=100)
            )
            messages = sorted(found["messages"], key=lambda each: float(each["ts"]), reverse=True)
            return [words_of(each) for each in messages if each.get("user") == us.user]

        return list(await self._cached(f"history/{where}/{thread}", FRESH, ask))

    def link(self, channel: str, ts: str, thread: str | None) -> str:
        within = f"?thread_ts={thread}&cid={channel}" if thread else ""
        return f"{self._api.workspace_url.rstrip('/')}/archives/{channel}/p{ts.replace('.', '')}{within}"

    async def _own_channels(self, has: Callable[[_Channels], bool]) -> _Channels:
        async def ask() -> _Channels:
            found = _Channels({}, {})
            for key, channel in (await lists.own_channels(self._api)).items():
                found.names[key] = name = f"#{channel['name']}"
                found.ids.setdefault(name, []).append(key)
            return found

        own: _Channels = await self._cached("channels/", CHANNEL_NAMES, ask)
        if not has(own):  # we may have been invited since. A longer list is read less often.
            own = await self._cached("channels/", USUAL * (1 + len(own.names) // 2000), ask)
        return own

    async def _cached(self, key: str, max_age: float, ask: Callable[[], Awaitable[Any]]) -> Any:
        now, kind = asyncio.get_running_loop().time(), key.partition("/")[0]
        at, known = self._cache.get(key, (float("-inf"), None))
        throttled = now < self._throttled_until.get(kind, 0)
        if now - at < (max(WHEN_THROTTLED, max_age) if throttled else max_age):
            return known
        if throttled:
            wait = self._throttled_until[kind] - now
            raise LookupFailed(str(Throttled(wait)), temporary=True, wait=wait)
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._fetch(key, ask))
        try:
            async with asyncio.timeout(PATIENCE):
                return await asyncio.shield(self._asking[key])
        except TimeoutError:
            raise LookupFailed("Slack is slow to answer", temporary=True, wait=PATIENCE) from None
        except Throttled as error:
            self._throttled_until[kind] = now + error.seconds
            if now - at < WHEN_THROTTLED:
                return known
            raise LookupFailed(str(error), temporary=True, wait=error.seconds) from None
        except SlackFailure as error:
            raise LookupFailed(str(error), temporary=not isinstance(error, Rejected)) from None
        except (KeyError, TypeError):
            raise LookupFailed("Slack's answer was incomplete", temporary=False) from None

    async def _fetch(self, key: str, ask: Callable[[], Awaitable[Any]]) -> Any:
        try:
            found = await ask()
        finally:
            del self._asking[key]
        self._cache.pop(key, None)
        self._cache[key] = asyncio.get_running_loop().time(), found
        if len(self._cache) > MOST_CACHED:
            del self._cache[next(iter(self._cache))]
        return found


def _membership(
    user: Json, team: str, enterprise: str | None
) -> Literal["member", "guest", "outsider", "bot", "deactivated"]:
    if user.get("deleted"):
        return "deactivated"
    if user.get("is_bot") or user.get("id") == "USLACKBOT":
        return "bot"
    same_organisation = enterprise and (user.get("enterprise_user") or {}).get("enterprise_id") == enterprise
    if user.get("is_stranger") or (user.get("team_id") != team and not same_organisation):
        return "outsider"
    return "guest" if user.get("is_restricted") or user.get("is_ultra_restricted") else "member"
