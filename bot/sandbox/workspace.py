"""Who and what exists in the sandbox: people, user groups and channels. Tests may change them at any time."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

TEAM = "T0SANDBOX0"
OTHER_TEAM = "T0PARTNER0"
ENTERPRISE = "E0SANDBOX0"
APP = "A0HANDRAIL"
BOT_USER = "U0HANDRAIL"
BOT = "B0HANDRAIL"

ALICE, BOB, CAROL, DAVE = "U0ALICE000", "U0BOB00000", "U0CAROL000", "U0DAVE0000"
GUEST, OUTSIDER, DEACTIVATED, OTHER_BOT = "U0GUEST000", "U0OUTSIDER", "U0GONE0000", "U0OTHERBOT"
ENGINEERS, ONCALL = "S0ENGINEER", "S0ONCALL00"
OPS, AUDIT, INCIDENT, SHARED, RANDOM = "C0OPS00000", "C0AUDIT000", "C0INCIDENT", "C0SHARED00", "C0RANDOM00"


@dataclass
class Person:
    id: str
    name: str
    tz: str = "UTC"
    team: str = TEAM
    guest: bool = False
    bot: bool = False
    deleted: bool = False
    enterprise: str | None = None

    @property
    def bot_id(self) -> str:
        return "B" + self.id[1:]

    def payload(self) -> dict[str, Any]:
        grid = {"id": self.id, "enterprise_id": self.enterprise, "teams": [self.team]}
        return ({"enterprise_user": grid} if self.enterprise else {}) | {
            "id": self.id,
            "team_id": self.team,
            "name": self.name,
            "real_name": self.name.title(),
            "deleted": self.deleted,
            "tz": self.tz,
            "is_bot": self.bot,
            "is_app_user": False,
            "is_restricted": self.guest,
            "is_ultra_restricted": False,
            # No `is_stranger`: Slack leaves it out for outsiders who share a channel with the app.
            "profile": {"display_name": self.name, "real_name": self.name.title(), "team": self.team},
        }


@dataclass
class Group:
    id: str
    handle: str
    members: list[str] = field(default_factory=list)
    team: str = TEAM


@dataclass
class Channel:
    id: str
    name: str
    is_member: bool = True
    """Whether the bot is in it."""
    shared: bool = False
    private: bool = False
    archived: bool = False
    group_dm: bool = False
    team: str = TEAM
    user: str | None = None
    """For a DM, the person that the bot talks to."""

    def payload(self) -> dict[str, Any]:
        common = {"id": self.id, "is_archived": self.archived, "is_ext_shared": self.shared}
        if self.user:
            return {**common, "is_im": True, "user": self.user}
        return {
            **common,
            "name": self.name,
            "is_channel": True,
            "is_im": False,
            "is_mpim": self.group_dm,
            "is_private": self.private,
            "is_member": self.is_member,
            "is_shared": self.shared,
            "is_pending_ext_shared": False,
        }


class Workspace:
    def __init__(
        self, people: Iterable[Person] = (), groups: Iterable[Group] = (), channels: Iterable[Channel] = ()
    ) -> None:
        self.people = {person.id: person for person in people}
        self.people[BOT_USER] = Person(BOT_USER, "Handrail", bot=True)
        self.groups = {group.id: group for group in groups}
        self.channels = {channel.id: channel for channel in channels}
        self.grid: list[str] = []
        """The workspaces of an Enterprise Grid, if the app is installed for a whole one."""

    @classmethod
    def default(cls) -> Self:
        return cls(
            [
                Person(ALICE, "alice", "America/New_York"),
                Person(BOB, "bob", "Europe/London"),
                Person(CAROL, "carol", "Asia/Tokyo"),
                Person(DAVE, "dave"),
                Person(GUEST, "guest", guest=True),
                Person(OUTSIDER, "outsider", team=OTHER_TEAM),
                Person(DEACTIVATED, "gone", deleted=True),
                Person(OTHER_BOT, "alertbot", bot=True),
            ],
            [Group(ENGINEERS, "engineers", [ALICE, BOB, CAROL]), Group(ONCALL, "oncall", [BOB, CAROL])],
            [
                Channel(OPS, "ops"),
                Channel(AUDIT, "audit"),
                Channel(INCIDENT, "incident"),
                Channel(SHARED, "partners", shared=True),
                Channel(RANDOM, "random", is_member=False),
            ],
        )

    @classmethod
    def including(cls, references: Iterable[str]) -> Self:
        """The default workspace plus each user id, group id, channel id, @group or #channel given.

        Other strings are ignored, so every string in a config may be passed. Who is in a real group cannot
        be known, so alice, bob and carol stand in. The given channels come first.
        """
        workspace = cls.default()
        given: dict[str, Channel] = {}
        for text in references:
            if re.fullmatch(r"[UW][A-Z0-9]{2,}", text):
                workspace.people.setdefault(text, Person(text, text.lower()))
            elif re.fullmatch(r"S[A-Z0-9]{2,}", text):
                workspace.groups.setdefault(text, Group(text, text.lower(), [ALICE, BOB, CAROL]))
            elif re.fullmatch(r"@[\w.-]+", text):
                if not (workspace.find_person(text) or workspace.find_group(text)):
                    group = Group(_made_up_id("S", text), text[1:], [ALICE, BOB, CAROL])
                    workspace.groups[group.id] = group
            elif re.fullmatch(r"[CG][A-Z0-9]{2,}|#[\w.-]+", text):
                identifier = _made_up_id("C", text) if text.startswith("#") else text
                channel = workspace.find_channel(text) or Channel(identifier, text.lstrip("#").lower())
                channel.is_member = True
                given[channel.id] = channel
        workspace.channels = given | workspace.channels
        return workspace

    def find_person(self, reference: str) -> Person | None:
        name = reference.removeprefix("@").lower()
        return self.people.get(reference) or next(
            (person for person in self.people.values() if person.name.lower() == name), None
        )

    def find_group(self, reference: str) -> Group | None:
        handle = reference.removeprefix("@").lower()
        return self.groups.get(reference) or next(
            (group for group in self.groups.values() if group.handle == handle), None
        )

    def find_channel(self, reference: str) -> Channel | None:
        name = reference.removeprefix("#")
        return self.channels.get(reference) or next(
            (channel for channel in self.channels.values() if channel.name == name and not channel.user), None
        )

    def person(self, reference: str) -> Person:
        """By id or by name."""
        if person := self.find_person(reference):
            return person
        known = ", ".join(person.name for person in self.people.values())
        raise LookupError(f"Nobody is called {reference!r} in the sandbox. Use one of: {known}.")

    def channel(self, reference: str) -> Channel:
        """By id or by name; a person stands for their DM with the bot."""
        if channel := self.find_channel(reference):
            return channel
        if person := self.find_person(reference):
            return self.dm(person)
        known = ", ".join(f"#{channel.name}" for channel in self.channels.values() if not channel.user)
        raise LookupError(f"There is no channel {reference!r} in the sandbox. Use one of: {known}.")

    def dm(self, person: Person) -> Channel:
        identifier = "D" + person.id[1:]
        return self.channels.setdefault(identifier, Channel(identifier, person.name, user=person.id))

    def name(self, identifier: str) -> str:
        if identifier in self.groups:
            return self.groups[identifier].handle
        found = self.people.get(identifier) or self.channels.get(identifier)
        return found.name if found else identifier


def _made_up_id(prefix: str, name: str) -> str:
    return prefix + hashlib.sha256(name.encode()).hexdigest()[:9].upper()
