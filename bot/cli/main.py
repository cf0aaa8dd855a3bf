"""The command line. Exits 0 on success, 1 when a check fails, and 2 for bad usage or config.

Each command imports what it needs, so that `--help` and `audit` start at once.
"""

import asyncio
import json
import os
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from bot.app.registry import Registry
    from bot.config.resolved import Config
    from bot.store.database import Store

T = TypeVar("T")
app = typer.Typer(
    help="Previews, applies and verifies changes from Slack.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
audit_app = typer.Typer(help="Print the audit log, or check its chain.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")

DEFAULT_CONFIG = Path("handrail.yaml")
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config.", show_default=str(DEFAULT_CONFIG)),
]
PortOption = Annotated[
    int, typer.Option(min=0, max=65535, metavar="N", help="The page's port.", show_default="any free one")
]
BrowserOption = Annotated[bool, typer.Option(help="Open the page in a browser.")]
Filter = Annotated[str | None, typer.Option(help="Only entries with this value.")]
Moment = Annotated[str | None, typer.Option(help="A date, a time, or a duration before now such as 24h.")]


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"handrail {version('handrail')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    config: ConfigOption = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    context.obj = config


@audit_app.callback()
def _before_an_audit_command(context: typer.Context, config: ConfigOption = None) -> None:
    context.obj = config or context.obj


@app.command()
def demo(port: PortOption = 0, browser: BrowserOption = True) -> None:
    """Try it on a simulated platform. Needs no config, account or key."""
    from bot.cli import demo

    _run_bot(demo.run(os.environ, port, browser))


@app.command()
def init(
    context: typer.Context,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="May be repeated.",
            show_default="all but the cluster's own",
        ),
    ] = None,
    config: ConfigOption = None,
    kube_context: Annotated[
        list[str] | None,
        typer.Option(
            "--context",
            metavar="NAME",
            help="Of the kubeconfig. May be repeated.",
            show_default="the current one",
        ),
    ] = None,
    approver: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A Slack user or user group. May be repeated.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the config if it exists.")] = False,
    add: Annotated[bool, typer.Option("--add", help="Add new services to the config that exists.")] = False,
) -> None:
    """Write a config from what runs on a cluster."""
    from bot.app.registry import built_in
    from bot.cli import init
    from bot.config.loading import ConfigError

    if add and (force or kube_context or approver):
        _fail("--add takes the clusters and approvers from the config. Give it only --namespace.")
    try:
        if add:
            init.add(_path(context, config), os.environ, built_in(), namespace or ())
            return
        init.run(
            _path(context, config),
            os.environ,
            namespaces=namespace or (),
            contexts=kube_context or (),
            approvers=approver or (),
            force=force,
            interactive=bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()),
        )
    except (init.BadUsage, ConfigError) as error:
        _fail(str(error))
    except init.NothingRead as error:
        _fail(str(error), 1)


@app.command()
def doctor(
    context: typer.Context,
    config: ConfigOption = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every check.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check a config and all that it points to. Changes nothing."""
    loaded, environ = _load(_path(context, config)), _environ()
    from bot.app import log_format
    from bot.app.credentials import Secrets
    from bot.cli import doctor

    log_format.configure(secrets := Secrets(), environ, "error")
    well = _run_bot(
        doctor.run(loaded, _registry(), environ, verbose=verbose, as_json=as_json, secrets=secrets)
    )
    raise typer.Exit(0 if well else 1)


@app.command()
def sandbox(
    context: typer.Context, config: ConfigOption = None, port: PortOption = 0, browser: BrowserOption = True
) -> None:
    """Use your real config and platform from a local chat page, without Slack."""
    path = _path(context, config)
    loaded = _load(path)
    from bot.cli import serving

    _run_bot(serving.sandbox(loaded, _registry(), path, _environ(), port, browser))


@app.command()
def serve(context: typer.Context, config: ConfigOption = None) -> None:
    """Run the bot against Slack."""
    path = _path(context, config)
    loaded = _load(path)
    from bot.cli import serving

    running = serving.serve(loaded, _registry(), path, _environ())
    del loaded  # so that a reload can free it
    _run_bot(running)


@app.command("eval")
def evaluate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Requests as JSON Lines.")],
    config: ConfigOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score the configured models on a file of requests."""
    from bot.cli import evaluate

    loaded = _load(_path(context, config))
    raise typer.Exit(
        evaluate.evaluate(loaded, _registry().with_plugins(loaded.file.plugins).actions, file, as_json)
    )


@app.command()
def schema(
    plugin: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Cover its keys too. May be repeated.")
    ] = None,
) -> None:
    """Print the config's JSON Schema."""
    from bot.config.installed import BadPlugin
    from bot.config.loading import json_schema

    try:
        print(json.dumps(json_schema(_registry().with_plugins(plugin or ())), indent=2))
    except BadPlugin as error:
        _fail(f"{error}.")


@app.command()
def manifest(
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="Where Slack reaches the bot over HTTP.", show_default="Socket Mode"
        ),
    ] = None,
    command: Annotated[str, typer.Option(help="The slash command, as in `slack.command`.")] = "/ops",
    link: Annotated[bool, typer.Option("--link", help="Print the link that creates the app.")] = False,
) -> None:
    """Print the Slack app's manifest."""
    from bot.slack.manifest import creation_link, manifest

    if not re.fullmatch(r"/[\w-]{1,31}", command):
        _fail(f'"{command}" is not a slash command. Write it like /ops.')
    if url is not None and not re.fullmatch(r"https://[^\s/?#]+(/[^\s?#]*)?", url):
        _fail("--url takes the bot's public address, such as https://handrail.example.com.")
    events = url and url.rstrip("/").removesuffix("/slack/events") + "/slack/events"
    print(creation_link(command, events) if link else json.dumps(manifest(command, events), indent=2))


@audit_app.command()
def export(
    context: typer.Context,
    config: ConfigOption = None,
    form: Annotated[Format, typer.Option("--format")] = Format.jsonl,
    service: Filter = None,
    environment: Filter = None,
    actor: Filter = None,
    event: Filter = None,
    action: Filter = None,
    operation: Filter = None,
    since: Moment = None,
    until: Moment = None,
) -> None:
    """Print the audit log, oldest first."""
    from bot.cli import audit_log

    loaded = _load(_path(context, config))
    try:
        start, end = audit_log.moment(since), audit_log.moment(until)
    except ValueError as error:
        _fail(str(error))
    equal = {
        "service": service and (loaded.catalogue.service(service) or service),
        "environment": environment and (loaded.catalogue.environment(environment) or environment),
        "actor": actor,
        "event": event,
        "action": action,
        "operation": operation,
    }
    _on_store(
        loaded,
        lambda store: audit_log.export(
            store, sys.stdout, as_csv=form is Format.csv, since=start, until=end, **equal
        ),
    )


@audit_app.command()
def verify(
    context: typer.Context,
    config: ConfigOption = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A head from the audit channel.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on unkeyed entries, or a break that the bot reported.")
    ] = False,
) -> None:
    """Check that no entry was edited, removed or reordered."""
    from bot.cli import audit_log

    wanted = head and head.strip("` ").lower()
    if head is not None and not re.fullmatch(r"[0-9a-f]{12,64}", wanted or ""):
        _fail("--head takes a hash from the audit channel, or at least its first 12 characters.")
    whole, words = _on_store(
        _load(_path(context, config)), lambda store: audit_log.verify(store, wanted, strict=strict)
    )
    print(words)
    raise typer.Exit(0 if whole else 1)


def _path(context: typer.Context, given: Path | None) -> Path:
    return given or context.obj or DEFAULT_CONFIG


def _registry() -> "Registry":
    from bot.app.registry import built_in

    return built_in()


def _load(path: Path) -> "Config":
    from bot.config.loading import ConfigError, load

    try:
        return load(path, _registry())
    except ConfigError as error:
        _fail(str(error))


def _environ() -> dict[str, str]:
    from bot.app.credentials import with_files

    try:
        return with_files(os.environ)
    except OSError as error:
        _fail(f"Cannot read {error.filename}: {error.strerror}. Check the variable that ends in _FILE.")
    except UnicodeError:
        _fail("A file that a variable ending in _FILE names is not text. Save it as UTF-8.")


def _run_bot(running: Coroutine[Any, Any, T]) -> T:
    from bot.app.assembly import CannotStart
    from bot.domain.plugin_faults import PluginFault

    try:
        return asyncio.run(running)
    except (CannotStart, PluginFault, OSError) as error:
        _fail(str(error))


def _on_store(config: "Config", work: Callable[["Store"], Awaitable[T]]) -> T:
    from backends.contract import SystemClock
    from bot.app.credentials import open_store
    from bot.store.database import StoreError

    async def run() -> T:
        store = open_store(config, _environ(), SystemClock())
        try:
            return await work(store)
        finally:
            await store.close()

    try:
        return asyncio.run(run())
    except StoreError as error:
        _fail(str(error))


def _fail(message: str, code: int = 2) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(code)
