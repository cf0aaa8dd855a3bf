"""Commands that steer the bot itself. They are typed or pressed: a model can only offer one."""

from collections.abc import Sequence

from bot.chat import context, handover, incident_commands, listings, lock_commands
from bot.chat.turn import Turn
from bot.domain.replies import Refusal, Reply, block, bold, code, line, note, text
from bot.language import Interpreter, lock_terms
from bot.language.vocabulary import ASKS_TO_EXTEND
from bot.releases.tracker import Tracker
from bot.runtime import Runtime

VERBS = ("help", "pending", "scheduled", "audit", "lock", "unlock", "incident", "locks", "handover")
USAGE = (
    "lock checkout [in staging] [for 2h] [reason]",
    "unlock checkout",
    "incident start checkout [in production] [title]",
    "incident note … | timeline | hold | release | end",
    "pending | locks | handover",
    "audit [checkout]",
)
HOW_TO_EXTEND = (
    "Nothing is extended yet. A timed change has an Extend button here. "
    "For a lock or a silence, ask for it again with the new duration."
)


async def run(runtime: Runtime, tracker: Tracker, turn: Turn, typed: str, interpreter: Interpreter) -> bool:
    """False if the text is not one of them."""
    first, *others = typed.strip("`").split(maxsplit=1) or ["help"]
    verb, rest = first.lower().rstrip("?!."), "".join(others)
    words = rest.split()
    if verb == "help" and (not words or (len(words) == 1 and _is_topic(runtime, words[0]))):
        turn.tell(help_reply(runtime))
    elif verb in ("pending", "scheduled") and not words:
        await listings.pending(runtime, turn, only_scheduled=verb == "scheduled")
    elif _asks_for_longer(runtime, typed, interpreter):
        await listings.pending(runtime, turn, only_scheduled=True, footer=note(HOW_TO_EXTEND))
    elif verb in ("locks", "handover") and not words:
        await (handover.locks if verb == "locks" else handover.handover)(runtime, tracker, turn)
    elif verb == "audit" and _names_a_subject(runtime, words):
        await listings.audit_trail(runtime, turn, words)
    elif verb in ("lock", "unlock") and _names_a_subject(runtime, words):
        known = (await context.gather(runtime, turn, interpreter)).context
        terms = lock_terms.read(interpreter.read(f"{verb} {rest}"), known, runtime.clock.now())
        await (lock_commands.lock if verb == "lock" else lock_commands.unlock)(runtime, turn, terms)
    elif verb == "incident" and (not words or words[0].lower() in incident_commands.VERBS):
        if (
            words
            and words[0].lower() in incident_commands.TAKE_NO_WORDS
            and lock_terms.puts_off(interpreter.read(rest))
        ):
            raise Refusal(
                "That sounds like later, so I did nothing. When it is time, say ",
                code(f"incident {words[0].lower()}"),
                ".",
            )
        await incident_commands.run(
            runtime, turn, rest, (await context.gather(runtime, turn, interpreter)).context
        )
    else:
        return False
    return True


def help_reply(runtime: Runtime) -> Reply:
    example = next(iter(runtime.config.catalogue.services))
    usages = [
        *(action.usage for action in runtime.fleet.actions.values()),
        "promote checkout from staging",
        "deploy checkout v1.4.2 to staging then production",
        "undo checkout",
        "resume checkout",
        "rollback since 14:00",
        "",
        *USAGE,
    ]
    command = runtime.config.file.slack.command
    return Reply(
        title=text(bold("I preview a change, wait for approval, apply it once, and tell you how it went.")),
        parts=(
            line(
                "Say it in your own words, such as ",
                code(f"{example} is throwing 500s, roll it back"),
                ", or exactly:",
            ),
            block("\n".join(usages).replace("checkout", example)),
            note(
                "These work after a mention, after ",
                code(command),
                " and in a DM. ",
                code(command),
                " alone opens a form.",
            ),
        ),
    )


def _asks_for_longer(runtime: Runtime, typed: str, interpreter: Interpreter) -> bool:
    """As in "extend web by 30m". "Extend web to 8 pods" is a scale, and a plug-in keeps its own verb."""
    if not ASKS_TO_EXTEND.match(typed) or runtime.fleet.actions.keys() & {"extend", "prolong"}:
        return False
    return not any(word.kind in ("number", "step", "factor") for word in interpreter.read(typed).words)


def _is_topic(runtime: Runtime, word: str) -> bool:
    return word.lower() in (*runtime.fleet.actions, "me", "please", *(usage.split()[0] for usage in USAGE))


def _names_a_subject(runtime: Runtime, words: Sequence[str]) -> bool:
    """Tells "lock chekout" from "lock contention is killing checkout, roll it back"."""
    catalogue = runtime.config.catalogue
    if (
        len(words) <= 1
        or catalogue.service(words[0].rstrip(",:"))
        or catalogue.environment(words[0].rstrip(",:"))
    ):
        return True
    return bool({"for", "in"} & {word.lower() for word in words[:2]}) and not any(
        map(catalogue.service, words)
    )
