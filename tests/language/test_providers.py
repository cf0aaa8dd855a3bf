import json

import jsonschema
import pytest
from pydantic import TypeAdapter

from bot.language import Context
from bot.mcp.tools import OWN_ARGUMENTS, tool_for
from tests.language.vendors import ENVIRON, KEY, MODELS, PROSE
from tests.language.world import ACTIONS, shape

CALL = {"action": "rollback", "service": "auth"}
ROLLBACK = CALL | {"environment": "production", "target": "last-stable"}
WIRE = {
    "anthropic": ("/v1/messages", "authorization"),
    "openai": ("/v1/chat/completions", "authorization"),
    "google": ("/v1beta/models/gemini-3.5-flash-lite:generateContent", "x-goog-api-key"),
    "bedrock": ("/model/amazon.nova-micro-v1:0/converse", "authorization"),
}
SENTENCE = "please revert auth"


async def asked(connect, model, text=SENTENCE, **models):
    return await (await connect({"default": model, **models})).understand(text, Context(), "U1")


@pytest.mark.parametrize("provider", WIRE)
async def test_one_call_with_its_key_tokens_and_cost(provider, vendor, connect):
    vendor.calls = [CALL]
    result = await asked(connect, vendor.model(provider), "auth ist kaputt, bitte zurückrollen")

    assert (shape(result), result.by, result.stood_in) == ([ROLLBACK], "default", None)
    [(path, headers, body)] = vendor.requests
    assert path == WIRE[provider][0]
    assert KEY in headers[WIRE[provider][1]]
    assert "auth ist kaputt" in json.dumps(body) and KEY not in json.dumps(body)
    [usage] = result.usage
    assert (usage.model, usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (
        MODELS[provider],
        700,
        600,
        9,
    )
    assert 0 < usage.cost < 0.01 and usage.seconds > 0


@pytest.mark.parametrize("provider", WIRE)
async def test_a_reply_with_no_call_asks_for_nothing_and_its_words_are_not_shown(provider, vendor, connect):
    result = await asked(connect, vendor.model(provider))
    assert (result.calls, result.question, result.by) == ((), None, "default")
    assert PROSE not in result.message


async def test_each_action_is_a_tool_with_its_mcp_arguments(vendor, connect):
    await asked(connect, vendor.model("anthropic"))
    offered = {
        tool["name"]: set(tool["input_schema"]["properties"]) for tool in vendor.requests[0][2]["tools"]
    }
    for name, action in ACTIONS.items():
        read_by_code = set() if action.changes else {"excluding"}
        assert offered[name] == tool_for(action).inputs.model_fields.keys() - OWN_ARGUMENTS - read_by_code


@pytest.mark.parametrize(
    "name", ["claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-4-5", "claude-of-next-year"]
)
async def test_anthropic_is_never_forced_to_call_and_caches_the_fixed_part(name, vendor, connect):
    from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming

    vendor.calls = [CALL]
    assert (await asked(connect, vendor.model("anthropic", name=name))).by == "default"
    body = vendor.requests[0][2]
    assert body.keys() <= MessageCreateParamsNonStreaming.__annotations__.keys()
    assert body["tool_choice"]["type"] == "auto" and not {"temperature", "thinking"} & body.keys()
    assert "cache_control" in body["system"][-1] and "cache_control" not in json.dumps(body["messages"])


@pytest.mark.parametrize("name", ["gpt-6-sol", "gpt-6.2-astra", "gpt-5.6"])
async def test_openais_reasoning_models_get_their_tools_through_the_responses_api(name, vendor, connect):
    from openai.types.responses import FunctionToolParam
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    vendor.calls = [CALL]
    result = await asked(connect, vendor.model("openai", name=name))
    [(path, _, body)] = vendor.requests
    assert (shape(result), result.by, path, body["store"]) == ([ROLLBACK], "default", "/v1/responses", False)
    assert body.keys() <= ResponseCreateParamsNonStreaming.__annotations__.keys() - {"temperature"}
    TypeAdapter(list[FunctionToolParam]).validate_python(body["tools"])


async def test_geminis_thinking_shares_no_cap_with_its_answer(vendor, connect):
    await asked(connect, vendor.model("google"))
    assert "maxOutputTokens" not in json.dumps(vendor.requests[0][2])


async def test_a_compatible_server_gets_a_schema_and_neither_tools_nor_the_openai_key(vendor, connect):
    vendor.calls = [CALL]
    result = await asked(connect, vendor.model())

    [(_, headers, body)] = vendor.requests
    schema = body["response_format"]["json_schema"]["schema"]
    for turn in (each for each in body["messages"] if each["role"] == "assistant"):
        jsonschema.validate(json.loads(turn["content"]), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"calls": [{"action": "restart", "replicas": 3}]}, schema)
    assert "tools" not in body and KEY not in headers["authorization"]
    assert [each["role"] for each in body["messages"]].count("system") == 1 and body["messages"][0][
        "role"
    ] == "system"
    assert (shape(result), result.usage[0].cost) == ([ROLLBACK], None)


async def test_tool_calling_can_be_switched_either_way(vendor, connect):
    vendor.calls = [CALL]
    for model in (vendor.model(tool_calling=True), vendor.model("openai", tool_calling=False)):
        result = await asked(connect, model)
        assert (shape(result), result.by) == ([ROLLBACK], "default")
    assert ["tools" in body for _, _, body in vendor.requests] == [True, False]


async def test_bedrock_takes_an_api_key(vendor, connect):
    reader = await connect({"default": vendor.model("bedrock")}, {"AWS_BEARER_TOKEN_BEDROCK": KEY})
    assert (await reader.understand("hello", Context(), "U1")).by == "default"
    assert vendor.requests[0][1]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("provider", MODELS)
async def test_the_embedded_model_stands_in_for_every_fault(provider, vendor, connect):
    reader = await connect({"default": vendor.model(provider)})
    faults = {
        429: "rate limited",
        500: "HTTP 500",
        503: "HTTP 503",
        401: "credentials",
        400: "rejected the request",
    }
    for fault, cause in (
        faults | {"html": "could not read", "empty": "could not read", "refusal": "declined"}
    ).items():
        vendor.fault, vendor.requests = fault, []
        result = await reader.understand(SENTENCE, Context(), "U1")
        assert (shape(result), result.by) == ([ROLLBACK], "embedded"), fault
        assert cause in result.stood_in
        assert KEY not in result.model_dump_json()
        assert len(vendor.requests) == 1


@pytest.mark.parametrize("provider", MODELS)
async def test_a_model_that_hangs_is_given_up_on(provider, vendor, connect):
    vendor.fault = "hang"
    result = await asked(connect, vendor.model(provider, timeout="200ms"))
    assert shape(result) == [ROLLBACK]
    assert "did not answer" in result.stood_in


@pytest.mark.parametrize(
    ("text", "by"),
    [
        ('```json\n{"calls": [{"action": "rollback"}]}\n```', "default"),
        ('<think>{hmm}</think>{"action": "rollback", "filter": 3, "service": ["x"]}', "default"),
        ('{"action": "shell"}', "embedded"),
        ('{"action": ["rollback"]}', "embedded"),
        ('{"calls": "rollback"}', "embedded"),
        ('{"calls": [7]}', "embedded"),
        ('{"action": "roll', "embedded"),
        pytest.param('{"calls": ' + "[" * 5000, "embedded", id="nested"),
        ("Sure, rolling back!", "embedded"),
    ],
)
async def test_replies_that_ignore_the_schema(text, by, vendor, connect):
    vendor.text = text
    result = await asked(connect, vendor.model())
    assert (shape(result), result.by) == ([ROLLBACK], by)


@pytest.mark.parametrize(
    ("calls", "text", "cause"),
    [
        ([{"action": "shell", "command": "ls"}, CALL], None, "a tool that does not exist"),
        ([CALL] * 50, None, "made 50 calls at once"),
        ([CALL], '{"service": "au', "could not read"),
        ([CALL], "[1]", "could not read"),
    ],
)
async def test_a_reply_that_cannot_be_used_ends_in_a_plain_answer(calls, text, cause, vendor, connect):
    vendor.calls, vendor.text = calls, text
    result = await asked(connect, vendor.model("openai"), embedded={"enabled": False})
    assert not result.calls and cause in result.message and "Exact commands still work" in result.message


async def test_doctor_makes_one_real_call_and_names_a_missing_key(vendor, connect):
    vendor.calls = [{"action": "status", "service": "checkout"}]
    models = {"default": vendor.model(), "strong": vendor.model("anthropic", api_key_env="TEAM_KEY")}
    reader = await connect(models, ENVIRON)
    default, strong, embedded = await reader.check()
    assert (default.ok, strong.ok, embedded.ok, len(vendor.requests)) == (True, False, True, 1)
    assert "TEAM_KEY is not set" in strong.detail
    vendor.calls = []
    assert "made no call" in (await reader.check())[0].detail


@pytest.mark.parametrize("name", ["us.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic.claude-opus-5-5"])
async def test_claude_has_the_same_cap_on_bedrock_and_is_not_streamed(name, vendor, connect):
    await asked(connect, vendor.model("anthropic"))
    assert (await asked(connect, vendor.model("bedrock", name=name))).by == "default"
    (_, _, direct), (path, _, body) = vendor.requests
    assert path.endswith("/converse") and body["inferenceConfig"]["maxTokens"] == direct["max_tokens"]


async def test_nova_gets_only_the_schema_keys_that_it_takes(vendor, connect):
    assert (await asked(connect, vendor.model("bedrock"))).by == "default"
    tools = [each["toolSpec"] for each in vendor.requests[0][2]["toolConfig"]["tools"] if "toolSpec" in each]
    assert {key for each in tools for key in each["inputSchema"]["json"]} == {"type", "properties"}
