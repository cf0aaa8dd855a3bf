"""The baseline for `handrail eval`: a model with a plain prompt and a JSON schema, and no grounding.

    python benchmarks/bare_prompt.py benchmarks/evals/held-out.jsonl [--base-url http://127.0.0.1:18080/v1]

It gets the catalogue, the thread and the same clean-up of Slack's text. Its answer is taken as it is,
except that aliases, the default environment and `last-stable` are filled in, and arguments that the
action lacks are dropped. It is scored by the same code, and prints totals only.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import httpx

from bot.app.registry import built_in
from bot.domain.calls import Catalogue
from bot.language import plain_text
from bot.language.evaluation import ASK, NO_CHANGE, Case, Outcome, changes_among, read_cases, summary

CATALOGUE = Catalogue(
    services={
        "checkout": (),
        "payments-api": ("payments",),
        "search": (),
        "web-frontend": ("frontend",),
        "billing-worker": (),
        "auth": (),
    },
    environments={"production": ("prod",), "staging": ("stg", "stage")},
    default_environment="production",
)
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
ACTIONS = built_in().actions
FIELDS = {
    "service": TEXT,
    "environment": TEXT,
    "revision": TEXT,
    "source": TEXT,
    "canary": NUMBER,
    "target": TEXT,
    "replicas": {"anyOf": [NUMBER, {"type": "string", "pattern": "^[-+x][0-9.]{1,4}$"}]},
    "duration_seconds": NUMBER,
    "at": TEXT,
    "since_seconds": NUMBER,
    "filter": TEXT,
}


def arguments_of(action: str) -> list[str]:
    return [name for name in FIELDS if action in ACTIONS and name in ACTIONS[action].arguments.model_fields]


def schema() -> dict[str, Any]:
    return {
        "anyOf": [
            {
                "type": "object",
                "properties": {"action": {"const": action}} | {n: FIELDS[n] for n in arguments_of(action)},
                "required": ["action"],
                "additionalProperties": False,
            }
            for action in (*ACTIONS, ASK, NO_CHANGE)
        ]
    }


def instructions() -> str:
    actions = "\n".join(
        f"{name}({', '.join(arguments_of(name))}): {a.summary}" for name, a in ACTIONS.items()
    )
    return (
        f"Turn the engineer's message into one action, as JSON.\n{actions}\n"
        f"{ASK}: something is missing, unknown or ambiguous\n"
        f"{NO_CHANGE}: the message asks for none of these\n"
        f"Services: {', '.join(CATALOGUE.services)}. Environments: {', '.join(CATALOGUE.environments)}.\n"
        'Relative replicas are "+3", "-2" or "x2". Leave out what the message does not give. Never guess.'
    )


def answer(client: httpx.Client, model: str, case: Case) -> dict[str, Any]:
    text = plain_text(case.text)
    if case.thread:
        text += f"\n(The thread is about {case.thread.model_dump_json(exclude_none=True)})"
    body = {
        "model": model,
        "temperature": 0,
        "max_tokens": 120,
        "messages": [{"role": "system", "content": instructions()}, {"role": "user", "content": text}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "call", "schema": schema()}},
    }
    reply = client.post("chat/completions", json=body).raise_for_status().json()
    try:
        got: dict[str, Any] = json.loads(reply["choices"][0]["message"]["content"])
    except json.JSONDecodeError:
        return {"action": NO_CHANGE}
    if got["action"] in ACTIONS:
        thread = case.thread.model_dump(exclude_none=True) if case.thread else {}
        got = {"environment": CATALOGUE.default_environment} | thread | got
        got["environment"] = CATALOGUE.environment(got["environment"]) or got["environment"]
        if "service" in got:
            got["service"] = CATALOGUE.service(got["service"]) or got["service"]
        if "target" in arguments_of(got["action"]):
            got.setdefault("target", "last-stable")
    return got


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--base-url", default="http://127.0.0.1:18080/v1")
    parser.add_argument("--model", default="local")
    options = parser.parse_args()
    outcomes = []
    with httpx.Client(base_url=options.base_url, timeout=300) as client:
        for case in read_cases(options.file, ACTIONS):
            started = time.perf_counter()
            got = answer(client, options.model, case)
            seconds = time.perf_counter() - started
            about = {"text": case.text, "expect": case.expect, "changes": changes_among(ACTIONS)}
            outcomes.append(Outcome(got=got, by="bare", seconds=seconds, **about))
    shown = ("labelled", "exact", "exact_rate", "wrong_changes", "needless_questions", "median_seconds")
    print(json.dumps({name: summary(outcomes)[name] for name in shown}))


if __name__ == "__main__":
    main()
