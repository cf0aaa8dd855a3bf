"""All that follows from an action's slots, for an action that no reader has heard of."""

from typing import Annotated

import pytest

from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.chat import forms
from bot.language import Context
from bot.mcp.tools import tool_for
from tests.language import world


class Arguments(ServiceArguments):
    memory: Annotated[str, slots.Quantity(question="How much memory?", hint="an amount of memory")]
    mode: Annotated[str, slots.Choice(options=("fast", "safe"), bare=True)]
    workers: Annotated[int | None, slots.Count(most=9, description="Threads")] = None
    pod: Annotated[str | None, slots.Instance(sample="checkout-1")] = None
    setting: Annotated[str | None, slots.Setting()] = None
    label: Annotated[str | None, slots.Text()] = None
    lasting: Annotated[int | None, slots.Duration()] = None


TUNE = ChangeAction(name="tune", summary="Tune it", arguments=Arguments, plan=None)
ACTIONS = {**world.ACTIONS, "tune": TUNE}
USUAL = {"action": "tune", "service": "auth", "environment": "production", "memory": "1Gi", "mode": "safe"}


async def said(*texts, models=None):
    """The last of several messages, each in answer to the question before."""
    reader, question = world.interpreter(models or {"embedded": {"enabled": False}}, actions=ACTIONS), None
    await reader.warm()  # or a busy machine answers that the model is still loading
    for text in texts:
        understood = await reader.understand(text, Context(question=question), "U1")
        question = understood.question
    return understood


def test_the_usage_line():
    assert TUNE.usage == (
        'tune checkout memory 512Mi (fast | safe) [workers 1] [pod checkout-1] [NAME=value] [label "text"] '
        "[for 2h] [except NAME]"
    )


@pytest.mark.parametrize(
    ("more", "arguments"),
    [
        ("", {}),
        ("in stg workers 3", {"environment": "staging", "workers": 3}),
        ("pod auth-7f95-9qz74 NEW_CART=false", {"pod": "auth-7f95-9qz74", "setting": "NEW_CART=false"}),
        ('label "two words" for 90 minutes', {"label": "two words", "lasting": 5400}),
    ],
)
async def test_the_exact_command(more, arguments):
    assert world.shape(await said(f"tune auth SAFE memory 1Gi {more}")) == [USUAL | arguments]


@pytest.mark.parametrize("more", ["workers many", "pod ../x", "fast", "memory 2Gi", "to 3", "workers"])
async def test_a_word_that_fits_no_slot_makes_no_call(more):
    assert not (await said(f"tune auth safe memory 1Gi {more}")).calls


async def test_a_value_out_of_range_is_refused_with_the_usage():
    understood = await said("tune auth safe memory 1Gi workers 10")
    assert not understood.calls and "workers" in understood.message and TUNE.usage in understood.message


async def test_each_gap_is_asked_for_in_turn():
    assert (await said("tune")).question.text.startswith("Which service should I tune?")
    assert (await said("tune", "auth")).question.text == "How much memory?"
    assert (await said("tune", "auth", "1Gi")).question.choices == ("fast", "safe")
    assert world.shape(await said("tune", "auth", "1Gi", "safe")) == [USUAL]


async def test_an_answer_may_repeat_its_keyword_and_an_unreadable_one_is_asked_for_again():
    again = (await said("tune auth safe", "lots")).question.text
    assert again == "I can't read that memory. Write it like `memory 512Mi`."
    assert world.shape(await said("tune auth safe", "lots", "memory 1Gi")) == [USUAL]
    assert (await said("tune auth safe", "status auth")).calls[0].action == "status"


@pytest.mark.parametrize(("more", "name"), [("label stale entries", "label"), ("workers 2.5", "workers")])
async def test_a_named_value_is_never_cut_short_or_dropped(more, name):
    understood = await said(f"tune auth safe memory 1Gi {more}", models={"embedded": {"enabled": True}})
    assert not understood.calls and understood.question.text.startswith(f"I can't read that {name}.")


async def test_slots_are_found_in_a_sentence_whatever_their_fields_are_called():
    sentence = "could you tune auth to safe with memory 1Gi until 5pm"
    understood = await said(sentence, "2h", models={"embedded": {"enabled": True}})
    assert world.shape(understood) == [USUAL | {"lasting": 7200}]


def test_the_form():
    detail = forms.request_form(world.config().catalogue, ACTIONS).inputs[-1]
    assert "a duration, or an amount of memory." in detail.hint
    answers = {"service": "auth", "environment": "staging", "detail": "1Gi"}
    assert forms.as_command(TUNE, answers) == "tune auth memory 1Gi in staging"
    period = {"environment": "staging", "detail": "since 14:00"}
    assert forms.as_command(ACTIONS["rollback"], period).split() == [
        "rollback",
        "since",
        "14:00",
        "in",
        "staging",
    ]


def test_the_mcp_schema():
    schema = tool_for(TUNE).inputs.model_json_schema()
    assert schema["required"] == ["service", "memory", "mode"]
    assert schema["properties"]["mode"]["enum"] == ["fast", "safe"]
    assert schema["properties"]["workers"]["anyOf"][0] == {"type": "integer", "minimum": 0, "maximum": 9}
    assert schema["properties"]["workers"]["description"] == "Threads"
    with pytest.raises(ValueError, match="not one of fast, safe"):
        Arguments(service="auth", environment="staging", memory="1Gi", mode="reckless")
