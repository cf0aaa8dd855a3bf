"""Whether a name says that its value is a secret. It is read as words, whatever its case style."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

# A password can be any word. A secret is rarely one. What is `possible` or `rare` must look generated.
Kind = Literal["password", "secret", "possible", "rare", "authorization", "cookie"]

LONGEST = 120
# Every name that can have a kind holds one of these.
STEMS = (
    "pass|pw|psk|secret|token|cred|key|auth|cookie|sess|sig|jwt|bearer|pepper|hmac|dockerconfigjson"
    "|kennwort|senha"
)

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WHOSE_KEY = (
    "api|access|secret|private|priv|signing|encryption|enc|master|account|license|licence|client|app|auth"
    "|audit|subscription|unseal|preshared|consumer|hmac|jwt|recovery|admin"
)
# Words that are often written with no break before or after them, as in PGPASSWORD or secretkeybase.
_RUN_TOGETHER = re.compile(
    r"(pass(?:words?|wd|phrase|code)|secrets?|tokens?|credentials?|authorization|dockerconfigjson"
    rf"|sess(?:ion)?(?=id$)|(?:{_WHOSE_KEY})(?=key)|(?<!by)(?<!com)(?<!sur)(?<!ver)(?<!tres)pass$|pwd?$)"
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.replace("|", " ").split())


_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_words("password passwords passwd passphrase passcode pass pwd pw"), "password"),
    **dict.fromkeys(_words("passwort kennwort passe senha"), "password"),
    **dict.fromkeys(_words("secret token credential credentials psk pepper dockerconfigjson"), "secret"),
    **dict.fromkeys(_words("secrets tokens cred creds jwt bearer"), "possible"),
    **dict.fromkeys(_words("auth sig signature hmac"), "rare"),
    "authorization": "authorization",
    "cookie": "cookie",
    "cookies": "cookie",
}
_SECRET_KEYS = _words(_WHOSE_KEY)
# Before `key`, these make it something that is looked up by, or that is public.
_PLAIN_KEYS = _words(
    "cache partition sort primary foreign routing idempotency object row range hash shard lock group dedup"
    " public pub host topology label message msg record redis s storage bucket index lookup unique config"
    " issue project item entry map flag feature correlation publishable site kms translation blob file"
)
# Before the telling word, these make it a cursor, a count or a switch.
_NOT_AFTER = _words("page next continuation pagination cancellation max min num total has is use prompt")
# After it, these make the value a fact about the secret, or the name of something that handles it.
_FACTS = _words(
    "count counts total used usage limit length len size name names file filename path dir directory ref id"
    " ids arn uid type kind format algorithm alg method mode scheme provider source url uri endpoint host"
    " port ttl expiry expires expiration expired lifetime age timeout interval duration time at date version"
    " policy strength enabled disabled required valid invalid status state result error errors exception"
    " reset changed change prefix issuer audience scope scopes user username login email owner namespace"
    " service svc server api manager controller worker store operator filter encoder validator handler"
    " bucket rate ratio seconds ms bytes less izer ize ized ization ary fingerprint domain java py go js ts"
    " rb stdin env fd command cmd helper attempts failures retries hits misses history"
    " label tag hint family class slot role group reason stage sql rego cs php rs sh"
)


@dataclass(frozen=True)
class Name:
    kind: Kind
    alone: bool  # it is one word, as in a sentence
    ends: bool  # no word follows the telling one


@lru_cache(maxsize=4096)
def read(name: bytes) -> Name | None:
    spelled = _WORDS.findall(name.decode("latin-1"))
    words = [part for word in spelled for part in _RUN_TOGETHER.split(word.lower()) if part]
    for index in reversed(range(len(words))):
        before, after = words[index - 1] if index else "", words[index + 1 :]
        if not (kind := _kind(before, words[index], after)):
            continue
        # Vault's secret id is a secret.
        after = [] if (words[index], after) == ("secret", ["id"]) else after
        if before in _NOT_AFTER or words[:2] == ["public", "key"] or not _FACTS.isdisjoint(after):
            return None
        return Name(kind, len(words) == 1, not after)
    return None


def is_plain(name: bytes) -> bool:
    """Whether it has a telling word and still names no secret, as `next_page_token` does."""
    return bool(re.search(STEMS.encode(), name.lower())) and not read(name)


def _kind(before: str, word: str, after: list[str]) -> Kind | None:
    if word in ("key", "keys"):
        if before in _SECRET_KEYS:
            return "secret"
        return None if before in _PLAIN_KEYS else "possible" if before else None if after else "rare"
    if word == "id" and before in ("session", "sess"):
        return "secret"
    kind = _KINDS.get(word)
    # These two start many names of other things, such as auth-7d9f8c6b5d-x2x9z and pass_through.
    return None if after and (kind == "rare" or (word == "pass" and not before)) else kind
