import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.language import Context, download_embedded_model, plain_text
from bot.language.controls import CONTROLS
from tests.language import world
from tests.language.world import ACTIONS, shape


def two_models(vendor, default, strong):
    vendor.by_model = {"cheap": [{"action": default}], "wise": [{"action": strong}]}
    return {"default": vendor.model(name="cheap"), "strong": vendor.model(name="wise")}


async def test_the_strong_model_rests_when_the_default_holds(vendor, connect):
    reader = await connect(two_models(vendor, "restart", "restart"))
    result = await reader.understand("bounce auth", Context(), "U1")
    assert (result.by, [usage.model for usage in result.usage]) == ("default", ["cheap"])


async def test_the_strong_model_is_asked_when_the_default_does_not_hold(vendor, connect):
    reader = await connect(two_models(vendor, "rollback", "deploy"))
    result = await reader.understand("roll auth forward to v2 in prod", Context(), "U1")
    assert (result.by, result.calls[0].action) == ("strong", "deploy")
    assert [usage.model for usage in result.usage] == ["cheap", "wise"]


@pytest.mark.parametrize(("strong", "asks"), [("restart", False), ("none", True)])
async def test_a_second_opinion_only_where_it_is_configured(strong, asks, vendor, connect):
    reader = await connect(two_models(vendor, "restart", strong), second_opinion=["production"])
    guarded = await reader.understand("bounce auth", Context(), "U1")
    assert (len(guarded.usage), bool(guarded.question), bool(guarded.calls)) == (2, asks, not asks)
    assert len((await reader.understand("bounce auth in staging", Context(), "U1")).usage) == 1


async def test_model_calls_are_limited_for_each_person(vendor, connect):
    clock = world.StillClock()
    reader = await connect({"default": vendor.model(), "calls_per_minute": 2}, clock=clock)
    results = [await reader.understand("is auth up?", Context(), user) for user in ("U1", "U1", "U1", "U2")]
    assert [result.by for result in results] == ["default", "default", "embedded", "default"]
    assert "2 model calls a minute" in results[2].stood_in
    await clock.sleep(61)
    assert (await reader.understand("is auth up?", Context(), "U1")).by == "default"


async def test_the_prompt_holds_neither_the_catalogue_nor_pasted_logs(vendor, connect):
    many = {f"service-{number}": [] for number in range(500)}
    reader = await connect({"default": vendor.model()}, services=many)
    await reader.understand("is service-7 up? ```card 4111``` " + "lorem ipsum " * 150, Context(), "U1")
    await reader.understand("hello", Context(), "U1")
    long, short = (body["messages"] for _, _, body in vendor.requests)
    assert long[:-1] == short[:-1]
    assert "service-8" not in json.dumps(long)
    assert "4111" not in json.dumps(long)
    assert "service-7" in long[-1]["content"] and sum(len(message["content"]) for message in long) < 8500


async def test_the_embedded_model_loads_from_a_folder(tmp_path):
    download_embedded_model(tmp_path, progress=False)
    reader = world.interpreter(environ={"HANDRAIL_MODEL_DIR": str(tmp_path)})
    await reader.warm()
    assert (await reader.understand("how is auth doing?", Context(), "U1")).calls[0].action == "status"


@pytest.mark.parametrize(
    ("damaged", "cause"), [(False, "has no onnx/model_quantized.onnx"), (True, "damaged")]
)
async def test_without_the_embedded_model_exact_commands_still_work(damaged, cause, tmp_path):
    for name in ("model_quantized.onnx", "tokenizer.json") if damaged else ():
        (tmp_path / name).write_text("half a file")
    reader = world.interpreter({"embedded": {"folder": str(tmp_path)}})
    await reader.warm()
    assert cause in (await reader.understand("bounce auth", Context(), "U1")).message
    assert (await reader.understand("restart auth", Context(), "U1")).calls
    assert not (await reader.check())[0].ok


def test_names_in_an_alert():
    post = "[FIRING] payments 5xx. service:payments-api,env:prod. Also checkout. Roll back checkout-db now!"
    assert world.without_models().names_in(post) == (("payments-api", "checkout"), ("production",))


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("<http://db.example.org|db.example.org>", "db.example.org"),
        ("<http://ghcr.io/acme/auth|ghcr.io/acme/auth>:v2", "ghcr.io/acme/auth:v2"),
        (
            "<mailto:a@example.org|a@example.org> <https://example.org/x>",
            "a@example.org https://example.org/x",
        ),
        ("a &amp;lt; b &gt; c", "a &lt; b > c"),
        ("filter\u00a0“time out” don’t", 'filter "time out" don\'t'),
        ("*auth* _now_ order_id_x `*kept*`", "auth now order_id_x `*kept*`"),
        ("scale —replicas=3 :fire:", "scale --replicas=3 :fire:"),
        ("<@U1> <#C1|ops> <!here>", "@U1 #ops @here"),
    ],
)
def test_slacks_rewriting_is_undone(sent, typed):
    assert plain_text(sent) == typed


PIECES = (  # noqa: SIM905
    "deploy rollback roll back scale restart logs status promote add make double canary auth checkout search "
    "prod staging v1.2 abc1234 3 0 +2 x0 50% 2h 08:00 tomorrow to in from by for at and or not no if please "
    'it the latest inventory , . ? : "x" ` ``` = -> \n ~ > ² filter since can you pods more a of'
).split(" ")


async def test_any_run_of_words_gets_an_answer_made_of_those_words(reader):
    texts = []

    @settings(derandomize=True, max_examples=600, database=None, deadline=None)
    @given(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join) | st.text(max_size=30))
    def collect(text):
        texts.append(text)

    collect()
    context = Context()
    for text in texts:
        result = await reader.understand(text, context, "U1")
        assert result.calls or result.question or result.message
        for call in shape(result):
            (ACTIONS | CONTROLS)[call.pop("action")].inputs.model_validate(call)
            if context == Context():
                assert all(call[name] in text for name in ("service", "revision") if name in call)
        follows = len(text) % 2
        previous = result.calls[0] if result.calls else None
        context = Context(question=result.question, previous=previous) if follows else Context()
