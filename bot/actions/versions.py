"""What runs where, with the differences marked."""

from collections.abc import Sequence
from typing import Annotated

from bot.actions import base, slots
from bot.actions.base import ReadAction, Report
from bot.actions.view import EstateView
from bot.domain.replies import Reply, Text, bold, code, joined, line, note, text
from bot.domain.summaries import ServiceSummary

MOST_LISTED = 40


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(description="Leave out for every service")] = None


class Running(Report):
    environment: str
    revision: str  # empty where it could not be read
    release: str | None
    state: str


class ServiceVersions(Report):
    service: str
    differs: bool
    environments: tuple[Running, ...]

    def row(self) -> Text:
        builds: dict[str, set[str]] = {}
        for each in self.environments:
            builds.setdefault(each.revision, set()).update(filter(None, [each.release]))
        places: dict[str, list[str]] = {}
        for each in self.environments:
            build = (each.release or "").removeprefix("sha256:")[:12]
            name = f"{each.revision} ({build})" if build and len(builds[each.revision]) > 1 else each.revision
            state = "" if each.state in ("healthy", "unknown") else f" ({each.state})"
            places.setdefault(name, []).append(each.environment + state)
        listed = (
            text(code(name) if name else "unknown", f" in {', '.join(at)}") for name, at in places.items()
        )
        return text("≠ " if self.differs else "", bold(self.service), ": ", joined(listed, "; "))


class Versions(Report):
    services: tuple[ServiceVersions, ...]  # those that differ first

    def reply(self) -> Reply:
        shown, differ = self.services[:MOST_LISTED], sum(each.differs for each in self.services)
        parts = [line(joined(each.row() for each in shown[at : at + 10])) for at in range(0, len(shown), 10)]
        if rest := self.services[MOST_LISTED:]:
            parts.append(
                note(f"{len(rest)} more. Ask for one by name: ", code(f"versions {rest[0].service}"))
            )
        verb = "differs" if differ == 1 else "differ"
        headline = f"{differ} of {len(self.services)} {verb} between environments"
        return Reply(
            title=text(bold(f"Versions: {headline if differ else 'no difference seen'}")), parts=tuple(parts)
        )


def _of(service: str, summaries: Sequence[ServiceSummary], view: EstateView) -> ServiceVersions:
    running = tuple(
        Running(
            environment=each.environment, revision=each.revision, release=view.release(each), state=each.state
        )
        for each in summaries
    )
    names, builds = {each.revision for each in running} - {""}, {each.release for each in running} - {None}
    return ServiceVersions(service=service, differs=len(names) > 1 or len(builds) > 1, environments=running)


async def survey(arguments: Arguments, view: EstateView) -> Versions:
    by_service: dict[str, list[ServiceSummary]] = {}
    for summary in await view.summaries():
        by_service.setdefault(summary.service, []).append(summary)
    found = (_of(service, summaries, view) for service, summaries in by_service.items())
    return Versions(services=tuple(sorted(found, key=lambda each: not each.differs)))


ACTION = ReadAction(
    name="versions",
    summary="Compare what runs in each environment",
    arguments=Arguments,
    examples=(
        "what runs where?",
        "compare the versions of cart across environments",
        "which environments are behind?",
        "does the api differ between staging and production?",
    ),
    survey=survey,
    reports=(Versions,),
)
