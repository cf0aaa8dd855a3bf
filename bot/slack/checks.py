"""What `handrail doctor` checks of Slack. Nothing is posted, and no socket is opened."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from backends.contract import Finding, Json
from bot.config.placeholder import PLACEHOLDER
from bot.config.resolved import Config
from bot.domain.people import LookupFailed
from bot.domain.quantities import counted
from bot.slack import lists
from bot.slack.api import Identity, Rejected, SlackApi, SlackFailure, Throttled, sorted_out
from bot.slack.directory import SlackDirectory
from bot.slack.manifest import OPTIONAL_SCOPES, SCOPES

TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET")
AT_ONCE = 8
_BOT_TOKEN = "Set it to the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page."
_APP_TOKEN = (
    "Set it to an app-level token (xapp-…) with connections:write, from the app's Basic Information page."
)
_NETWORK = "Check the network, any proxy and SLACK_API_URL, then run this again."
_MEMBERSHIPS = {
    "guest": "a guest",
    "outsider": "from another organisation",
    "bot": "a bot",
    "deactivated": "deactivated",
}


async def check(config: Config, environ: Mapping[str, str]) -> list[Finding]:
    bot_token, app_token, signing_secret = (environ.get(name, "").strip() for name in TOKENS)
    if not bot_token:
        return [_failed("SLACK_BOT_TOKEN", "It is not set.", _BOT_TOKEN)]
    if bot_token.startswith(("xapp-", "xoxp-")):
        kind = "an app-level" if bot_token.startswith("xapp-") else "a user's"
        return [_failed("SLACK_BOT_TOKEN", f"It is {kind} token.", _BOT_TOKEN)]
    api = SlackApi(environ)
    try:
        return await _Checks(api, config).run(app_token, signing_secret)
    finally:
        await api.close()


def _failed(subject: str, detail: str, fix: str) -> Finding:
    return Finding(subject=subject, ok=False, detail=detail, fix=fix)


def _unanswered(subject: str, error: Exception, scope: str) -> Finding:
    fixes = {
        "missing_scope": f"Add the scope {scope} and install the app again.",
        "plan_upgrade_required": "User groups need a paid Slack plan. List user ids instead.",
    }
    return _failed(subject, f"Could not be looked up: {error}.", fixes.get(str(error), _NETWORK))


class _Checks:
    def __init__(self, api: SlackApi, config: Config) -> None:
        self._api, self._config, self._directory = api, config, SlackDirectory(api)
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._people: dict[str, set[str]] = {}  # those that each id stands for, where that is known

    async def run(self, app_token: str, signing_secret: str) -> list[Finding]:
        try:
            identity = await self._api.identity()
        except Rejected as error:
            return [_failed("SLACK_BOT_TOKEN", f"Slack rejected it ({error}).", _BOT_TOKEN)]
        except SlackFailure as error:
            return [_failed("Slack's API", f"{error}.", _NETWORK)]
        members = self._members()
        parts = await asyncio.gather(
            self._delivery(app_token, signing_secret),
            self._channels(),
            self._groups({name: key for name, key in members.items() if name.startswith("S")}),
            *(self._user(name, key) for name, key in members.items() if not name.startswith("S")),
        )
        signed_in = Finding(subject="SLACK_BOT_TOKEN", ok=True, detail=f"{identity.user} at {identity.url}")
        return [signed_in, *_scopes(identity), *(each for part in parts for each in part), *self._quorums()]

    async def _ask(self, method: Callable[..., Awaitable[Any]], **arguments: Any) -> Any:
        async with self._turns:
            try:
                return await sorted_out(method(**arguments))
            except Throttled as throttled:
                await asyncio.sleep(min(throttled.seconds, 60))
                return await sorted_out(method(**arguments))

    async def _delivery(self, app_token: str, signing_secret: str) -> list[Finding]:
        findings = []
        if signing_secret:
            detail = "It is set. Only a request from Slack can show that it is right."
            findings.append(Finding(subject="SLACK_SIGNING_SECRET", ok=True, detail=detail))
        if app_token:
            try:  # asks for an address without connecting, so a running bot loses no event
                await self._ask(self._api.client.apps_connections_open, app_token=app_token)
                findings.append(Finding(subject="SLACK_APP_TOKEN", ok=True, detail="Socket Mode"))
            except Rejected as error:
                findings.append(_failed("SLACK_APP_TOKEN", f"Slack rejected it ({error}).", _APP_TOKEN))
            except SlackFailure as error:
                findings.append(_failed("SLACK_APP_TOKEN", f"{error}.", _NETWORK))
        fix = f"{_APP_TOKEN} For HTTP, set SLACK_SIGNING_SECRET instead."
        return findings or [_failed("SLACK_APP_TOKEN", "It is not set, so Slack cannot reach the bot.", fix)]

    def _members(self) -> dict[str, str]:
        """Each id, with a key that names it."""
        found: dict[str, str] = {}
        for service in self._config.services.values():
            for key in ("approvers", "requesters", "readers", "break_glass"):
                for member in getattr(service.rules, key) or ():
                    found.setdefault(member, key)
        return found

    async def _user(self, user: str, key: str) -> list[Finding]:
        subject = f"User {user} in `{key}`"
        fix = 'Replace it with the id of a full member: "Copy member ID" on their profile.'
        try:
            async with self._turns:
                person = await self._directory.person(user)
        except LookupFailed as error:
            if str(error) != "user_not_found":
                return [_unanswered(subject, error, "users:read")]
            return [_failed(subject, "There is no such user.", fix)]
        if person.membership != "member":
            return [_failed(subject, f"{person.name} is {_MEMBERSHIPS[person.membership]}.", fix)]
        self._people[user] = {user}
        return [Finding(subject=subject, ok=True, detail=person.name)]

    async def _groups(self, wanted: dict[str, str]) -> list[Finding]:
        findings = []
        if key := wanted.pop(PLACEHOLDER, None):
            fix = 'Replace it with ids of users ("Copy member ID" on a profile) or of user groups.'
            detail = "It is the placeholder from `handrail init`, and stands for nobody in Slack."
            findings.append(_failed(f"{PLACEHOLDER} in `{key}`", detail, fix))
        if not wanted:
            return findings
        try:  # one call for all, since a group's members can be listed only 20 times a minute
            answers = [
                await self._ask(self._api.client.usergroups_list, include_users=True, team_id=team)
                for team in await lists.workspaces(self._api)
            ]
        except SlackFailure as error:
            return [*findings, _unanswered("User groups", error, "usergroups:read")]
        known = {group["id"]: group for answer in answers for group in answer["usergroups"]}
        listed = ", ".join(f"{name} (@{group['handle']})" for name, group in list(known.items())[:10])
        for name, key in wanted.items():
            subject, group = f"Group {name} in `{key}`", known.get(name)
            if not group:
                fix = (
                    f"Use the id of an enabled group, such as {listed}."
                    if listed
                    else "List user ids instead."
                )
                findings.append(_failed(subject, "There is no such user group.", fix))
            elif not group.get("users"):
                findings.append(
                    _failed(subject, f"@{group['handle']} is empty.", "Add people to it in Slack.")
                )
            else:
                self._people[name] = set(group["users"])
                detail = f"@{group['handle']}, {counted(len(group['users']), 'member')}"
                findings.append(Finding(subject=subject, ok=True, detail=detail))
        return findings

    def _quorums(self) -> list[Finding]:
        findings = []
        for service in self._config.services.values():
            rules = service.rules
            if rules.read_only or not rules.approvers or not set(rules.approvers) <= self._people.keys():
                continue
            people = set().union(*(self._people[member] for member in rules.approvers))
            if len(people) < rules.approvals:
                detail = f"It needs {rules.approvals} approvals, and has {counted(len(people), 'approver')}."
                findings.append(
                    _failed(f"Approvals of {service}", detail, "Add approvers, or lower `approvals`.")
                )
        return findings

    async def _channels(self) -> list[Finding]:
        file = self._config.file
        named = [
            (file.slack.audit_channel, "slack.audit_channel"),
            (file.alerts.channel if file.alerts else None, "alerts.channel"),
            (file.mcp.channel if file.mcp else None, "mcp.channel"),
        ]
        for service in self._config.services.values():
            named += [
                (service.rules.channel, "channel"),
                *((c, "channels") for c in service.rules.channels or ()),
            ]
        wanted = {channel: key for channel, key in reversed(named) if channel}
        known: dict[str, list[Json]] = {}
        # Asking about each of many channels is slow.
        if len(wanted) > 20 or any(channel.startswith("#") for channel in wanted):
            try:
                for own in (await lists.own_channels(self._api)).values():
                    for name in (own["id"], f"#{own['name']}"):
                        known.setdefault(name, []).append(own)
            except SlackFailure as error:
                return [_unanswered("Channels", error, "channels:read, with groups:read,")]
        return await asyncio.gather(*(self._channel(*each, known) for each in sorted(wanted.items())))

    async def _channel(self, channel: str, key: str, known: Mapping[str, list[Json]]) -> Finding:
        subject, alike = f"Channel {channel} in `{key}`", known.get(channel, [])
        if alike[1:]:
            ids = ", ".join(each["id"] for each in alike)
            return _failed(subject, "Several workspaces have one of that name.", f"Give its id: {ids}.")
        if not alike and channel.startswith("#"):
            fix = "Type /invite @Handrail in that channel, or correct its name in the config."
            return _failed(subject, f"The bot is not in {channel}, or there is no such channel.", fix)
        found = alike[0] if alike else None
        if not found:
            try:
                found = (await self._ask(self._api.client.conversations_info, channel=channel))["channel"]
            except SlackFailure as error:
                if str(error) != "channel_not_found":
                    return _unanswered(subject, error, "channels:read, with groups:read,")
        if not found:
            fix = "Correct it in the config. If the channel is private, type /invite @Handrail there."
            return _failed(subject, "The bot can see no such channel.", fix)
        name = f"#{found['name']}" if "name" in found else "a DM"
        if found.get("is_archived"):
            return _failed(subject, f"{name} is archived.", "Unarchive it, or name another channel.")
        if not found.get("is_member") and not found.get("is_im"):
            return _failed(subject, f"The bot is not in {name}.", "Type /invite @Handrail in that channel.")
        shared = ", shared with another organisation" if found.get("is_ext_shared") else ""
        return Finding(subject=subject, ok=True, detail=name + shared)


def _scopes(identity: Identity) -> list[Finding]:
    if identity.scopes is None:
        return [
            Finding(subject="Scopes", ok=True, detail="Slack did not list them, so they were not checked.")
        ]
    fix = "Add it under Bot Token Scopes on the app's OAuth & Permissions page, and install the app again."
    lacking = [
        _failed(f"Scope {scope}", f"It is missing. It is for {purpose}.", fix)
        for scope, purpose in SCOPES.items()
        if scope not in identity.scopes
    ]
    detail = f"all {len(SCOPES) + len(OPTIONAL_SCOPES)}"
    if optional := [scope for scope in OPTIONAL_SCOPES if scope not in identity.scopes]:
        effects = dict.fromkeys(OPTIONAL_SCOPES[scope] for scope in optional)
        detail = f"all but {' and '.join(optional)}, so {', and '.join(effects)}"
    return lacking or [Finding(subject="Scopes", ok=True, detail=detail)]
