import codecs
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from backends import demo
from backends.contract import BackendKind, Settings
from bot.app.registry import Registry, built_in
from bot.config.loading import ConfigError, json_schema, load, parse

EXAMPLE = Path(__file__).parents[2] / "manifests/handrail.example.yaml"


class Cloud(Settings):
    api_key_env: str = "KEY"


class CloudPlacement(Settings):
    id: str


REGISTRY = Registry(
    built_in().actions, {"kubernetes": demo.KIND, "cloud": BackendKind(Cloud, CloudPlacement, demo.KIND.open)}
)
HEAD = "backends: {main: {kind: kubernetes}}\nenvironments: {production: {aliases: prod}, staging: }\n"
BASE = HEAD + "services:\n  auth:\n"
MIXED = """\
backends: {main: {kind: kubernetes}, sky: {kind: cloud}}
environments: {production: {backend: main, namespace: shop}}
services:
"""


def rules(text, service="auth", environment="production"):
    return parse(text, REGISTRY).services[service, environment].rules


def problems(text):
    with pytest.raises(ConfigError) as caught:
        parse(text, REGISTRY)
    return str(caught.value).splitlines()


def test_the_example_merges_its_layers():
    config = load(EXAMPLE, REGISTRY)
    assert len(config.services) == 12
    assert config.folder == EXAMPLE.parent
    checkout = config.services["checkout", "production"]
    assert (checkout.backend, checkout.target.placement.namespace) == ("main", "shop")
    assert checkout.rules.verify.hold == timedelta(minutes=1)
    assert checkout.rules.verify.error_rate.max == 0.02
    assert checkout.rules.metrics.url == "http://127.0.0.1:9090"
    assert checkout.rules.self_approval == ("rollback", "restart", "scale-up")
    payments = config.services["payments-api", "staging"]
    assert (payments.rules.replicas.min, payments.rules.replicas.max) == (0, 4)
    assert payments.rules.self_approval is True
    assert payments.target.placement.workload == "deployment/payments"
    assert config.services["billing-worker", "staging"].rules.verify.error_rate is None
    assert config.catalogue.service("Payments") == "payments-api"
    assert config.catalogue.default_environment == "production"


@pytest.mark.parametrize("block", ["database", "slack", "models", "metrics", "alerts", "mcp", "defaults"])
def test_the_example_loads_without_an_optional_block(block):
    paragraphs = EXAMPLE.read_text().split("\n\n")
    kept = [text for text in paragraphs if f"\n{block}:" not in "\n" + text]
    assert len(kept) == len(paragraphs) - 1
    assert len(parse("\n\n".join(kept), REGISTRY).services) == 12


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-32"),
        lambda text: ("# Zoë's\n" + text).encode("cp1252"),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: text.replace("2%", "2 %").replace("hold: 1m", "hold: 60s").encode(),
        lambda text: text.replace(": true", ": Yes").encode(),
        lambda text: text.replace("\n", " \t\n").replace(": ", ":\t").encode(),
    ],
)
def test_it_loads_the_same_however_it_is_saved(save, tmp_path):
    (tmp_path / "c.yaml").write_bytes(save(EXAMPLE.read_text()))
    assert load(tmp_path / "c.yaml", REGISTRY).services == load(EXAMPLE, REGISTRY).services


def test_names_keep_their_spelling():
    config = parse(HEAD + "services:\n  1.10: {aliases: [007, no, 1e3], namespace: 0x10}\n  on:\n", REGISTRY)
    assert config.catalogue.services == {"1.10": ("007", "no", "1e3"), "on": ()}
    assert config.services["1.10", "staging"].target.placement.namespace == "0x10"


def test_anchors_and_merge_keys():
    text = (
        "x-small: &small {replicas: {max: 3}, approvers: U0BOB}\n"
        "x-quiet: &quiet {charts: no, replicas: {max: 9}}\n"
        f"{HEAD}services:\n  auth:\n    approvers: [U0AMY]\n    <<: [*small, *quiet]\n  web: *small\n"
    )
    assert (rules(text).replicas.max, rules(text).approvers, rules(text).charts) == (3, ("U0AMY",), False)
    assert rules(text, "web").approvers == ("U0BOB",)


def test_null_switches_off_and_an_empty_block_inherits():
    text = BASE + (
        "    verify:\n  web: {verify: null, metrics: null, channels: null}\n"
        "  api: {verify: {gates: {p99: ~}}, metrics: {tenant: a}}\n"
        "metrics: {url: 'http://p'}\n"
        "defaults: {channels: '#ops', verify: {timeout: 1h30m, gates: {p99: {query: q, max: 1}}}}\n"
    )
    assert rules(text).verify.timeout == timedelta(minutes=90)
    assert (rules(text).verify.gates["p99"].max, rules(text).channels) == (1, ("#ops",))
    web, api = rules(text, "web"), rules(text, "api")
    assert (web.verify.gates, web.metrics, web.channels) == ({}, None, None)
    assert (api.verify.gates, api.metrics.url, api.metrics.tenant) == ({"p99": None}, "http://p", "a")


def test_only_in():
    assert list(parse(BASE + "    only_in: staging\n", REGISTRY).services) == [("auth", "staging")]


def test_an_inherited_key_of_another_kind_is_no_error():
    config = parse(MIXED + "  site: {backend: sky, id: srv-1}\n  auth:\n", REGISTRY)
    assert config.services["site", "production"].target.placement == CloudPlacement(id="srv-1")
    assert config.services["auth", "production"].target.placement.namespace == "shop"


def test_a_higher_layer_may_complete_a_block():
    assert rules(BASE + "    replicas: {max: 4}\ndefaults: {replicas: {min: 2}}\n").replicas.min == 2


def test_a_group_may_reach_any_quorum():
    assert rules(BASE + "    approvals: 3\n    approvers: [S0ONCALL]\n").approvals == 3


def test_words_that_only_look_like_secrets_load():
    text = BASE + "metrics: {url: 'http://auth:9090/token', token_env: PROMETHEUS_TOKEN}\n"
    text += """defaults: {verify: {gates: {g: {query: 'up{token="refresh"}', min: 1}}}}\n"""
    assert rules(text).metrics.url == "http://auth:9090/token"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (
            BASE + "    replicas: {maxx: 3}",
            5,
            "services.auth.replicas.maxx is not a known key. Did you mean `max`?",
        ),
        (BASE + "    namespce: shop", 5, "Did you mean `namespace`?"),
        (BASE + "    replicas: {max:3}", 5, "space after the colon"),
        (BASE + "    replicas: {min: 1}", 5, "services.auth.replicas needs `max`"),
        (BASE + "    replicas: 3", 5, "must be a block"),
        (BASE + "    replicas: {max: many}", 5, '"many" is not a whole number'),
        (BASE + "    replicas: {min: 5, max: 2}", 5, "above `max`"),
        (BASE + "    approvals:", 5, "has no value"),
        (BASE + "    self_approval: [rolback]", 5, "Did you mean `rollback`?"),
        (BASE + "    self_approval: maybe", 5, "not one of its choices"),
        (BASE + "    verify: {hold: 30}", 5, "is not a duration"),
        (BASE + "    verify: {error_rate: {max: 0.02}}", 5, "is not a percentage"),
        (BASE + "    freezes:\n    - {from: Fri 16:00, to: Mon 8:00, timezone: Mars}", 6, "not a time zone"),
        (BASE + "  auth:", 5, "set twice, first on line 4"),
        (BASE + "  Auth:", 5, "already means auth"),
        (BASE + "  my service:", 5, "is not a name"),
        (BASE + "  web: {aliases: [AUTH]}", 5, "already means auth"),
        (BASE + "    backend: mian", 5, "Did you mean `main`?"),
        (BASE + "    only_in: [stagin]", 5, "Did you mean `staging`?"),
        (BASE + "    only_in: []", 5, "is empty"),
        (BASE + "    environments: {prod: {}}", 5, "Write `production`"),
        (BASE + "    only_in: staging\n    environments: {production: }", 6, "left out by `only_in`"),
        (BASE + "    id: srv-1", 5, "key of cloud backends"),
        (BASE + "    approvals: 2\n    approvers: [U0BOB, U0BOB]", 5, "line 6 lists 1 approver"),
        (BASE + "    approvers: [@bob]", 5, "Slack ids"),
        (BASE + "\tcharts: no", 5, "tab"),
        (BASE + "    charts: *nope", 5, "names no finished anchor"),
        (BASE + "    namespace: !ENV NS", 5, "tag !ENV"),
        (BASE + "    aliases: [a, b\n  web:\n", 5, "Close the bracket"),
        (BASE + "<<<<<<< HEAD\n  web:\n", 5, "merge conflict"),
        (BASE + "approvers: [U0BOB]", 5, "Indent it under `defaults`"),
        (BASE + "redaction: {patterns: ['(?<=a)b']}", 5, "not valid RE2"),
        (
            BASE + "mcp: {channel: C012, clients: {a: {token_env: T, environments: [qa]}}}",
            5,
            "not an environment",
        ),
        (BASE + "---\nservices: {}", 6, "second document"),
        (BASE.replace("kubernetes", "kubernets"), 1, "Did you mean `kubernetes`?"),
        (BASE.replace("kubernetes", "kubernetes, startup: soon"), 1, "backends.main.startup"),
        (BASE.replace("aliases: prod}, staging: ", "default: yes}, qa: {default: on}"), 2, "second default"),
        (MIXED + "  site: {backend: sky, id: a, container: app}", 4, "key of kubernetes backends"),
        (MIXED + "  a: {backend: sky}\n  b: {backend: sky}", 4, "and 1 more service: `id` is missing"),
        (MIXED.replace("backend: main, ", "") + "  a:\n  b:", 2, "does not say which backend"),
        (f"```yaml\n{BASE}```", 1, "Markdown fence"),
        (f"listen:\xa0a:80\n{BASE}", 1, "non-breaking"),
        (HEAD, 1, "`services` is missing"),
        ("# nothing\n", 1, "is empty"),
        ("- a", 1, "not a block of keys"),
        ("a: " + "[" * 200, 1, "levels deep"),
    ],
)
def test_one_mistake_gives_one_message_with_its_line(text, line, words):
    [message] = problems(text)
    assert message.startswith(f"handrail.yaml:{line}: ")
    assert words in message


@pytest.mark.parametrize(
    "entry",
    [
        "channels: #ops",
        "channel: #ops",
        "channels: [#ops]",
        "channels: [C012, #ops]",
        "channels:\n      - #ops",
        "channels:\n      - C012\n      - #ops",
        "channels:\n      #ops",
        "channels: [\n      #ops\n    ]",
    ],
)
def test_an_unquoted_channel_is_never_dropped(entry):
    [message] = problems(f"{BASE}    {entry}\n  web:\n")
    assert 'Write "#ops" in quotes' in message or "`null` for any channel" in message


def test_comments_that_look_like_channels_are_comments():
    text = HEAD + "services:\n  auth: #todo\n  web:\n    channels: #ops\n      - C012 #ops\n"
    assert rules(text, "web").channels == ("C012",)


@pytest.mark.parametrize(
    "entry",
    [
        "slack: {bot_token: SECRET}",
        "database: postgresql://bot:SECRET@db/handrail",
        "database: postgresql://db/handrail?password=SECRET",
        "metrics: {url: 'https://me:SECRET@prometheus'}",
        "metrics: {url: 'http://p', token_env: SECRET-1}",
        "metrics: {url: 'http://p', token_env: ghp_SECRET}",
        "models: {default: {provider: openai, name: m, api_key: SECRET}}",
    ],
)
def test_a_secret_is_refused_and_not_repeated(entry):
    secret = "a1B2" * 8
    [message] = problems(BASE + entry.replace("SECRET", secret))
    assert secret not in message
    assert "environment variable" in message or "HANDRAIL_DATABASE_URL" in message


@pytest.mark.parametrize(
    "fault", ["verify: {hold: 20m}", "verify: {hold: soon}", "aprovers: []", "approvals: 2"]
)
def test_an_inherited_mistake_is_reported_once_where_it_is_written(fault):
    services = "".join(f"  s{number}: {{verify: {{watch: 1m}}}}\n" for number in range(50))
    [message] = problems(f"defaults: {{{fault}}}\n{HEAD}services:\n{services}")
    assert message.startswith("handrail.yaml:1: defaults.")


def test_all_problems_come_at_once_in_order():
    found = problems(BASE + "    charts: perhaps\n    colour: red\nlisten: 80\n")
    assert [message.split(":")[1] for message in found] == ["5", "6", "7"]


def test_anchors_cannot_blow_a_file_up():
    levels = "".join(f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))
    [message] = problems(f"x-0: &a0 a\n{levels}{BASE}    aliases: *a9\n")
    assert "expands to over" in message


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(ConfigError, match=r"no such file.*handrail init"):
        load(tmp_path / "handrail.yaml", REGISTRY)
    with pytest.raises(ConfigError, match="Is a directory"):
        load(tmp_path, REGISTRY)
    (tmp_path / "c.yaml").write_bytes((BASE + "  café:\n").encode("cp1252"))
    with pytest.raises(ConfigError, match=r"c.yaml:5: .*Save the file as UTF-8"):
        load(tmp_path / "c.yaml", REGISTRY)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_any_value_anywhere_loads_or_is_explained(data):
    lines = [line for line in EXAMPLE.read_text().splitlines() if line and not line.lstrip().startswith("#")]
    at = data.draw(st.integers(0, len(lines) - 1))
    value = data.draw(
        st.sampled_from(["", "null", "[]", "{}", "[[a]]", "{a: b}", "[{a: }]", "x", "-1", "''", "no"])
    )
    indent = len(lines[at]) - len(lines[at].lstrip())
    end = next((n for n in range(at + 1, len(lines)) if lines[n][: indent + 1].strip()), len(lines))
    lines[at:end] = [f"{lines[at].partition(':')[0]}: {value}"]
    try:
        assert parse("\n".join(lines), REGISTRY).services
    except ConfigError as error:
        assert error.problems
        assert all(problem.place.line for problem in error.problems)


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (EXAMPLE.read_text(), True),
        (
            BASE + "    replicas: {min: 2}\n    approvers: U0BOB\n    charts: no\n    namespace: 7\nx-a: 1",
            True,
        ),
        (BASE + "    environments: {staging: {namespace: a, verify: {gates: {g: {max: 1}}}}}", True),
        (BASE + "    environments: {staging: {namespce: a}}", False),
        (BASE + "    verify: {on_failure: panic}", False),
        (BASE + "    freezes: [{from: Fri 16:00}]", False),
        (BASE + "defaults: {aliases: [a]}", False),
        (BASE.replace("kubernetes", "kubernetes, api_key_env: A"), False),
        (BASE.replace("kubernetes", "cloud, api_key_env: A"), True),
        (BASE.replace("kubernetes", "heroku"), False),
    ],
)
def test_the_editor_schema(text, valid):
    schema = json_schema(REGISTRY)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert jsonschema.Draft202012Validator(schema).is_valid(YAML(typ="safe").load(text)) is valid


def test_the_schemas_defaults_are_written_as_the_loader_reads_them():
    verify = json_schema(REGISTRY)["$defs"]["Verify"]["properties"]
    assert (verify["timeout"]["default"], verify["hold"]["default"]) == ("10m", "30s")


def chain(link, first="[a]", length=3000):
    return (
        BASE
        + f"x-0: &a0 {first}\n"
        + "".join(
            f"x-{n}: &a{n} {link.replace('§', f'*a{n - 1}').replace('#', str(n))}\n" for n in range(1, length)
        )
        + f"plugins: *a{length - 1}\n"
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (chain("[§]"), "over 30 levels deep"),
        (chain("{k: §}"), "over 30 levels deep"),
        (chain("{<<: §, k#: v}", "{k: v}"), "over 30 levels deep"),
        (chain("[§, §, §, §, §, §, §, §, §]", length=12), "over 300,000 values"),
        (chain("[§, §, §, §, §, §, §, §, §]", "a" * 900_000, length=5), "over 300,000 values"),
    ],
    ids=["lists", "blocks", "merges", "many values", "a long text"],
)
def test_aliases_count_against_the_limits(text, limit):
    with pytest.raises(ConfigError, match=limit):
        parse(text, built_in())


@pytest.mark.parametrize(
    ("more", "limit"),
    [
        ("".join(f"k{n}: 1\n" for n in range(1100)), "more problems follow"),
        (
            "environments: {"
            + ",".join(f"e{n}: {{}}" for n in range(300))
            + "}\nservices: {"
            + ",".join(f"s{n}: {{}}" for n in range(300))
            + "}",
            "over 50,000 workloads",
        ),
    ],
    ids=["problems", "workloads"],
)
def test_a_config_past_a_limit_is_refused_before_all_of_it_is_checked(more, limit):
    with pytest.raises(ConfigError, match=limit) as refused:
        parse("backends: {main: {kind: demo}}\n" + more, built_in())
    assert len(refused.value.problems) <= 1001


def test_a_listed_setting_stays_as_it_was_written():
    config = parse(BASE + "defaults: {settings: {COUNTRY: [se, no], MODE: [on, Off]}}\n", built_in())
    service = next(iter(config.services.values()))
    assert [service.setting(*pair)[1] for pair in (("COUNTRY", "no"), ("MODE", "false"))] == ["no", "Off"]
