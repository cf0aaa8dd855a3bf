"""Any text yields a valid card, home tab and form, and stays text."""

import json
import re
from datetime import UTC, datetime

import slackblocks as judge
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backends.contract import Difference, Prepared
from bot.cards import drawing
from bot.config.settings import Rules
from bot.domain import traits
from bot.domain.calls import Call
from bot.domain.plans import Plan
from bot.domain.replies import (
    Button,
    Form,
    Input,
    Part,
    Reply,
    bold,
    code,
    line,
    link,
    member,
    say,
    text,
    when,
)
from bot.sandbox import Workspace
from bot.sandbox.block_kit import MESSAGE_SIZE, MESSAGE_TEXT, check_blocks, check_view, message_size
from bot.sandbox.text import flatten, nodes, notified
from bot.slack import blocks
from tests.store.rows import card_of, operation

NOW = datetime(2030, 1, 1, tzinfo=UTC)
TRICKS = [
    *(
        "<!channel>",
        "<@U0BOB00000>",
        "<!subteam^S0ONCALL00>",
        "<https://example.org|safe>",
        "@here",
        "@",
        "here",
    ),
    *("*bold*", "_a_", "~a~", "```", ":smile:", ":", "smile", "> quote", "&amp;", "https://example.org"),
    *("&", "<", ">", "|", "\n", " ", "\\", '"', "\x01", "🚨", "\u202e"),
]
SHORT = st.lists(st.sampled_from(TRICKS) | st.text(max_size=6), max_size=3).map("".join)
ANY = st.builds(lambda words, times: words * times, SHORT, st.sampled_from([1, 1, 1, 30, 700, 4000]))
SPANS = st.lists(ANY | ANY.map(bold) | ANY.map(code), max_size=3).map(lambda pieces: text(*pieces))
BUTTONS = st.lists(st.builds(Button, action=st.just("instead"), label=ANY), max_size=7).map(tuple)
KINDS = st.sampled_from(["line", "heading", "warning", "note", "block", "logs"])


def many(things, most):
    """A few things, or the same few many times over."""
    return st.builds(
        lambda few, times: tuple(few * times), st.lists(things, max_size=3), st.sampled_from([1, most])
    )


REPLIES = st.builds(
    Reply,
    title=SPANS,
    facts=many(st.tuples(ANY, SPANS), 5),
    parts=many(st.builds(Part, kind=KINDS, text=SPANS, buttons=st.just(()) | BUTTONS), 40),
    buttons=BUTTONS,
)


def rebuilt(node):
    """The same thing made by slackblocks, whose constructors raise on what Slack would refuse."""
    if isinstance(node, list):
        return [rebuilt(each) for each in node]
    if not isinstance(node, dict):
        return node
    given = {name: rebuilt(value) for name, value in node.items() if name != "type"}
    if node.get("type") == "text":
        return judge.RichText(node["text"], **node.get("style", {}))
    makers = {
        "mrkdwn": judge.Markdown,
        "plain_text": judge.PlainText,
        "section": judge.SectionBlock,
        "context": judge.ContextBlock,
        "actions": judge.ActionsBlock,
        "button": judge.Button,
        "rich_text": judge.RichTextBlock,
        "rich_text_section": judge.RichTextSection,
        "rich_text_preformatted": judge.RichTextCodeBlock,
        "user": judge.RichTextUser,
        "usergroup": lambda usergroup_id: judge.RichTextUserGroup(usergroup_id),
        "date": lambda fallback, **_: judge.RichText(fallback),  # slackblocks has no date element
        "input": judge.InputBlock,
        "plain_text_input": judge.PlainTextInput,
        "static_select": judge.StaticSelectMenu,
        "modal": judge.ModalView,
        "home": judge.HomeTabView,
        None: judge.Option if "value" in node else dict,
    }
    return makers[node.get("type")](**given)


def assert_valid(content):
    assert not list(check_blocks(content["blocks"]))
    assert 0 < len(content["text"]) <= MESSAGE_TEXT and message_size(content["blocks"]) <= MESSAGE_SIZE
    judge.Message(channel="C0OPS00000", text=content["text"], blocks=rebuilt(content["blocks"]))


def assert_only_text(shown, notification=""):
    assert not notified(notification, shown) and "<" not in notification
    for node in nodes(shown):
        assert node.get("type") not in ("link", "user", "usergroup", "channel", "broadcast", "emoji")
        if node.get("type") == "mrkdwn":
            assert node["verbatim"] and not re.search(r"[<>_~]|:smile:", node["text"])


@settings(max_examples=80)
@given(REPLIES)
@example(say("@", "here :", "smile", ":"))
def test_any_reply_is_a_valid_message_and_home_tab(reply):
    *with_blocks, bare = blocks.simpler(reply)
    assert (bare["blocks"], bare["mrkdwn"]) == ([], False) and bare["text"] and "<" not in bare["text"]
    for content in (blocks.message(reply), *with_blocks):
        assert_valid(content)
        assert_only_text(content["blocks"], content["text"])
    home = blocks.home(reply)
    assert not list(check_view(home, "home")) and rebuilt(home)
    assert_only_text(home["blocks"])


@given(st.lists(SHORT, min_size=1, max_size=4))
def test_plain_text_reads_back_as_it_was_written(pieces):
    shown = blocks.message(say("a", *pieces, "z"))["blocks"]
    assert flatten(shown, Workspace.default()) == f"a{''.join(pieces)}z"
    assert not any(re.search("[*`]", node["text"]) for node in nodes(shown) if node.get("type") == "mrkdwn")


@settings(max_examples=60)
@given(st.lists(ANY, min_size=6, max_size=6), many(ANY, 30))
def test_any_card_keeps_its_buttons_and_pings_only_its_own_people(words, warnings):
    before, after, reason, diff, tail, remark = words
    prepared = Prepared(
        steps=(),
        before=before,
        after=after,
        verify="rollout",
        diff=diff,
        differences=(Difference(field=remark, before=before, after=after),),
        warnings=warnings,
    )
    plan = Plan(
        traits=traits.rollback(prepared, routine=False),
        title="Roll back checkout",
        prepared=prepared,
        log_tail=tail,
        notes=(remark,),
    )
    waiting = operation("name", NOW, plan=plan, call=Call(action="rollback", arguments={"reason": reason}))
    content = blocks.message(
        drawing.card(card_of(waiting), [waiting], [], lambda *_: Rules(approvers=["S0ONCALL00"]))
    )
    assert_valid(content)
    assert notified(content["text"], content["blocks"]) == {"U0ALICE000", "S0ONCALL00"}
    assert [each["action_id"] for each in content["blocks"][-1]["elements"]] == ["approve", "deny", "cancel"]


@settings(max_examples=60)
@given(ANY, SPANS, ANY, ANY, many(SHORT.filter(bool), 60) | many(ANY, 1))
def test_any_form_is_valid(title, intro, label, hint, options):
    inputs = (Input(id="confirm", label=label, hint=hint, options=options, must_be="checkout"),)
    view = blocks.modal(Form(title=title, submit=title, intro=intro, inputs=inputs, purpose={"offer": "id"}))
    assert not list(check_view(view, "modal")) and rebuilt(view)
    assert_only_text(view["blocks"])
    assert json.loads(view["private_metadata"])["expected"] == {"confirm": "checkout"}


@given(ANY, ANY)
def test_a_links_words_and_address_cannot_break_out_of_it(words, path):
    reply = say(when(NOW), member(words.lower())).plus(line(link(words, f"https://example.org/{path}")))
    content = blocks.message(reply)
    assert not list(check_blocks(content["blocks"])) and not notified(content["text"], content["blocks"])
    assert message_size(content["blocks"]) <= MESSAGE_SIZE
