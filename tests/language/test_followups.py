import pytest

from bot.domain.calls import Call
from bot.language import Card, Context, Question
from tests.language.world import shape, without_models

SCALE = Call(action="scale", arguments={"service": "auth", "environment": "production", "replicas": 5})


async def converse(reader, opening, *replies):
    """Replies are read with no model, and questions come back through JSON as they do when stored."""
    result = await reader.understand(opening, Context(), "U1")
    for reply in replies:
        question = Question.model_validate_json(result.question.model_dump_json())
        result = await without_models().understand(reply, Context(question=question), "U1")
    return result


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (
            ["ship it", "auth", "V2.0", "staging"],
            {"service": "auth", "revision": "V2.0", "environment": "staging"},
        ),
        (
            ["ship it", "auth v2 to stg please"],
            {"service": "auth", "revision": "v2", "environment": "staging"},
        ),
        (["deploy auth latest to prod", "latest", "blue"], {"revision": "blue"}),
        (["bounce chekout", "yes"], {"action": "restart", "service": "checkout"}),
        (["bounce it", "serch", "the search one"], {"service": "search"}),
        (["scale auth to 3 or 4", "4"], {"replicas": 4}),
        (["scale auth", "make it twelve"], {"replicas": 12}),
        (["scale auth", "2 more"], {"replicas": "+2"}),
        (["scale auth to 9 tonight", "at 10pm"], {"replicas": 9, "at": "22:00"}),
        (["scale auth to 9 until 5pm", "3 hours"], {"duration_seconds": 10800}),
        (["scale auth to 9 until 5pm", "No limit"], {"replicas": 9, "duration_seconds": None}),
        (["restart auth in 10 minutes", "Preview now"], {"action": "restart"}),
        (["maybe revert auth", "go ahead"], {"action": "rollback"}),
        (["roll back auth v3", "the last stable one"], {"target": "last-stable"}),
        (["roll back auth v3", "v3"], {"target": "v3"}),
        (["scale auth", "logs"], {"action": "logs", "service": "auth"}),
    ],
)
async def test_answers_by_button_or_in_words(said, expected, reader):
    [call] = shape(await converse(reader, *said))
    assert {name: call.get(name) for name in expected} == expected


@pytest.mark.parametrize("reply", ["Cancel", "no", "never mind", "no, don't"])
async def test_a_question_can_be_declined(reply, reader):
    result = await converse(reader, "maybe revert auth", reply)
    assert (result.calls, result.question) == ((), None)
    assert "Nothing was changed" in result.message


@pytest.mark.parametrize("reply", ["ok thanks", "not prod", "is it prod?", "prod?"])
async def test_talk_is_not_an_answer(reply, reader):
    assert not (await converse(reader, "deploy auth v2", reply)).calls


@pytest.mark.parametrize(
    ("text", "changed", "corrects"),
    [
        ("make that 10", {"replicas": 10}, True),
        ("no, staging", {"environment": "staging"}, True),
        ("sorry, I meant search", {"service": "search"}, True),
        ("actually 7, not 5", {"replicas": 7}, True),
        ("same in staging", {"environment": "staging"}, False),
        ("do the same for search", {"service": "search"}, False),
        ("and checkout too", {"service": "checkout"}, False),
    ],
)
async def test_variations_on_the_last_call(text, changed, corrects):
    result = await without_models().understand(text, Context(previous=SCALE), "U1")
    assert shape(result) == [{"action": "scale", **SCALE.arguments, **changed}]
    assert result.corrects == corrects
    assert set(result.from_context) == SCALE.arguments.keys() - changed.keys()


@pytest.mark.parametrize(
    "text", ["what about staging?", "not staging", "+1", "same error in staging", "search"]
)
async def test_remarks_do_not_repeat_a_change(text, reader):
    result = await reader.understand(text, Context(service="auth", previous=SCALE), "U1")
    assert all(call.action != "scale" for call in result.calls)


async def test_one_services_revision_is_not_carried_to_another():
    previous = Call(
        action="deploy", arguments={"service": "auth", "environment": "staging", "revision": "v2"}
    )
    result = await without_models().understand("same for search", Context(previous=previous), "U1")
    assert "Which version" in result.question.text


async def test_a_sentence_can_correct_too(reader):
    context = Context(service="auth", cards=(Card(operation="op1", call=SCALE, state="previewed"),))
    result = await reader.understand("no, restart it instead", context, "U1")
    assert (result.calls[0].action, result.corrects, result.card) == ("restart", True, "op1")


async def test_same_with_nothing_before_it_is_asked_about(reader):
    result = await reader.understand("same in staging", Context(service="auth"), "U1")
    assert not result.calls
    assert result.question
