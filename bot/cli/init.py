"""`handrail init`: reads a cluster and writes a first config, or adds what is new to one."""

import asyncio
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError

from backends.contract import BackendError, Host, SystemClock
from backends.kubernetes import discovery
from backends.kubernetes.api import Forbidden
from backends.kubernetes.discovery import Survey, Workload
from backends.kubernetes.kinds import WORKLOAD_KINDS, any_of
from backends.kubernetes.settings import ClusterSettings, Placement
from bot.app.credentials import Secrets
from bot.cli import init_additions, init_draft, init_layout
from bot.cli.init_layout import Layout
from bot.config.installed import Installed
from bot.config.loading import ConfigError, load
from bot.config.placeholder import PLACEHOLDER
from bot.config.resolved import Config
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
    contexts: Sequence[str],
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
                f"{path} exists, and was left alone. Pass --add for what is new, or --force to replace it."
            )

    contexts = list(dict.fromkeys(contexts))
    names = init_layout.backend_names(contexts) if contexts[1:] else ["main"]
    clusters = zip_longest(names, contexts)
    surveys = {
        name: _read(name, ClusterSettings(context=each), Path.cwd(), environ, namespaces)
        for name, each in clusters
    }
    workloads = _workloads(surveys)
    if interactive and not namespaces:
        workloads = _choose_namespaces(workloads)
    if interactive and not approvers:
        approvers = _ask_approvers()
    layout = init_layout.arrange(workloads)
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(init_draft.draft(surveys, layout, approvers))
    except OSError as error:
        raise BadUsage(f"Cannot write {path}: {error.strerror}. Name another file with --config.") from None
    print(_summary(path, surveys, layout, approvers))


def add(path: Path, environ: Mapping[str, str], installed: Installed, namespaces: Sequence[str]) -> None:
    """From the config's own clusters, and its own namespaces unless others are named. Raises ConfigError."""
    namespaces = _checked("--namespace", namespaces, lambda name: Placement(namespace=name))
    config, surveys = load(path, installed), {}
    sites = init_additions.sites_of(config)
    for name, settings in config.backends.items():
        own = namespaces or [site.namespace for site in sites if site.backend == name]
        if own and isinstance(settings, ClusterSettings):
            surveys[name] = _read(name, settings, config.folder, environ, own)
    if not surveys:
        raise BadUsage(f"{path} has no backend of kind kubernetes, so there is no cluster to read.")
    new = init_additions.additions(config, _workloads(surveys))
    if new.lines:
        _rewrite(path, config, installed, new)
    added = f"Added {counted(len(new.services), 'service')} to {path}: {_some(list(new.services))}."
    print(added if new.lines else f"Found nothing to add to {path}.", *new.notes[:MOST_LISTED], sep="\n")


def _rewrite(path: Path, config: Config, installed: Installed, new: init_additions.Additions) -> None:
    try:
        text = init_additions.inserted(path.read_bytes().decode(), new.lines)
        after = load(path, installed, text.encode())
        added = {(name, place) for name, places in new.services.items() for place in places}
        if {key: each for key, each in after.services.items() if key not in added} != config.services:
            raise ValueError
    except (ValueError, ConfigError) as error:
        why = f"With them it would not load:\n{error}" if isinstance(error, ConfigError) else ""
        raise BadUsage(
            f"{path} was left alone: services can be added only to UTF-8 text that lists them one below the "
            "other. Add these under `services` yourself:\n" + "\n".join([*new.lines, why]).rstrip()
        ) from None
    target = path.resolve()
    try:  # by renaming, so that a running bot never reads half of it
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            shutil.copy(target, copy := Path(folder, target.name))
            copy.write_bytes(text.encode())
            copy.replace(target)
    except OSError as error:
        raise BadUsage(f"Cannot write {path}: {error.strerror}. It was left alone.") from None


def _checked(option: str, values: Sequence[str], check: Callable[[str], Any]) -> list[str]:
    words = list(dict.fromkeys(word for value in values for word in re.split(r"[,\s]+", value.strip(", "))))
    try:
        for word in words:
            check(word)
    except ValidationError as error:
        raise BadUsage(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return words


def _read(
    backend: str,
    settings: ClusterSettings,
    folder: Path,
    environ: Mapping[str, str],
    namespaces: Sequence[str],
) -> Survey:
    secrets = Secrets()
    host = Host(SystemClock(), environ, folder, secrets.learn)
    try:
        survey = asyncio.run(discovery.survey(settings, host, namespaces))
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
    return replace(survey, workloads=[replace(each, backend=backend) for each in survey.workloads])


def _workloads(surveys: Mapping[str, Survey]) -> list[Workload]:
    """Each once, since two contexts can be logins to one cluster."""
    found: dict[object, Workload] = {}
    for survey in surveys.values():
        for each in survey.workloads:
            found.setdefault((survey.server, each.kind, each.namespace, each.name), each)
    if not found:
        none = f"Found no {any_of(list(WORKLOAD_KINDS))} to look after at {_servers(surveys)}."
        raise NothingRead("\n".join([none, *_notes(surveys), "Check --namespace and --context."]))
    return list(found.values())


def _servers(surveys: Mapping[str, Survey]) -> str:
    return _some(list(dict.fromkeys(each.server for each in surveys.values())))


def _notes(surveys: Mapping[str, Survey]) -> list[str]:
    return [
        f"{name}: {note}" if len(surveys) > 1 else note
        for name, each in surveys.items()
        for note in each.notes
    ]


def _choose_namespaces(workloads: list[Workload]) -> list[Workload]:
    known = sorted({workload.namespace for workload in workloads})
    if len(known) == 1:
        return workloads
    print(f"These namespaces have workloads: {', '.join(known)}")
    while True:
        chosen = typer.prompt("Which should Handrail look after? Enter takes all", "", show_default=False)
        wanted = set(chosen.replace(",", " ").split()) or set(known)
        if unknown := wanted.difference(known):
            print(f"Not among them: {', '.join(sorted(unknown))}")
        else:
            return [each for each in workloads if each.namespace in wanted]


def _ask_approvers() -> list[str]:
    while True:
        given = typer.prompt("Slack ids of those who approve changes? Enter skips", "", show_default=False)
        try:
            return _checked("Approvers", given.split(), TypeAdapter(Member).validate_python)
        except BadUsage as error:
            print(error)


def _summary(path: Path, surveys: Mapping[str, Survey], layout: Layout, approvers: Sequence[str]) -> str:
    config = "" if path == Path("handrail.yaml") else f" --config {shlex.quote(str(path))}"
    lines = [f"Wrote {path}: {counted(len(layout.services), 'service')} at {_servers(surveys)}."]
    for environment, sites in layout.sites.items():
        namespaces = ["/".join(site) if len(surveys) > 1 else site.namespace for site in sites]
        names = [name for name, places in layout.services.items() if environment in places]
        lines.append(f"  {environment} (in {_some(namespaces)}): {_some(names)}")
    lines += _notes(surveys)[:MOST_LISTED]
    if owned := [name for name, places in layout.services.items() if any(w.owner for w in places.values())]:
        lines.append(f"Argo CD or Flux manages {_some(owned)}. The config shows how to change them.")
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
