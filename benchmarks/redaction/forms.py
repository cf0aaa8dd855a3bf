"""Seeded secrets, and the forms in which logs show them. Real serializers write those that have one."""

import base64
import configparser
import html
import io
import json
import random
import shlex
import string
from urllib.parse import quote, unquote, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import yaml

rng = random.Random(5)
BEGIN, END = (f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END"))


def chars(count: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(rng.choices(alphabet, k=count))


def hexadecimal(count: int) -> str:
    return chars(count, "0123456789abcdef")


def encoded(count: int) -> str:
    return base64.b64encode(rng.randbytes(count)).decode()


def any_secret() -> str:
    word = (
        rng.choice(["Winter", "dragon", "Tr0ub4dor", "sunshine"]) + chars(2, string.digits) + chars(1, "!#*_")
    )
    return rng.choice(
        [chars(32), hexadecimal(40), encoded(30), word, chars(16, string.ascii_letters + "!$%^*-_+.")]
    )


def shaped_token() -> str:
    header = base64.urlsafe_b64encode(json.dumps({"alg": "HS256"}).encode()).decode().rstrip("=")
    return rng.choice(
        [
            *(prefix + "_" + chars(36) for prefix in ("ghp", "ghs", "npm", "hf", "rnd", "sk_live", "whsec")),
            *(prefix + "-" + chars(40) for prefix in ("xoxb", "xapp", "glpat", "sk", "sk-proj", "sk-ant")),
            "AKIA" + chars(16, string.ascii_uppercase + "234567"),
            "AIza" + chars(35),
            "sq0" + "csp-" + chars(43),
            f"{chars(9, '123456789')}:{chars(35)}",
            f"M{chars(23)}.{chars(6)}.{chars(38)}",
            f"{hexadecimal(32)}-us12",
            f"{header}.{chars(60)}.{chars(43)}",
        ]
    )


def key_body() -> str:
    return base64.encodebytes(rng.randbytes(rng.randrange(120, 1200))).decode().strip()


NAMES = (
    "password", "db password primary", "password confirmation", "db pw", "db pass", "smtp passwd",
    "admin pwd", "key passphrase", "api key", "api key openai", "api keys", "x api key", "stripe key",
    "aws secret access key", "signing key v2", "client secret", "secret string", "webhook secret old",
    "secret key base", "token", "refresh token", "github token ci", "x auth token", "service credentials",
    "session id",
)  # fmt: skip
STYLES = {
    "snake_case": "_".join,
    "UPPER_CASE": lambda words: "_".join(words).upper(),
    "camelCase": lambda words: words[0] + "".join(map(str.title, words[1:])),
    "PascalCase": lambda words: "".join(map(str.title, words)),
    "kebab-case": "-".join,
    "Header-Case": lambda words: "-".join(words).title(),
    "dotted.case": ".".join,
}


def element(name, value):
    root = ElementTree.Element("config")
    ElementTree.SubElement(root, name).text = value
    return ElementTree.tostring(root, encoding="unicode")


def ini(name, value):
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.optionxform = str
    parser["app"] = {name: value}
    parser.write(text)
    return text.getvalue()


def nested(value, depth):
    return json.dumps({"msg": nested(value, depth - 1) if depth else value})


NOTATIONS = {
    "JSON": lambda n, v: json.dumps({"user": "a", n: v, "port": 1}, separators=",:"),
    "JSON, indented": lambda n, v: json.dumps({"db": {n: v}}, indent=2),
    "JSON, a list": lambda n, v: json.dumps({n: [any_secret(), v]}),
    "JSON, a record": lambda n, v: json.dumps([{"name": n, "value": v}]),
    "JSON, a wrapped value": lambda n, v: json.dumps({n: {"value": v}}),
    "JSON in JSON": lambda n, v: nested(json.dumps({n: v}), 0),
    "JSON, three deep": lambda n, v: nested(json.dumps({n: v}), 2),
    "JSON, URL-encoded": lambda n, v: "GET /cb?state=" + quote(json.dumps({"a": 1, n: v}), safe=""),
    "JSON in a form": lambda n, v: urlencode({"payload": json.dumps({n: v})}),
    "JSON in HTML": lambda n, v: html.escape(json.dumps({n: v})),
    "lines in JSON": lambda n, v: nested(f"env:\n{n}={v}\nMODE=fast", 0),
    "query": lambda n, v: f"GET /hook?{urlencode({'id': 4, n: v, 'x': 1})} HTTP/1.1",
    "query, bracketed": lambda n, v: urlencode({f"user[{n}]": v}),
    "query in a query": lambda n, v: "GET /in?" + urlencode({"next": "/a?" + urlencode({"b": 1, n: v})}),
    "logfmt": lambda n, v: f"level=info {n}={v} retry=2",
    "logfmt, quoted": lambda n, v: f"level=info {n}={json.dumps(v)} retry=2",
    "shell": lambda n, v: f"+ export {n}={shlex.quote(v)}",
    "Dockerfile": lambda n, v: f"Step 3/9 : ENV {n} {v}",
    "aligned": lambda n, v: f"{n:40}= {v}",
    "INI": ini,
    "header": lambda n, v: f"> {n}: {v}",
    "YAML": lambda n, v: yaml.safe_dump({"db": {n: v, "port": 1}}),
    "YAML, flow": lambda n, v: yaml.safe_dump({n: v, "zone": 1}, default_flow_style=True),
    "YAML, a block": lambda n, v: f"{n}: |\n  {v}\nport: 1",
    "YAML, a list": lambda n, v: f"{n}:\n  - {v}\nport: 1",
    "YAML, a pod's env": lambda n, v: yaml.safe_dump({"env": [{"name": n, "value": v}]}),
    "XML element": element,
    "XML attribute": lambda n, v: f"<db {n}={quoteattr(v)} port='1'/>",
    "XML record": lambda n, v: f"<add key={quoteattr(n)} value={quoteattr(v)} />",
    "XML property": lambda n, v: f'<property name="{n}">{escape(v)}</property>',
    "XML, CDATA": lambda n, v: f'<ns:{n} type="text"><![CDATA[{v}]]></ns:{n}>',
    "plist": lambda n, v: f"<key>{n}</key>\n<string>{escape(v)}</string>",
    "Python dict": lambda n, v: repr({n: v, "debug": False}),
    "Python pairs": lambda n, v: f"headers={[(b'host', b'a'), (n.encode(), v.encode())]}",
    "Python object": lambda n, v: f"Settings({n}={v!r}, debug=False)",
    "Python arguments": lambda n, v: f"Command '{['tool', f'--{n}', v]}' returned 1",
    "Go map": lambda n, v: f"map[{n}:{v} user:app]",
    "Go header": lambda n, v: f"map[Accept:[*/*] {n}:[{v}]]",
    "Go struct": lambda n, v: f'main.Config{{Host:"db", {n}:"{v}"}}',
    "Java map": lambda n, v: f"{{user=app, {n}={v}, port=1}}",
    "Java option": lambda n, v: f"java -D{n}={v} -jar app.jar",
    "Scala map": lambda n, v: f"Map(user -> app, {n} -> {v})",
    "Rust struct": lambda n, v: f'Config {{ {n}: Some("{v}"), port: 1 }}',
    "Ruby hash": lambda n, v: f'Parameters: {{"user"=>"a", "{n}"=>"{v}"}}',
    "PHP array": lambda n, v: f"Array ( [{n}] => {v} )",
    "JavaScript object": lambda n, v: f"{{ user: 'a', {n}: '{v}' }}",
    "Clojure map": lambda n, v: f'{{:user "a", :{n} "{v}"}}',
    "Erlang tuple": lambda n, v: f'[{{<<"{n}">>,<<"{v}">>}}]',
    "flag": lambda n, v: shlex.join(["migrate", f"--{n}", v, "--yes"]),
    "flag with =": lambda n, v: shlex.join(["migrate", f"--{n}={v}"]),
    "SQL update": lambda n, v: f"UPDATE users SET {n} = '{v}' WHERE id = 4",
    "SQL insert": lambda n, v: (
        f"INSERT INTO t (id, {n.replace('-', '_').replace('.', '_')}) VALUES (4, '{v}')"
    ),
}
FIXED = {
    "commands": (
        any_secret,
        [
            "docker login -u ci -p § example.com", "helm registry login -u ci -p §",
            "redis-cli -h cache -a § ping", "mysql -h db -p§ shop", "sshpass -p § ssh db",
            "mongosh -u a -p §",
            "sqlcmd -S db -P §", "ldapsearch -x -w § -b dc=example", "curl -s -u admin:§ https://example.com",
            "rabbitmqctl add_user app §", "htpasswd -b users app §", "keytool -list -storepass §",
            "openssl rsa -passin pass:§", "['redis-cli', '-a', '§', 'ping']", '["docker","login","-p","§"]',
        ],
    ),
    "SQL": (
        any_secret,
        [
            "ALTER USER app WITH PASSWORD '§'", "create role app login encrypted password '§';",
            "CREATE USER 'a'@'%' IDENTIFIED BY '§'",
            "ALTER USER a IDENTIFIED WITH caching_sha2_password BY '§'",
            "SET PASSWORD FOR 'a'@'%' = '§'", "CREATE LOGIN a WITH PASSWORD = N'§'",
        ],
    ),
    "addresses": (
        any_secret,
        ["dial postgres://app:§@db:5432/shop", '{"dsn":"redis://:§@cache/0"}', "dsn app:§@tcp(db:3306)/shop"],
    ),
    "a token as the user": (
        lambda: rng.choice([chars(32), hexadecimal(40)]),
        ["git clone https://§@git.example.com/a.git", "https://§:x-oauth-basic@git.example.com/a.git"],
    ),
    "headers and sentences": (
        any_secret,
        [
            "> Authorization: Bearer §", "map[Authorization:[Bearer §]]",
            "{'Proxy-Authorization': 'Basic §'}",
            "Cookie: theme=dark; sid=§", "set-cookie: session=§; HttpOnly", "the password is §", "API key: §",
        ],
    ),
    "token shapes": (
        shaped_token,
        ["using §", 'error="bad credentials for §"', '{"args":["§"]}', "GET /v1/§/x"],
    ),
    "private keys": (key_body, [f"{BEGIN}\n§\n{END}", f"{BEGIN}\n§", f"§\n{END}"]),
}  # fmt: skip
UNLABELLED = ["connecting with §", "login('app', '§')"]


def samples(each):
    """(group, form, text, secret). A form is one notation with one name, or one fixed line."""
    for notation, write in NOTATIONS.items():
        for words in NAMES:
            for _ in range(each):
                name, secret = rng.choice(list(STYLES.values()))(words.split()), any_secret()
                yield notation, words, write(name, secret), secret
    for group, (make, lines) in FIXED.items():
        for line in lines:
            for _ in range(each):
                yield group, line, line.replace("§", secret := make()), secret


def is_hidden(shown, secret):
    """No six characters of it are left in a row, however they are encoded."""
    plain = html.unescape(unquote(unquote(shown)))
    return not any(secret[at : at + 6] in text for at in range(len(secret) - 5) for text in (shown, plain))
