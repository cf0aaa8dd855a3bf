"""`handrail init`: reads a cluster and writes a first config."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError

from backends.contract import BackendError, Host, SystemClock
from backends.kubernetes import discovery
from backends.kubernetes.api import Forbidden
from backends.kubernetes.discovery import Survey
from backends.kubernetes.kinds import WORKLOAD_KINDS, any_of
from backends.kubernetes.settings import ClusterSettings, Placement
from bot.app.credentials import Secrets
from bot.cli import init_draft
from bot.cli.init_draft import Layout
from bot.config.placeholder import PLACEHOLDER
from bot.config.settings import Member
from bot.domain.quantities import counted
from bot.slack.manifest import creation_link

MOST_LISTED = 12


class BadUsage(Exception):
    pass


class NothingRead(Exception):
    pass


def run(
    path: Path,
    environ: Mapping[str, str],
    *,
    namespaces: Sequence[str],
    context: str | None,
    approvers: Sequence[str],
    force: bool,
    interactive: bool,
) -> None:
    namespaces = _checked("--namespace", namespaces, lambda name: Placement(namespace=name))
    approvers = _checked("--approver", approvers, TypeAdapter(Member).validate_python)
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise BadUsage(f"Cannot write {path}. Give --config a file in a folder that exists.")
    if os.path.lexists(path) and not force:
        force = interactive and typer.confirm(f"{path} exists. Replace it?")
        if not force:
            raise BadUsage(
                f"{path} exists, and was left alone. Pass --force to replace it, or another --config."
            )

    survey = _read(context, environ, namespaces)
    if interactive and not namespaces:
        survey = _choose_namespaces(survey)
    if interactive and not approvers:
        approvers = _ask_approvers()
    layout = init_draft.arrange(survey.workloads)
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(init_draft.draft(survey, layout, approvers))
    except OSError as error:
        raise BadUsage(f"Cannot write {path}: {error.strerror}. Name another file with --config.") from None
    print(_summary(path, survey, layout, approvers))


def _checked(option: str, values: Sequence[str], check: Callable[[str], Any]) -> list[str]:
    words = list(dict.fromkeys(word for value in values for word in re.split(r"[,\s]+", value.strip(", "))))
    try:
        for word in words:
            check(word)
    except ValidationError as error:
        raise BadUsage(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return words


def _read(context: str | None, environ: Mapping[str, str], namespaces: Sequence[str]) -> Survey:
    secrets = Secrets()
    host = Host(SystemClock(), environ, Path.cwd(), secrets.learn)
    try:
        survey = asyncio.run(discovery.survey(ClusterSettings(context=context), host, namespaces))
    except Forbidden:
        raise NothingRead(
            f"This login may not list workloads in {', '.join(namespaces) or 'its own namespace'}. "
            "Name a namespace that it may read with --namespace, or another login with --context."
        ) from None
    except BackendError as error:
        # The backend's advice is about keys of a config, and there is none yet.
        cause = secrets(str(error)).rpartition(". ")[0] or str(error).rstrip(".")
        raise NothingRead(
            f"{cause}. Check that `kubectl get deployments` works here: init uses KUBECONFIG or "
            "~/.kube/config, and --context. To try Handrail without a cluster, run `handrail demo`."
        ) from None
    if not survey.workloads:
        found = f"Found no {any_of(list(WORKLOAD_KINDS))} to look after at {survey.server}."
        raise NothingRead("\n".join([found, *survey.notes, "Check --namespace and --context."]))
    return survey


def _choose_namespaces(survey: Survey) -> Survey:
    known = sorted({workload.namespace for workload in survey.workloads})
    if len(known) == 1:
        return survey
    print(f"These namespaces have workloads: {', '.join(known)}")
    while True:
        chosen = typer.prompt("Which should Handrail look after? Enter takes all", "", show_default=False)
        wanted = set(chosen.replace(",", " ").split()) or set(known)
        if unknown := wanted.difference(known):
            print(f"Not among them: {', '.join(sorted(unknown))}")
        else:
            return replace(survey, workloads=[each for each in survey.workloads if each.namespace in wanted])


def _ask_approvers() -> list[str]:
    while True:
        given = typer.prompt("Slack ids of those who approve changes? Enter skips", "", show_default=False)
        try:
            return _checked("Approvers", given.split(), TypeAdapter(Member).validate_python)
        except BadUsage as error:
            print(error)


def _summary(path: Path, survey: Survey, layout: Layout, approvers: Sequence[str]) -> str:
    config = "" if path == Path("handrail.yaml") else f" --config {shlex.quote(str(path))}"
    lines = [f"Wrote {path}: {counted(len(layout.services), 'service')} at {survey.server}."]
    for environment, namespaces in layout.namespaces.items():
        names = [name for name, places in layout.services.items() if environment in places]
        lines.append(f"  {environment} (in {_some(namespaces)}): {_some(names)}")
    lines += survey.notes[:MOST_LISTED]
    if owned := [name for name, places in layout.services.items() if any(w.owner for w in places.values())]:
        lines.append(f"Argo CD or Flux manages {_some(owned)}. The config shows two ways to change them.")
    replace_it = "" if approvers else f"replace the approver {PLACEHOLDER} in the config, "
    return "\n".join(
        [
            *lines,
            "",
            "Next:",
            f"  handrail doctor{config}    checks all that the config points to",
            f"  handrail sandbox{config}   a local chat against this cluster, with no Slack needed",
            "",
            "A rollback goes to a release that Handrail saw healthy: the one that is live when it starts,",
            "one that still serves behind a failed rollout, or any that it watches go out later.",
            "",
            f"For Slack, create the app from the link below, {replace_it}set SLACK_BOT_TOKEN and "
            f"SLACK_APP_TOKEN, and run `handrail serve{config}`.",
            creation_link(),
        ]
    )


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
