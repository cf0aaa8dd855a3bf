"""What checked calls come to: cards, a question, a card to withdraw, or a plain answer."""

import re
from collections.abc import Sequence

from bot.actions.base import Actions
from bot.language import drafts, followups
from bot.language import vocabulary as v
from bot.language.checking import Checked
from bot.language.controls import CANCEL, CONTROLS
from bot.language.meaning import MOST_PROPOSED, Context, Draft, Question, Understanding
from bot.language.message import Message

NO_REQUEST = "I didn't find a request in that. Say `help` to see what I can do."


def concluded(checked: Checked, message: Message, context: Context, actions: Actions) -> Understanding:
    if checked.too_many:
        return Understanding(
            message=f"That is more than {MOST_PROPOSED} requests. Ask for {drafts.MOST_CALLS} at a time."
        )
    asks = checked.question is not None
    # No change goes ahead of a model's question, which may be about that change.
    found = [d for d in checked.drafts if d.action != CANCEL and not (asks and actions[d.action].changes)]
    in_order = sum(actions[draft.action].changes for draft in found) > 1 and message.in_order
    result = drafts.settle(found, context, message.names.catalogue, actions, in_order)
    if asks and not result.question:
        result = result.model_copy(update={"question": _models_question(checked.question or "", message)})
    elif not result.corrects and any(draft.action == CANCEL for draft in checked.drafts):
        result = _with_cancelling(result, message, context)
    answered = bool(result.calls or result.question or result.message)
    said = " ".join(filter(None, (result.message, _cannot(message, actions, found, partly=answered))))
    return result.model_copy(update={"message": said or (None if answered else NO_REQUEST)})


def without_unusable(result: Understanding, unusable: Actions) -> Understanding:
    """Nobody is asked for the details of what the config allows nowhere."""
    asked = result.question.draft if result.question else None
    names = dict.fromkeys(each.action for each in (*result.calls, asked) if each and each.action in unusable)
    if not names:
        return result
    said = [f"I can't {name} anything until the config has `{unusable[name].set_up_with}`." for name in names]
    if result.in_order or (result.question and (result.question.before or result.question.after)):
        said.append("So nothing else in that message has a card. Ask for the rest again.")
        result = result.model_copy(update={"calls": (), "question": None})
    return result.model_copy(
        update={
            "calls": tuple(call for call in result.calls if call.action not in unusable),
            "question": None if asked and asked.action in unusable else result.question,
            "message": " ".join(filter(None, (result.message, *said))),
        }
    )


def _models_question(words: str, message: Message) -> Question:
    """A model's words are never passed off as the bot's own: they may say anything."""
    asked = re.sub(r"\S*(?:://|www\.)\S*|`", "", words[:200]).strip()
    text = f'No change has a card yet. The model asks: "{asked}"' if asked else "What exactly should I do?"
    return Question(text=text, words=message.text)


def _with_cancelling(result: Understanding, message: Message, context: Context) -> Understanding:
    none = Understanding(message="No card of yours is waiting here. To withdraw another, press Cancel on it.")
    cancel = followups.cancelling(message, context, outright=False) or none
    return result.model_copy(
        update={
            "calls": cancel.calls + result.calls,
            "card": cancel.card,
            "question": result.question or cancel.question,
            "message": result.message or cancel.message,
        }
    )


def _is_a_fix(draft: Draft) -> bool:
    return draft.action != "restart" or "instance" in draft.arguments


def _cannot(message: Message, actions: Actions, found: Sequence[Draft], *, partly: bool) -> str | None:
    """Names a verb that no action stands for."""
    framing = v.FILLERS | v.PEOPLE | {"can", "could", "lets"}
    for clause in message.clauses:
        keys = [word.key for word in clause if word.key not in framing]
        if keys and any(keys[0] in v.FIX_VERBS.get(draft.action, ()) and _is_a_fix(draft) for draft in found):
            continue
        if keys and keys[0] in v.UNSUPPORTED and keys[0] not in actions and not set(keys) & v.FINITE:
            left = f'I left out "{keys[0]}"' if partly else f'I can\'t "{keys[0]}" anything from a sentence'
            known = ", ".join(f"`{name}`" for name in actions if name not in CONTROLS)
            return f"{left}. I can do {known}; say `help` for my other commands."
    return None
