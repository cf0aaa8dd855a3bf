"""Replies and forms as Block Kit. Whatever the text, the result is within Slack's limits."""

import json
from collections.abc import Iterator, Sequence
from functools import cache

from backends.contract import Json
from bot.domain.replies import Button, Form, Input, Part, Reply, Text, Tone, bold, flat, joined, note, text
from bot.slack.markup import clip, clipped, fits_mrkdwn, mrkdwn, notification, plain, rich

LONGEST_BLOCK = 2950
MOST_OPTIONS = 100
ICONS: dict[Tone, str] = {
    "waiting": "🟡",
    "working": "⏳",
    "good": "✅",
    "bad": "❌",
    "unsure": "❔",
    "ended": "⚪",
    "alarm": "🚨",
    "locked": "🔒",
}


def message(reply: Reply) -> Json:
    said = [reply.title, *(text(f"{label}: ", value) for label, value in reply.facts)]
    said += [part.text for part in reply.parts if part.kind in ("line", "warning")]
    # Whole messages have been seen to fail near 13,000 characters.
    return {
        "text": notification(joined(said), 700) or "…",
        "blocks": _fitted(reply, most_blocks=50, most_bytes=10_500),
    }


def simpler(reply: Reply) -> list[Json]:
    """Only the words, for when Slack rejects the blocks. Each is for when it rejects the one before too.

    Slack lets only rich text replace rich text.
    """
    words, whole = str(reply).strip() or "…", message(reply)
    return [
        whole | {"blocks": [{"type": "section", "text": plain(words, LONGEST_BLOCK)}]},
        whole | {"blocks": [_rich(text(clip(words, LONGEST_BLOCK)))]},
        {"text": notification(text(words), LONGEST_BLOCK), "blocks": [], "mrkdwn": False},
    ]


def home(reply: Reply) -> Json:
    return {"type": "home", "blocks": _fitted(reply, most_blocks=100, most_bytes=60_000)}


def modal(form: Form) -> Json:
    expected = {each.id: each.must_be for each in form.inputs if each.must_be}
    return {
        "type": "modal",
        "callback_id": "form",
        "title": plain(form.title, 24),
        "submit": plain(form.submit, 24),
        "close": plain("Back", 24),
        "private_metadata": json.dumps(form.purpose | {"expected": expected}),
        "blocks": [
            *([_paragraph(clipped(form.intro, LONGEST_BLOCK))] if form.intro else []),
            *map(_input, form.inputs),
        ],
    }


def _fitted(reply: Reply, *, most_blocks: int, most_bytes: int) -> list[Json]:
    """Shortens long parts, then drops the last ones. The buttons stay, so a card can always be decided."""

    @cache
    def drawn(number: int, longest: int) -> tuple[list[Json], int]:
        part = reply.parts[number]
        return _sized([_part(part, longest), *_actions(part.buttons)])

    @cache
    def opening(longest: int) -> tuple[list[Json], int]:
        return _sized(list(_opening(reply, longest)))

    kept, longest = list(range(len(reply.parts))), LONGEST_BLOCK
    buttons = _sized(list(_actions(reply.buttons)))
    while True:
        pieces = [opening(longest), *(drawn(number, longest) for number in kept)]
        if dropped := len(reply.parts) - len(kept):
            pieces.append(_sized([_part(note(f"{dropped} more parts did not fit in a message."), longest)]))
        pieces.append(buttons)
        blocks = [block for some, _ in pieces for block in some]
        if len(blocks) <= most_blocks and sum(size for _, size in pieces) <= most_bytes:
            return blocks
        if kept and (len(blocks) > most_blocks or longest < 400):
            # Warnings go last: they are what an approver must not miss.
            kept.remove(max(kept, key=lambda number: (reply.parts[number].kind != "warning", number)))
        elif longest > 40:
            longest = longest * 3 // 4
        else:
            return blocks


def _sized(blocks: list[Json]) -> tuple[list[Json], int]:
    return blocks, len(json.dumps(blocks, ensure_ascii=False).encode())


def _opening(reply: Reply, longest: int) -> Iterator[Json]:
    icon = ICONS.get(reply.tone)
    yield _paragraph(clipped(text(f"{icon} " if icon else "", reply.title), longest))
    facts = [(clip(label, 60), clipped(value, min(longest, 1500))) for label, value in reply.facts[:10]]
    fields = [text(bold(label), "\n", value) for label, value in facts]
    if fields and all(map(fits_mrkdwn, fields)):
        yield {"type": "section", "fields": [mrkdwn(field) for field in fields]}
    elif fields:
        yield _rich(joined(text(bold(f"{label}:"), " ", value) for label, value in facts))


def _part(part: Part, longest: int) -> Json:
    if part.kind in ("block", "logs"):
        content = flat(part.text)
        if len(content) > longest:  # the end of a log matters most, and the start of a diff
            content = (
                f"(cut) …{content[8 - longest :]}"
                if part.kind == "logs"
                else f"{content[: longest - 8]}… (cut)"
            )
        return _rich(text(content or " "), "rich_text_preformatted")
    spans = clipped(text("⚠️ " if part.kind == "warning" else "", part.text), longest)
    if part.kind == "heading":
        return _paragraph(text(bold(flat(spans))))
    if part.kind == "note" and flat(spans).strip():
        if fits_mrkdwn(spans):
            return {"type": "context", "elements": [mrkdwn(spans)]}
        if all(span.kind in ("text", "code") for span in spans):
            return {"type": "context", "elements": [plain(flat(spans), LONGEST_BLOCK)]}
    return _paragraph(spans)


def _paragraph(spans: Text) -> Json:
    spans = spans if flat(spans).strip() else text("…")
    return {"type": "section", "text": mrkdwn(spans)} if fits_mrkdwn(spans) else _rich(spans)


def _rich(spans: Text, kind: str = "rich_text_section") -> Json:
    return {"type": "rich_text", "elements": [{"type": kind, "elements": rich(spans)}]}


def _actions(buttons: Sequence[Button]) -> Iterator[Json]:
    elements, used = [], list[str]()
    for button in buttons[:25]:
        # An action id must be unique in its block. Listeners drop the suffix.
        action = f"{button.action}:{len(used)}" if button.action in used else button.action
        used.append(button.action)
        element = {
            "type": "button",
            "action_id": action,
            "text": plain(button.label, 75),
            "value": button.value or "-",
        }
        elements.append(element | ({"style": button.style} if button.style else {}))
    if elements:
        yield {"type": "actions", "elements": elements}


def _input(each: Input) -> Json:
    element: Json = {"type": "plain_text_input", "action_id": each.id, "max_length": 300}
    # Where a menu cannot hold them, the name is typed, and a typo gets the nearest ones.
    if 0 < len(each.options) <= MOST_OPTIONS and all(0 < len(option) <= 150 for option in each.options):
        options = [{"text": plain(option, 75), "value": option} for option in each.options]
        element = {"type": "static_select", "action_id": each.id, "options": options}
    block = {
        "type": "input",
        "block_id": each.id,
        "label": plain(each.label, 2000),
        "optional": each.optional,
        "element": element,
    }
    return block | ({"hint": plain(each.hint, 2000)} if each.hint else {})
