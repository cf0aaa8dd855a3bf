"""Input past a limit of size or nesting gets a refusal that names the limit, within caps on memory and CPU.

One child process imports the bot, and forks for each case, so that a crash or a cap ends only that case.
To see what some cases say and cost, run `python -m tests.test_bad_input kubeconfig`.
"""

import asyncio
import contextlib
import gzip
import inspect
import json
import os
import resource
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from typer.testing import CliRunner

from backends.alertmanager import Alertmanager
from backends.contract import BackendError, Host, LogStream, SystemClock
from backends.docker_credentials import DockerCredentials
from backends.git import parsing
from backends.git.document import Document
from backends.git.programs import BuildFailed
from backends.http import Server
from backends.kubernetes.config_sources import ConfigSources
from backends.kubernetes.objects import Ref
from backends.kubernetes.session import log_in
from backends.kubernetes.settings import ClusterSettings
from backends.oci import Image, Registries
from backends.prometheus.client import Prometheus
from backends.prometheus.expressions import Expression
from backends.redaction import Redactor
from bot.app.registry import built_in
from bot.cli import init, init_additions
from bot.cli.main import app
from bot.config.loading import ConfigError, load
from bot.domain.log_text import readable
from tests.alerts.webhooks import TOKEN, alerting
from tests.lab.loopback import serving
from tests.world import World, empty_database

MEMORY, CPU_SECONDS = 1 << 30, 20  # for each case
MB = 1_000_000
FILE, CONFIG = Path("input"), Path("handrail.yaml")
HOST = Host(SystemClock(), {}, Path(), lambda secret: None)
HEAD = "models: {embedded: {enabled: false}}\nbackends: {main: {kind: demo}}\n"
BASE = HEAD + "environments: {production: {}}\nservices: {a: {}}\n"
KUBECONFIG = "clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}]\n"
KUBECONFIG += "contexts: [{name: a, context: {cluster: a, user: a}}]\n"
ENDLESS = object()  # a file or an answer that is far larger than the cap on memory


def each(pattern, count):
    return "".join(pattern.format(n=n, next=n + 1) for n in range(count))


def nested(depth):
    return "[" * depth + "]" * depth


ALIASES = "x-0: &a0 [x, x]\n" + each("x-{next}: &a{next} [*a{n}, *a{n}]\n", 60)
MERGES = "x-0: &a0 {x: x}\n" + each("x-{next}: &a{next} {{<<: [*a{n}, *a{n}]}}\n", 60)
DEEP_ALIASES = "x-0: &a0 x\n" + each("x-{next}: &a{next} " + "[" * 25 + "*a{n}" + "]" * 25 + "\n", 50)
LONG_ALIASES = f"x-0: &a {'x' * 500_000}\nx-1: [{'*a,' * 20_000}]\n"


# Each way in takes the input, and returns or raises what a person would read.


def written(content):
    with FILE.open("w") as file:
        if content is ENDLESS:
            file.truncate(8 * MEMORY)  # It is sparse, and so takes no room.
        else:
            file.write(content)
    return str(FILE)


def command(*arguments, **environ):
    CONFIG.write_text(BASE)
    result = CliRunner().invoke(app, arguments, env=environ, catch_exceptions=False)
    return f"exit {result.exit_code}: {result.output}"


def config(content):
    return f"loads {len(load(Path(written(content)), built_in()).services)}"


def doctor(content):
    return command("doctor", "--config", written(content))


def init_add(content):
    before = load(Path(written(content)), built_in())
    new = init_additions.Additions({"b": {"production": None}}, lines=["  b: {}"])
    init._rewrite(FILE, before, built_in(), new)


def secret_file(content):
    return command("doctor", SLACK_BOT_TOKEN_FILE=written(content))


def eval_file(content):
    return command("eval", written(content))


def since(content):
    Path("handrail.db").write_bytes(empty_database())
    return command("audit", "export", "--since", content)


async def kubeconfig(content):
    await log_in(ClusterSettings(kubeconfig=written(content)), HOST)


async def kubeconfig_token(content):
    CONFIG.write_text(KUBECONFIG + f"users: [{{name: a, user: {{tokenFile: {written(content)}}}}}]")
    await log_in(ClusterSettings(kubeconfig=str(CONFIG)), HOST)


async def docker_config(content):
    await DockerCredentials(HOST, written(content)).login("127.0.0.1:1")


def git_file(content):
    return f"reads {len(Document(content, 'a.yaml').data)}"


def build(content):
    return f"reads {len(parsing.documents(content, 'a.yaml'))}"


def gate(content):
    return f"reads {len(Expression(content, {}).selectors)}"


def log_line(content):
    return readable([LogStream("pod", [content], ["2026-01-01T00:00:00Z"])], Redactor(), None)[0]


def answering(content):
    async def answer(request):
        if content is not ENDLESS:
            zipped = {"Content-Encoding": "gzip"} if isinstance(content, bytes) else {}
            return web.Response(body=content, headers=zipped)
        await (response := web.StreamResponse()).prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(b" " * MB)
        return response

    return serving(answer)


async def registry(content):
    async with answering(content) as address, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((registries := Registries(HOST, timeout=600)).close)
        await registries.digest(Image.parse(f"{address}/shop:v1"))


async def prometheus(content, **login):
    async with answering(content) as address, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((source := Prometheus(f"http://{address}", HOST, **login)).close)
        await source.instant("up")


async def config_map(content):
    async def get(ref):
        return {"metadata": {"name": "a", "resourceVersion": "1"}, "data": {"BIG": content, "SMALL": "1"}}

    template = {"spec": {"containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": "a"}}]}]}}
    [source] = await ConfigSources(SimpleNamespace(get=get)).of(Ref("Deployment", "shop", "a"), template)
    return f"keeps {list(source.values)}, and only notes {list(source.unkept)}"


async def metrics_token(content):
    await prometheus("{}", token_file=written(content))


async def alertmanager(content):
    async with answering(content) as address, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((server := Server("Alertmanager", "url", f"http://{address}", HOST)).close)
        await Alertmanager(server, HOST.clock).active()


@contextlib.asynccontextmanager
async def running():
    world = World(Path.cwd(), migrated=True)
    async with world.slack, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(world.stop)
        yield await alerting(world)


async def alerts(content):
    async with running() as world:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        answer = await world.http.post("/alerts", content=content, headers=headers, timeout=None)
        return f"{answer.status_code} {answer.text}"


async def message(content):
    async with running() as world:
        return (
            await world.answer_to(await world.slack.say("alice", "#ops", f"@Handrail {content}"), 600)
        ).text


DEEP_JSON, LONG_NUMBER = "nested more than 64 deep", "a number of more than 100 digits"
DEEP_CONFIG, LARGE_CONFIG = "nested over 30 levels deep", "expands to over 300,000 values"
YAML_BOMBS = {
    "101 levels": lambda: nested(101),
    "far too deep": lambda: "[" * 900_000,
    "aliases": lambda: ALIASES,
    "merges": lambda: MERGES,
    "deep aliases": lambda: DEEP_ALIASES,
    "aliases of a long text": lambda: LONG_ALIASES,
}
ANSWERS = {
    "just too large": (lambda: " " * (20 * MB + 1), "over 20 MB"),
    "endless": (lambda: ENDLESS, "over 20 MB"),
    "compressed": (lambda: gzip.compress(b" " * 50 * MB, 1), "over 20 MB"),
    "65 levels": (lambda: nested(65), DEEP_JSON),
    "far too deep": (lambda: nested(200_000), DEEP_JSON),
    "many objects": (lambda: "[" + "{}," * 400_000 + "{}]", "more than 300,000 objects and lists"),
    "many values": (lambda: "[" + "0," * 9 * MB + "0]", "more than 3,000,000 keys and values"),
    "a long number": (lambda: "9" * MB, LONG_NUMBER),
}


def bombs(values):
    return {name: (make, f"more than {values} values or 100 levels") for name, make in YAML_BOMBS.items()}


def too_large(megabytes):
    words = f"is over {megabytes} MB"
    return {
        "just too large": (lambda: "x" * (megabytes * MB + 1), words),
        "endless": (lambda: ENDLESS, words),
    }


# For each way in: the name of a case, what makes its input, and words of the answer.
CASES = {
    doctor: too_large(2) | {"31 levels": (lambda: f"{BASE}x-a: {nested(31)}", DEEP_CONFIG)},
    config: {
        "brackets": (lambda: BASE + "x-a: " + "[" * 900_000, DEEP_CONFIG),
        "braces": (lambda: BASE + "x-a: " + "{a: " * 400_000, DEEP_CONFIG),
        "dashes": (lambda: BASE + "x-a:\n" + "- " * 900_000 + "a", DEEP_CONFIG),
        "question marks": (lambda: BASE + "? " * 900_000 + "a", DEEP_CONFIG),
        "deep aliases": (lambda: BASE + DEEP_ALIASES, DEEP_CONFIG),
        "aliases": (lambda: BASE + ALIASES, LARGE_CONFIG),
        "aliases of a long text": (lambda: BASE + LONG_ALIASES, LARGE_CONFIG),
        "repeated keys": (lambda: BASE + "a: 1\n" * 300_000, LARGE_CONFIG),
        "unknown keys": (lambda: BASE + each("k{n}: 1\n", 150_000), "more problems follow"),
        "bare channels": (lambda: BASE + "defaults: {channels: [" + "#a,\n" * 200_000 + "]}", "unquoted #a"),
        "a long number": (lambda: BASE + f"defaults: {{approvals: {'9' * 100_000}}}", "not a whole number"),
        "a long duration": (lambda: BASE + f"defaults: {{approval_expiry: {'9' * 5000}h}}", "not a duration"),
        "many hours": (lambda: BASE + "defaults: {approval_expiry: 99999999999h}", "not a duration"),
        "many days": (lambda: BASE + "defaults: {verify: {timeout: 9999999d}}", "longer than a year"),
        "infinity": (lambda: BASE + "defaults: {settings: {A: {min: 1e999, max: nan}}}", "is no range"),
        "workloads": (
            lambda: (
                f"{HEAD}environments:\n{each(' e{n}: {{}}' + chr(10), 3000)}services:\n"
                + each(" s{n}: {{}}\n", 3000)
            ),
            "over 50,000 workloads",
        ),
        "a long key": (lambda: BASE + "a" * 1_500_000 + ": 1", "not valid YAML"),
        "a repeated block": (
            lambda: BASE + "services: {a: {aliases: [" + each("a{n},", 200_000) + "]}}",
            "set twice",
        ),
        "a pattern that multiplies": (
            lambda: BASE + "redaction: {patterns: ['((a{1000}){1000}){1000}']}",
            "invalid repetition size",
        ),
        # These are within the limits, and must load under the same caps.
        "a deep pattern": (
            lambda: BASE + f"redaction: {{patterns: ['{'(' * 20_000}a{')' * 20_000}']}}",
            "loads 1",
        ),
        "a deep query": (
            lambda: (
                f"{BASE}metrics: {{url: 'http://127.0.0.1:1'}}\n"
                f"defaults: {{verify: {{gates: {{g: {{max: 1, query: '{'(' * 50_000}a{')' * 50_000}'}}}}}}}}"
            ),
            "loads 1",
        ),
        "tabs": (lambda: BASE + "x-a: b" + "\t " * 900_000 + "c", "loads 1"),
        "many names": (
            lambda: BASE.replace("{a: {}}", "{a: {aliases: [" + each("a{n},", 200_000) + "]}}"),
            "loads 1",
        ),
        "blank values": (lambda: BASE + "x-a: {" + each("k{n}: ,", 150_000) + "}", "loads 1"),
    },
    init_add: {
        "grows too large": (lambda: BASE.replace(" {a: {}}", "\n  a: {}").ljust(2 * MB - 1, "#"), "over 2 MB")
    },
    secret_file: too_large(1),
    metrics_token: too_large(1),
    kubeconfig_token: too_large(1),
    kubeconfig: too_large(10)
    | bombs("300,000")
    | {
        "many values": (lambda: "a: [" + "a," * 4 * MB + "]", "more than 300,000 values"),
        "a long number": (lambda: "a: !!int 1" + ":1" * 4 * MB, LONG_NUMBER),
        "a long number as text": (lambda: "a: 1" + ":1" * 4 * MB, "no `current-context`"),
    },
    docker_config: too_large(1)
    | {
        "65 levels": (lambda: nested(65), DEEP_JSON),
        "far too deep": (lambda: nested(50_000), DEEP_JSON),
        "a long number": (lambda: "9" * 101, LONG_NUMBER),
    },
    eval_file: too_large(10)
    | {
        "far too deep": (lambda: nested(50_000), DEEP_JSON),
        "a long number": (lambda: f'{{"text": {"9" * 5000}}}', LONG_NUMBER),
        "a long request": (lambda: json.dumps({"text": "x" * 4001}), "at most 4000 characters"),
    },
    since: {
        "a long number": (lambda: "9" * 100_000 + "h", "is not a time"),
        "before the year 1": (lambda: "0001-01-01T00:00+14:00", "is not a time"),
    },
    git_file: bombs("200,000")
    | {
        "many values": (lambda: "[" + "a," * 490_000 + "]", "more than 200,000 values"),
        "deep, in YAML 1.2": (lambda: "%YAML 1.2\n---\n- {a:}\n- &a.b " + nested(600), "or 100 levels"),
    },
    build: bombs("1,000,000") | {"a long number as text": (lambda: "a: 1" + ":1" * 4 * MB, "reads 1")},
    gate: {
        "101 operators": (lambda: "a" + "+a" * 101, "more than 100 operators"),
        "far too deep": (lambda: "(" * 500_000 + "a" + ")" * 500_000, "more than 100 operators"),
    },
    registry: ANSWERS,
    prometheus: ANSWERS,
    alertmanager: {name: ANSWERS[name] for name in ("endless", "far too deep")},
    config_map: {"just too large": (lambda: "x" * 64_001, "keeps ['SMALL'], and only notes ['BIG']")},
    log_line: {
        "long": (lambda: "x" * 10 * MB, "(9998500 more characters)"),
        "far too deep": (lambda: '{"a":' * 200_000, "more characters)"),
        "a long number": (lambda: f'{{"a": {"9" * MB}}}', "more characters)"),
    },
    alerts: {
        "just too large": (lambda: " " * (5 * MB + 1), "The body is over 5 MB"),
        "20,001 alerts": (lambda: json.dumps({"alerts": [{"labels": {}}] * 20_001}), "at most 20000 items"),
        "a long number": (lambda: f'{{"truncatedAlerts": {"9" * MB}}}', LONG_NUMBER),
    },
    message: {
        "far too long": (lambda: "(" * 39_000, "over 4,000 characters"),
        "a long number": (lambda: "rollback checkout to " + "9" * 3900, "longest is 300 characters"),
        "many words": (lambda: "a " * 1900, "more than 400 words"),
    },
}


def answer_of(way_in, make):
    try:
        return asyncio.run(way_in(make())) if inspect.iscoroutinefunction(way_in) else way_in(make())
    except (BackendError, BuildFailed, ConfigError, init.BadUsage) as refusal:
        return str(refusal)


def under_caps(way_in, make):
    """What the case says, or None if it raised or was killed, and the seconds of CPU that it took."""
    with tempfile.TemporaryDirectory() as folder:
        said = Path(folder, "said")
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
                said.write_text(answer_of(way_in, make) or "It was accepted.")
            except BaseException:
                traceback.print_exc(limit=-5)
            finally:
                os._exit(0)
        usage = os.wait4(child, 0)[2]
        return said.read_text() if said.exists() else None, usage.ru_utime + usage.ru_stime


def main(wanted=""):
    empty_database()  # once, and not in each fork
    for way_in, cases in CASES.items():
        for name, (make, words) in cases.items():
            if wanted in (title := f"{way_in.__name__}, {name}"):
                said, seconds = under_caps(way_in, make)
                verdict = "ok" if said and words in said else "FAILED"
                print(f"{verdict} {seconds:.1f} s {title}: {said and said[:250]!r}", flush=True)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on a process's memory.")
def test_each_is_answered_within_the_caps_in_words_that_name_its_limit():
    # Each thread would otherwise reserve an arena of its own, which counts against the cap.
    environ = os.environ | {"MALLOC_ARENA_MAX": "1"}
    child = subprocess.run(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[1],
        env=environ,
        capture_output=True,
        text=True,
    )
    lines = child.stdout.splitlines()
    assert not [line for line in lines if not line.startswith("ok ")], child.stderr
    assert len(lines) == sum(map(len, CASES.values())), child.stderr


if __name__ == "__main__":
    import tests.conftest  # noqa: F401  # it hides this machine's cluster, cloud accounts and Slack from the bot

    main(*sys.argv[1:])
