"""Turns what runs on a cluster into the text of a first config. No I/O."""

import json
import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from pydantic import ValidationError

from backends.git.settings import GitSource
from backends.kubernetes.discovery import Survey, Workload
from backends.kubernetes.kinds import DEFAULT_KIND, WORKLOAD_KINDS
from backends.kubernetes.owners.base import Origin
from backends.kubernetes.settings import DEFAULT_ARGOCD
from bot.cli.init_groups import suggest
from bot.cli.init_layout import Layout, Site
from bot.config.placeholder import PLACEHOLDER

_ALIASES = {"production": ("prod",), "staging": ("stg", "stage"), "development": ("dev",)}
_KEYWORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
_OPTIONAL = """
# Sentences are understood by a small embedded model. An LLM understands more of them.
# models:
#   default: {provider: anthropic, name: MODEL}  # or openai, google, bedrock, openai-compatible

# Gates need a Prometheus: see `error_rate` below.
# metrics: {url: "http://prometheus.monitoring:9090"}
"""
_VERIFY = """\
  verify:
    hold: 30s  # new pods must stay ready this long to count as succeeded
    timeout: 10m
    on_failure: offer-rollback  # or `rollback`, to have a deploy's approval cover that too
    # Without a gate, a rollout is judged on readiness alone.
    # error_rate:
    #   max: 2%
    #   requests: sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods"}[$window]))
    #   errors: sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods",code=~"5.."}[$window]))
"""


def bounds(workload: Workload) -> tuple[int, int] | None:
    now = workload.replicas
    if now is None:
        return None
    if workload.autoscaler:
        return workload.autoscaler.min, workload.autoscaler.max
    return WORKLOAD_KINDS[workload.kind].suggested_bounds(now)


def draft(surveys: Mapping[str, Survey], layout: Layout, approvers: Sequence[str]) -> str:
    """`surveys` are by the name of their backend."""
    lines = [
        "# Written by `handrail init`. Check it with `handrail doctor`; a running bot picks up changes.",
        "# For completion in an editor, point it at the output of `handrail schema`.",
        *(line for survey in surveys.values() for note in survey.notes for line in _comment(note)),
        "",
        "database: sqlite:///handrail.db  # beside this file; or postgresql://user@host/name",
        "# listen: 127.0.0.1:8080  # for health checks, metrics and webhooks",
        "",
        "slack:",
        "  command: /ops",
        '  # audit_channel: "#handrail-audit"  # gets every change, and news of releases that go wrong',
        _OPTIONAL,
        "backends:",
    ]
    for name, survey in surveys.items():
        lines += [f"  {_scalar(name)}:", "    kind: kubernetes"]
        if survey.context and len(surveys) == 1:
            lines += [
                "    # Named, so that `kubectl config use-context` cannot turn Handrail on another cluster.",
                "    # Remove it to run in this cluster, under the pod's service account.",
            ]
        if survey.context:
            lines.append(f"    context: {_scalar(survey.context)}")
        if survey.argocd_namespace != DEFAULT_ARGOCD:
            lines.append(f"    argocd_namespace: {_scalar(survey.argocd_namespace)}")
    lines += ["", *_environments(layout, len(surveys) > 1), "", *_policy(approvers), _VERIFY]
    lines += [
        f"# A service is the {DEFAULT_KIND.name} of its name unless it says otherwise. "
        "`replicas` bounds `scale`.",
        "services:",
    ]
    for name, places in layout.services.items():
        lines += service_lines(name, places, {place: sites[0] for place, sites in layout.sites.items()})
    return "\n".join([*lines, *_groups(layout)]) + "\n"


def _groups(layout: Layout) -> list[str]:
    spelled = (
        *layout.sites,
        *(site.namespace for site in chain(*layout.sites.values())),
        *chain(*_ALIASES.values()),
    )
    found = suggest(layout.services, spelled)
    lines = [
        "",
        "# Guessed. A group is deployed and rolled back on one card, in the order listed.",
        "groups:",
    ]
    for group in found:
        lines += [f"  {line}" for line in _comment(f"{group.why}.")]
        lines.append(f"  {_scalar(group.name)}: {{services: {_list(group.services)}}}")
    return lines if found else []


def _environments(layout: Layout, with_backend: bool) -> list[str]:
    lines = ["# Guessed from the names of the namespaces. Rename them as you like.", "environments:"]
    taken = {*layout.sites, *layout.services, "default"}
    uses = Counter(site.namespace for site in chain(*layout.sites.values()))
    for name, sites in layout.sites.items():
        namespaces = [site.namespace for site in sites]
        wanted = [*_ALIASES.get(name, ()), *(namespaces if len(sites) == 1 == uses[namespaces[0]] else ())]
        aliases = [alias for alias in dict.fromkeys(wanted) if alias not in taken]
        taken.update(aliases)
        lines += [f"  {_scalar(name)}:", f"    namespace: {_scalar(namespaces[0])}"]
        if with_backend:
            lines.append(f"    backend: {_scalar(sites[0].backend)}")
        if aliases:
            lines.append(f"    aliases: {_list(aliases)}")
        if name == "production" or len(layout.sites) == 1:
            lines.append("    default: true  # when a request names none; a deploy must always name one")
    return lines


def _policy(approvers: Sequence[str]) -> list[str]:
    if approvers:
        who = [f"  approvers: {_list(approvers)}  # ids of Slack users (U…) or user groups (S…)"]
    else:
        who = [
            f"  # {PLACEHOLDER} is a placeholder: alice, bob and carol in the sandbox, nobody in Slack.",
            '  # Replace it with ids of users (U…, "Copy member ID" on a profile) or user groups (S…).',
            f"  approvers: [{PLACEHOLDER}]",
        ]
    return [
        "# For every service. An environment or a service may set any of these for itself.",
        "defaults:",
        *who,
        "  # An approver alone on call may approve these for themselves. The rest takes a second person.",
        "  self_approval: [rollback, restart, scale-up]",
        "  # Every full member may read status and logs, and ask for a change, unless you list who may:",
        "  # readers: [S0123456789]",
        "  # requesters: [S0123456789]",
    ]


def service_lines(name: str, places: Mapping[str, Workload], usual: Mapping[str, Site]) -> list[str]:
    """`usual` has every environment, with the site that its services inherit."""
    entries = {
        environment: _entries(name, workload, usual[environment]) for environment, workload in places.items()
    }
    first, *others = entries.values()
    common = [entry for entry in first if all(entry in other for other in others)]
    lines = [f"only_in: {_list(places)}"] if len(places) < len(usual) else []
    lines += [line for entry in common for line in entry]
    own = {name: [e for e in listed if e not in common] for name, listed in entries.items()}
    if any(own.values()):
        lines.append("environments:")
    for environment, listed in own.items():
        if listed:
            lines += [f"  {_scalar(environment)}:", *(f"    {line}" for entry in listed for line in entry)]
    return [f"  {_scalar(name)}:", *(f"    {line}" for line in lines)]


def _entries(service: str, workload: Workload, usual: Site) -> list[tuple[str, ...]]:
    """Each is a key with its comments, so that environments that agree on it can share it."""
    entries: list[tuple[str, ...]] = []
    if workload.backend != usual.backend:
        entries.append((f"backend: {_scalar(workload.backend)}",))
    if workload.namespace != usual.namespace:
        entries.append((f"namespace: {_scalar(workload.namespace)}",))
    if (workload.kind, workload.name) != (DEFAULT_KIND.name, service):
        entries.append((f"workload: {workload.kind.lower()}/{workload.name}",))
    if workload.sidecars:
        entries.append(
            (f"container: {_scalar(workload.container)}  # beside {', '.join(workload.sidecars)}",)
        )
    if limits := bounds(workload):
        why = (
            f"from {workload.autoscaler.name}"
            if workload.autoscaler
            else f"a guess; it runs {workload.replicas}"
        )
        entries.append((f"replicas: {{min: {limits[0]}, max: {limits[1]}}}  # {why}",))
    if workload.released_by:
        entries.append(_comment(f"{workload.released_by} runs its releases, by its own steps and analysis."))
    git = workload.origin and _git(workload.origin)
    if git and workload.origin and not workload.origin.doubt:
        needs = "Set GIT_TOKEN to a token" if "token_env" in git else "It needs an ssh key"
        entries.append((*_comment(f"{workload.owner} takes it from here. {needs} that may push."), git))
    elif workload.owner:
        doubt = f"  # check it: {workload.origin.doubt}" if git and workload.origin else ""
        entries.append(
            (
                *_comment(
                    f"{workload.owner} manages it and would undo a direct change, so deploy, rollback and "
                    "scale are refused until you set one of these. The first commits changes to Git; the "
                    "second lets an approved plan pause the sync."
                ),
                f"# {git or 'git: {url: REPOSITORY, path: FILE, token_env: GIT_TOKEN}'}{_printable(doubt)}",
                "# emergency_pause: true",
            )
        )
    elif workload.helm_release:
        entries.append(
            _comment(f"The next upgrade of Helm release {workload.helm_release} may undo a change.")
        )
    return entries


def _git(origin: Origin) -> str | None:
    url = re.sub(r"^(https?://)[^/@]*@", r"\1", origin.url)
    keys = {"url": url, "path": posixpath.normpath(origin.path).replace("$", "$$"), "branch": origin.branch}
    keys |= {"format": origin.format, "token_env": "GIT_TOKEN" if url.startswith("http") else None}
    given = {key: value for key, value in keys.items() if value}
    try:
        GitSource.model_validate(given)
    except ValidationError:
        return None
    return f"git: {{{', '.join(f'{key}: {_scalar(value)}' for key, value in given.items())}}}"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w./-]*", text, re.ASCII) and text.lower() not in _KEYWORDS
    return text if plain else json.dumps(text)


def _list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, values))}]"


def _comment(text: str) -> tuple[str, ...]:
    return tuple(f"# {line}" for line in textwrap.wrap(_printable(text), 96, break_on_hyphens=False))


def _printable(text: str) -> str:
    """An annotation can hold anything, and a line break in it would end the comment."""
    return "".join(character if character.isprintable() else " " for character in text)
