import base64
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.redaction import Redactor, shortened, with_variables
from benchmarks.redaction import forms, written
from benchmarks.redaction.ordinary import ORDINARY, ordinary

redact = Redactor()
RANDOM = "q7Zp2LmX9vRt4KcW8nYb3HdF6sJg1AeU5oIx"
JWT = "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiIxMjMifQ." + RANDOM
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
BODY = base64.encodebytes(random.Random(1).randbytes(250)).decode().split()


@pytest.mark.parametrize(
    "token",
    [
        "xox" + "b-1234-5678-" + RANDOM,
        "xa" + "pp-1-A1-" + RANDOM,
        "gh" + "p_" + RANDOM,
        "github" + "_pat_" + RANDOM,
        "gl" + "pat-" + RANDOM,
        "AK" + "IA" + "Q7ZP2LMX9VRT4KCW",
        "AI" + "za" + RANDOM,
        "sk-" + "ant-api03-" + RANDOM,
        "sk_" + "live_" + RANDOM,
        "rn" + "d_" + RANDOM,
        JWT,
    ],
)
def test_tokens_are_known_by_shape(token):
    assert redact(f"got ({token}) back") == "got ([redacted]) back"


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:§@db:5432/shop",
        "redis://:§@cache",
        "app:§@tcp(db:3306)/shop",
        "mysql -h db -P3306 -p§ shop",
        "STRIPE_KEY=§ SECRET_KEY_2=§ token_old=§",
        "Authorization: Bearer §",
        "authorization: §",
        '{"Authorization": "Basic §", "a": 1}',
        '{"Authorization":["§"],"Accept":["json"]}',
        "curl -H 'X-Api-Key: §' https://example.org",
        "curl -u admin:§ https://example.org",
        "sent Bearer § upstream",
        "Cookie: §",
        "DB_PASSWORD=§ next=1",
        "Server=db;Pwd=§;Database=shop",
        "GET /cb?access_token=§&state=1",
        "GET /blob?sv=1&sig=§ 200",
        '{"clientSecret":"§","id":3}',
        r'{"msg":"{\"password\":\"§\"}"}',
        '{"msg":"login with token=§","level":"info"}',
        "{'api_key': '§'}",
        ':password => "§"',
        "  password: §",
        "secret: |\n  §\n  §\nnext: 1",
        "- name: API_TOKEN\n  value: §\n- name: MODE\n  value: fast",
        '{"name":"DB_PASSWORD","value":"§"}',
        "env API_TOKEN: § → §",
        "run --db-password § --verbose",
        "<password>§</password>",
        "the password is § ok",
        '{"auth":"§"}',
        "DB_PASSWORD_PRIMARY=§ API_KEY_OPENAI=§ DB_PW=§ stripe.key=§ PGPASSWORD=§",
        '{"dbPass":"§"} {"secretString":"§"} "password_confirmation"=>"§"',
        "password         = §",
        "headers=[(b'x-api-key', b'§')]",
        "Command '['tool', '--password', '§']' returned 1",
        "ALTER USER app WITH PASSWORD '§'",
        "INSERT INTO users (name, pw) VALUES ('a', '§'), ('b,c', '§')",
        '<clientSecret>§</clientSecret> <add key="Password" value="§" />',
        "git clone https://§@git.example.com/a.git",
        "docker login -u ci -p § && mkdir -p out",
        "redis-cli -a § ping",
        '{"api_keys": ["§", "§"], "zones": ["a"]}',
        "state=%7B%22password%22%3A%22§%22%2C%22a%22%3A1%7D",
    ],
)
def test_values_are_known_by_their_label(template):
    assert redact(template.replace("§", RANDOM)) == template.replace("§", "[redacted]")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("password=§", "swordfish"),
        ("password=§ ok", "1234"),
        ("API_KEYS=§ ok", f"{RANDOM},other"),
        ("DB_PASSWORD_PRIMARY=§ ok", "swordfish"),
        ("password=§ ok", ":colon-first"),
        ("password=§ ok", "a,b&c;d'e"),
        ("password: §", "correct horse battery"),
        ('{"password": "§"}', r"two \" wörds"),
        ('password="§', "cut off here"),
        ("amqp://u:§@mq/", "p@ss/w:rd"),
        ("Set-Cookie: § status=200", "a=b; sid=c; Path=/"),
        ("Authorization: Digest §", 'username="a", response="b"'),
        ("token=§", "123e4567-e89b-12d3-a456-426614174000"),
        ("token=§ ok", RANDOM * 100),
    ],
)
def test_awkward_values_go_whole(template, secret):
    assert redact(template.replace("§", secret)) == template.replace("§", "[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        'secret "db-creds" not found',
        "tokens=512 max_tokens: 4096 token_count=3",
        "auth: 3 of 3 ready",
        "auth: v1.2.3 → v1.2.4",
        "auth: CrashLoopBackOff",
        "api-token: 3 of 3 ready",
        "registry.example.org/shop/auth:v1.9.0-rc1 and shop/token:3f9c2ab",
        "https://registry:5000/auth@sha256:" + "ab12" * 16,
        "commit " + "3f9c2ab0" * 5 + " trace_id=" + "4bf92f35" * 4,
        "request 123e4567-e89b-12d3-a456-426614174000",
        "invalid token: signature has expired",
        "The password is incorrect. Basic authentication needs a bearer token.",
        "password: required",
        "could not read password: permission denied",
        "failed to refresh token: timeout",
        '{"errors":{"password":["is too short"]}}',
        "Is it guarded (by a bearer token)? The token is expired! See auth::token::refresh.",
        "Slack refused SLACK_BOT_TOKEN: invalid_auth",
        "error syncing secret: shop/checkout-tls",
        "token = request.headers.get(name)",
        "cache_key=cart:12 nextPageToken=4bf92f35",
        "mysql -u app -p shop",
        '{"password": null, "token": ""}',
        "secretName: db-creds",
        "PWD=/srv/app bypass=cache",
        "git@example.org:shop/app.git ssh://git@example.org:22/app",
        "task-runner-7d9f8c6b5d-x2x9z disk-pressure-eviction-threshold",
        "arn:aws:secretsmanager:eu-west-1:1:secret:shop-db-a1B2c3",
        "password=${DB_PASSWORD}",
        "password reset sent",
        'key="shop-5f7c9/checkout-6cdccc4df6" err="failed to list *v1.Secret: secrets \\"db\\" is forbidden"',
        "deploy checkout JIRA-1234-a1b3c5d7e5f6 to production",
        "20260102T030405Z-a1b2c3d → v1.4.2-RC1+Build5, PR-12-FixLogin-9f8e7d6c",
        "&Helm{PassCredentials:false,SkipCrds:false}",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_generated_forms_are_hidden_and_ordinary_lines_stay():
    forms.rng.seed(11)
    samples = list(forms.samples(2))
    missed = [text for _, _, text, secret in samples if not forms.is_hidden(redact(text), secret)]
    assert len(missed) <= len(samples) / 500, missed
    lines = [ordinary(each) for each in ORDINARY for _ in range(10)]
    assert [line for line in lines if redact(line) != line] == []


@pytest.mark.parametrize("path", sorted(written.SETS.glob("*.jsonl")), ids=lambda path: path.stem)
def test_of_lines_written_blind_95_are_hidden_and_at_most_3_spoiled(path):
    missed, spoiled = written.score(path, redact)
    assert len(missed) <= 5, missed
    assert len(spoiled) <= 3, spoiled


@pytest.mark.parametrize("secret", [RANDOM, "Winter2024!", "4bf92f3577b34da6a3ce929d0e0e4736"])
@pytest.mark.parametrize(
    "template",
    [
        "HikariConfig - dataSource.password.............§",
        'parse "postgres://shop:§#x@db/shop": invalid port ":§" after host',
        "command: { name: 'auth', args: [ 'default', '§' ] }",
        "PDO->__construct('mysql:host=db', 'shop', '§', Array)",
        's:8:"password";s:20:"§";',
        "DETAIL:  Key (api_key)=(§) already exists.",
        "GET /oauth/callback?code=§&state=xyz",
        '["password"]=>\n  string(20) "§"',
    ],
)
def test_notations_that_no_rule_lists(template, secret):
    assert forms.is_hidden(redact(template.replace("§", secret)), secret)


def test_words_are_redacted_before_they_are_cut():
    cut = shortened(f"cannot reach postgres://shop:swordfish@db/shop {'now ' * 20}", 38)
    assert cut == "cannot reach …"


def test_a_workloads_secret_looking_variables_are_hidden_wherever_they_stand():
    variables = {
        "DB_PW": "open sesame",
        "DATABASE_URL": "postgres://app:hunter22@db/shop",
        "TOKEN_TTL": "3600s",
        "USE_PASSWORD": "true",
        "MODE": "fast",
        "SALT_SECRET": RANDOM[4:10],
    }
    hide = with_variables(redact, variables.items())
    text = f"tried open sesame, open%20sesame and hunter22 for 3600s: fast, true, gh{'p'}_{RANDOM}"
    assert hide(text) == "tried [redacted], [redacted] and [redacted] for 3600s: fast, true, [redacted]"


@pytest.mark.parametrize("prefix", ["", "2026-01-02T03:04:05.678Z ", "[pod-1] INFO "])
@pytest.mark.parametrize("key", [[BEGIN, *BODY, END], [BEGIN, *BODY], [*BODY, END], BODY])
def test_each_line_of_a_private_key_is_blanked(key, prefix):
    lines = [prefix + line for line in ["loading the key", *key, "listening on :80"]]
    got = redact("\n".join(lines)).split("\n")
    assert (got[0], got[-1], len(got)) == (lines[0], lines[-1], len(lines))
    assert all(line in (prefix + "[redacted]", "[redacted]") for line in got[1:-1])


def test_a_key_in_one_json_line():
    assert redact('{"pem":"' + r"\n".join([BEGIN, *BODY, END]) + '","a":1}') == '{"pem":"[redacted]","a":1}'


def test_own_secrets_and_team_patterns():
    own = Redactor([r"ACME-\d+", "é+"], ["p@ss word", "", "ab"])
    assert own("ab p@ss word p%40ss%20word ACME-12 céé") == "ab [redacted] [redacted] [redacted] c[redacted]"


def test_overlapping_secrets_leave_nothing():
    assert Redactor(secrets=["abcdef", "defghi"])("abcdefghi") == "[redacted]"


@pytest.mark.parametrize(("pattern", "cause"), [("(a", "missing \\)"), ("(?=a)", "RE2"), ("a*", "empty")])
def test_a_bad_pattern_names_its_cause(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        Redactor([pattern])


def test_lone_surrogates_survive():
    assert redact("\ud800 token=" + RANDOM + " \udfff") == "\ud800 token=[redacted] \udfff"


def test_threads_share_one_redactor():
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(redact, [f"{n} token={RANDOM}" for n in range(200)]))
    assert got == [f"{n} token=[redacted]" for n in range(200)]


PIECES = [
    *"=:\"'\\ \n\r@/&,;|]}é\ud800",
    *["password", "token", "auth", "Cookie: ", "Authorization: ", "Bearer ", "://", ": ", " → ", "red"],
    *["[redacted]", "value: ", "x1", RANDOM, JWT, BEGIN, END, BODY[0]],
    *["<", ">", "(", "[", "%22", "%3D", "-", "key", "_", "login -p ", "(pw) values (", " is "],
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_keeps_its_lines_and_a_second_pass_changes_nothing(text):
    for redactor in (redact, Redactor(["red", r"x\d"], ["acted"])):
        once = redactor(text)
        assert once.count("\n") == text.count("\n")
        assert redactor(once) == once


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, Python keeps the half-matched last turn of `(?:…)*+`, and Debian 12 has 3.11.2.

    Write `(?>(?:…)*)` there. Only the inside of a quoted string is spared: no turn of it can half match.
    """
    root = Path(__file__).parents[2]
    lines = (
        line
        for package in ("bot", "backends")
        for path in (root / package).rglob("*.py")
        for line in path.read_text().splitlines()
    )
    assert [line for line in lines if re.search(r"(?<!\\)\)[*+?]\+", line) and "]++|\\\\" not in line] == []
