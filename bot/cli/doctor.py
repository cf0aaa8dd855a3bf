"""`handrail doctor`: checks a config and all that it points to. It changes nothing."""

import asyncio
import errno
import json
import logging
import os
import socket
from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path

from backends.cancellation import gather
from backends.contract import Finding, Host, SystemClock
from bot.app.credentials import Secrets, open_store
from bot.app.platforms import Platforms
from bot.app.registry import Registry
from bot.cli.doctor_gates import GateChecks, explained
from bot.cli.doctor_report import Note, Section, conclusion
from bot.cli.serving import listening
from bot.config.placeholder import PLACEHOLDER, has_placeholder
from bot.config.resolved import Config
from bot.domain.quantities import counted
from bot.language import Interpreter
from bot.runtime import Fleet
from bot.slack import checks as slack
from bot.store import schema
from bot.store.database import Store, StoreError

log = logging.getLogger(__name__)
PATIENCE = 180  # seconds for one section; the embedded model may have to be downloaded
SHORTEST_TOKEN = 16
_NEW_TOKEN = "Set it to a long random value, such as the output of `openssl rand -hex 32`."


async def run(
    config: Config,
    registry: Registry,
    environ: Mapping[str, str],
    *,
    verbose: bool = False,
    as_json: bool = False,
    secrets: Secrets | None = None,
) -> bool:
    """Prints each section as soon as it and those before it are done. True if nothing failed."""
    secrets, config = secrets or Secrets(), listening(config, environ)
    secrets.configure(config, environ)
    platforms = Platforms(Host(SystemClock(), environ, config.folder, secrets.learn))
    registry = registry.with_plugins(config.file.plugins)
    fleet = platforms.fleet(config, registry)
    work: dict[str, Awaitable[Sequence[Finding]]] = {
        "Config": asyncio.to_thread(
            lambda: [*_policy(config), *_plugins(registry), _listen(config), *_tokens(config, environ)]
        ),
        "Slack": _slack(config, environ),
        "Database": _database(config, environ),
    }
    for name, backend in fleet.backends.items():
        if targets := [each.target for each in config.services.values() if each.backend == name]:
            work[f"Backend {name}"] = backend.check(targets)
    if fleet.silences:
        work["Alerts"] = gather(fleet.silences.check())
    work |= {"Gates": GateChecks(fleet).run(), "Models": _models(fleet, environ)}

    tasks = [asyncio.create_task(_section(title, checks, secrets)) for title, checks in work.items()]
    sections = []
    try:
        for task in tasks:
            sections.append(section := await task)
            if not as_json:
                print(*section.lines(everything=verbose), sep="\n", flush=True)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await platforms.close()
    well = all(finding.ok for section in sections for finding in section.findings)
    if as_json:
        print(json.dumps({"ok": well, "findings": [each for one in sections for each in one.as_json()]}))
    else:
        print(f"\n{conclusion(sections)}")
    return well


async def _section(title: str, checks: Awaitable[Sequence[Finding]], redact: Secrets) -> Section:
    try:
        async with asyncio.timeout(PATIENCE):
            findings = await checks
    except TimeoutError:
        detail = f"There was no answer in {PATIENCE} s."
        findings = [
            Finding(subject=title, ok=False, detail=detail, fix="Check the network, and run this again.")
        ]
    except Exception as error:  # one broken check must not hide the others
        log.debug("The checks of %s broke", title, exc_info=True)
        fix = "Run this again with HANDRAIL_LOG_LEVEL=debug for the details."
        findings = [Finding(subject=title, ok=False, detail=f"{type(error).__name__}: {error}", fix=fix)]
    fields = ("subject", "detail", "fix")
    return Section(
        title,
        [each.model_copy(update={key: redact(getattr(each, key)) for key in fields}) for each in findings],
    )


def _plugins(registry: Registry) -> list[Finding]:
    return [
        Finding(subject=f"Plug-in {name}", ok=True, detail=f"adds {', '.join(added)}")
        for name, added in registry.plugins.items()
    ]


def _policy(config: Config) -> list[Finding]:
    file = config.file
    detail = f"{counted(len(file.services), 'service')}, {counted(len(file.environments), 'environment')}"
    findings = [Finding(subject="The file loads", ok=True, detail=detail)]
    for service in config.services.values():
        rules, subject = service.rules, f"Approvers of {service}"
        if rules.read_only:
            continue
        if not rules.approvers and not rules.break_glass:
            fix = "Set `approvers` to Slack user or group ids, or set `read_only: true`."
            findings.append(
                Finding(subject=subject, ok=False, detail="Nobody may approve a change.", fix=fix)
            )
        elif len(rules.approvers) == 1 and rules.approvers[0][0] != "S" and not rules.self_approval:
            detail = "The only approver cannot approve their own rollback."
            fix = "Add approvers, or set `self_approval: [rollback, restart, scale-up]`."
            findings.append(Note(subject=subject, detail=detail, fix=fix))
    return findings


def _listen(config: Config) -> Finding:
    address = config.file.listen
    subject, (host, _, port) = f"Listening on {address}", address.rpartition(":")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return Note(
                subject=subject, detail="It is in use.", fix="Unless Handrail uses it, change `listen`."
            )
        return Finding(subject=subject, ok=False, detail=f"{error.strerror}.", fix="Change `listen`.")
    return Finding(subject=subject, ok=True)


def _tokens(config: Config, environ: Mapping[str, str]) -> list[Finding]:
    file = config.file
    uses = [("HANDRAIL_ALERTS_TOKEN", "/alerts")] if file.alerts else []
    uses += [
        (c.token_env, f"MCP client {name}") for name, c in (file.mcp.clients if file.mcp else {}).items()
    ]
    uses += [("HANDRAIL_CI_TOKEN", "/locks")] if environ.get("HANDRAIL_CI_TOKEN") else []
    held = [(variable, user, environ.get(variable, "").strip()) for variable, user in uses]
    clients = Counter(token for _, user, token in held if user.startswith("MCP"))
    findings: list[Finding] = []
    for variable, user, token in held:
        subject = f"{variable} for {user}"
        if not token:
            detail = "It is not set, so every request is refused."
            findings.append(Finding(subject=subject, ok=False, detail=detail, fix=_NEW_TOKEN))
        elif user.startswith("MCP") and clients[token] > 1:
            detail, fix = "Another client has the same one, so both are refused.", "Give each client its own."
            findings.append(Finding(subject=subject, ok=False, detail=detail, fix=fix))
        elif len(token) < SHORTEST_TOKEN:
            findings.append(Note(subject=subject, detail="It is short enough to guess.", fix=_NEW_TOKEN))
        else:
            findings.append(Finding(subject=subject, ok=True))
    return findings


async def _slack(config: Config, environ: Mapping[str, str]) -> list[Finding]:
    if any(environ.get(name, "").strip() for name in slack.TOKENS):
        return await slack.check(config, environ)
    replace = f"replace the placeholder {PLACEHOLDER}, " if has_placeholder(config) else ""
    return [
        Note(
            subject="Not checked",
            detail="No Slack token is set. `handrail sandbox` needs none.",
            fix=f"For `handrail serve`, create the app from `handrail manifest --link`, {replace}"
            "set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, and run this again.",
        )
    ]


async def _database(config: Config, environ: Mapping[str, str]) -> list[Finding]:
    """Takes no lock and migrates nothing, so it is safe beside a running bot."""
    fix = "Check `database` or HANDRAIL_DATABASE_URL."
    try:
        store = open_store(config, environ, SystemClock())
    except StoreError as error:
        return [explained("Database", error, fix)]
    where = f"{store.url.host or ''}/{store.url.database or ''}" if store.shared else store.url.database
    subject = f"{'PostgreSQL' if store.shared else 'SQLite'} at {where}"
    try:
        if not store.shared and (finding := await asyncio.to_thread(_file, subject, Path(str(where)))):
            return [finding]
        return [await _schema(subject, store)]
    except StoreError as error:
        return [Finding(subject=subject, ok=False, detail=str(error), fix=fix)]
    finally:
        await store.close()


def _file(subject: str, path: Path) -> Finding | None:
    if not path.parent.is_dir():
        fix = "Create it, or change `database`."
        return Finding(subject=subject, ok=False, detail="Its folder does not exist.", fix=fix)
    for each in (path.parent, path):  # SQLite keeps its log beside the file
        if each.exists() and not os.access(each, os.R_OK | os.W_OK):
            fix = "Give this user access, or change `database`."
            return Finding(subject=subject, ok=False, detail=f"{each} cannot be written.", fix=fix)
    return None if path.exists() else Finding(subject=subject, ok=True, detail="The first start creates it.")


async def _schema(subject: str, store: Store) -> Finding:
    async with store.read() as tx:
        version = await tx.run(lambda session: schema.version(session.connection()))
    if version and version > schema.HEAD:
        detail = f"It has schema {version}, and this Handrail knows only up to {schema.HEAD}."
        fix = "Upgrade Handrail, or restore the backup from before the last upgrade."
        return Finding(subject=subject, ok=False, detail=detail, fix=fix)
    later = "The next start upgrades its schema." if version else "The first start creates its tables."
    return Finding(subject=subject, ok=True, detail=f"schema {version}" if version == schema.HEAD else later)


async def _models(fleet: Fleet, environ: Mapping[str, str]) -> list[Finding]:
    interpreter = Interpreter(fleet.config, fleet.actions, environ, SystemClock())
    try:
        findings = await interpreter.check()
    finally:
        await interpreter.close()
    return findings or [Note(subject="Models", detail="None is on, so only exact commands are understood.")]
