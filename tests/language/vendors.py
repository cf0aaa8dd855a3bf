"""A loopback server that answers in each vendor's wire format, or fails in a chosen way."""

import asyncio
import json

from aiohttp import web

MODELS = {
    "anthropic": "claude-haiku-4-5",
    "openai": "gpt-4o-mini",
    "google": "gemini-3.5-flash-lite",
    "bedrock": "amazon.nova-micro-v1:0",
    "openai-compatible": "local",
}
PROSE = "I have rolled everything back."
KEY = "test-" + "key-0001"
ENVIRON = {
    "ANTHROPIC_API_KEY": KEY,
    "OPENAI_API_KEY": KEY,
    "GOOGLE_API_KEY": KEY,
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": "test-" + "secret",
}


class Vendor:
    def __init__(self):
        self.calls = []  # each as {"action": …, its arguments}
        self.by_model = {}  # for tests with two models
        self.fault = None  # an HTTP status, "hang", "html", "empty" or "refusal"
        self.text = None  # sent in place of the JSON answer, or of a call's arguments
        self.requests = []
        self._closing = asyncio.Event()

    async def start(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        self._closing.set()
        await self._runner.cleanup()

    def model(self, provider="openai-compatible", **settings):
        url = self.url + ("/v1" if provider.startswith("openai") else "")
        return {
            "provider": provider,
            "name": MODELS[provider],
            "base_url": url,
            "region": "us-east-1",
        } | settings

    async def _handle(self, request):
        body = await request.json()
        self.requests.append((request.path, request.headers, body))
        if self.fault == "hang":
            await self._closing.wait()
        if self.fault == "html":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        if self.fault == "empty":
            return web.json_response({})
        if isinstance(self.fault, int):
            error = {"code": self.fault, "type": "error", "message": f"no, {KEY}"}
            return web.json_response({"error": error, "message": f"no, {KEY}"}, status=self.fault)
        for tool in body.get("toolConfig", {}).get("tools", ()) if "nova" in request.path else ():
            schema = tool.get("toolSpec", {}).get("inputSchema", {}).get("json", {})
            if extra := schema.keys() - {"type", "properties", "required"}:
                return web.json_response({"message": f"extraneous key {extra} is not permitted"}, status=400)
        calls = [
            (call["action"], {name: value for name, value in call.items() if name != "action"})
            for call in self.by_model.get(body.get("model"), self.calls)
        ]
        refuses = self.fault == "refusal"
        formats = {
            "/chat/completions": self._chat,
            "/responses": self._responses,
            "/messages": self._anthropic,
            ":generateContent": self._google,
            "/converse": self._bedrock,
        }
        [write] = [each for ending, each in formats.items() if request.path.endswith(ending)]
        return web.json_response(write(body, [] if refuses else calls, refuses))

    def _chat(self, body, calls, refuses):
        listed = [{"action": name, **arguments} for name, arguments in calls]
        message = {"role": "assistant", "content": self.text or json.dumps({"calls": listed})}
        if "tools" in body:
            functions = [{"name": name, "arguments": self.text or json.dumps(each)} for name, each in calls]
            made = [
                {"id": str(at), "type": "function", "function": each} for at, each in enumerate(functions)
            ]
            message = {"role": "assistant", "content": None if made else PROSE, "tool_calls": made or None}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 1767600000,
            "model": body["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "content_filter" if refuses else "stop"}
            ],
            "usage": {
                "prompt_tokens": 700,
                "completion_tokens": 9,
                "total_tokens": 709,
                "prompt_tokens_details": {"cached_tokens": 600},
            },
        }

    def _responses(self, body, calls, refuses):
        output = [
            {
                "type": "function_call",
                "id": f"fc_{at}",
                "call_id": f"c{at}",
                "name": name,
                "arguments": json.dumps(each),
            }
            for at, (name, each) in enumerate(calls)
        ]
        said = (
            {"type": "refusal", "refusal": "No."}
            if refuses
            else {"type": "output_text", "text": PROSE, "annotations": []}
        )
        prose = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [said],
        }
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1767600000,
            "status": "completed",
            "model": body["model"],
            "output": output or [prose],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 700,
                "input_tokens_details": {"cached_tokens": 600},
                "output_tokens": 9,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 709,
            },
        }

    def _anthropic(self, body, calls, refuses):
        uses = [
            {"type": "tool_use", "id": f"t{at}", "name": name, "input": each}
            for at, (name, each) in enumerate(calls)
        ]
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": uses or [{"type": "text", "text": PROSE}],
            "stop_reason": "refusal" if refuses else "tool_use" if uses else "end_turn",
            "usage": {"input_tokens": 100, "cache_read_input_tokens": 600, "output_tokens": 9},
        }

    def _google(self, body, calls, refuses):
        parts = [{"functionCall": {"name": name, "args": each}} for name, each in calls] or [{"text": PROSE}]
        usage = {"promptTokenCount": 700, "cachedContentTokenCount": 600, "candidatesTokenCount": 9}
        return {
            "candidates": [
                {
                    "content": {"role": "model", "parts": parts},
                    "finishReason": "SAFETY" if refuses else "STOP",
                }
            ],
            "modelVersion": MODELS["google"],
            "usageMetadata": usage | {"totalTokenCount": 709},
        }

    def _bedrock(self, body, calls, refuses):
        uses = [
            {"toolUse": {"toolUseId": f"t{at}", "name": name, "input": each}}
            for at, (name, each) in enumerate(calls)
        ]
        return {
            "output": {"message": {"role": "assistant", "content": uses or [{"text": PROSE}]}},
            "stopReason": "content_filtered" if refuses else "tool_use" if uses else "end_turn",
            "usage": {"inputTokens": 100, "cacheReadInputTokens": 600, "outputTokens": 9, "totalTokens": 709},
            "metrics": {"latencyMs": 1},
        }
