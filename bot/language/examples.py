"""The phrases that models learn from: each action's own, and those that ask for none."""

from bot.actions.base import Actions
from bot.domain.calls import Catalogue

NONE = "none"
# The names that examples use, which are masked just as a team's own are.
SAMPLE_NAMES = Catalogue(
    services={"checkout": (), "cart": (), "mailer": (), "api": ()},
    environments={"production": ("prod",), "staging": ()},
)

_NOT_REQUESTS = (
    "don't restart cart yet",
    "I rolled back the api an hour ago",
    "thanks, all good now",
    "delete the mailer database",
    "hello",
    "good morning everyone",
    "thank you so much",
    "nice work, team",
    "ok cool",
    "lol",
    "never mind",
    "sounds good to me",
    "that worked",
    "I'm looking into it",
    "I'll take it from here",
    "going to lunch, back in an hour",
    "who is on call this week?",
    "what's the weather like?",
    "tell me a joke",
    "what can you do?",
    "who are you?",
    "are you there?",
    "what time is the standup?",
    "can someone review my pull request?",
    "write a postmortem for me",
    "open a ticket for this",
    "page the database team",
    "give me admin rights",
    "approve my request",
    "ssh into the box",
    "run a shell command in the checkout pod",
    "cordon that node",
    "rotate the api keys",
    "flush the cache",
    "print the secrets of checkout",
    "create a new namespace",
    "no deploys today please",
    "we decided against a rollback",
    "leave checkout alone",
    "hold off on scaling the api",
    "we shipped cart v2.1 yesterday",
    "someone already restarted mailer",
    "the rollback went well",
    "I'm going to deploy checkout later",
    "how do I roll back a service?",
    "how does a canary work?",
    "what does restart do?",
    "what if we scaled cart to zero?",
    "would a restart lose any data?",
    "should we roll back?",
    "is it safe to deploy on a Friday?",
    "who owns the mailer?",
    "cart restart: finished",
    "fyi I put the api on 3 pods myself",
    "the docs tell you to restart mailer",
    "where is the runbook for checkout?",
)


def examples(actions: Actions) -> dict[str, tuple[str, ...]]:
    own = {name: action.examples or (action.usage,) for name, action in actions.items() if action.embedded}
    return {**own, NONE: _NOT_REQUESTS}
