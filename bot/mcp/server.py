"""`/mcp` over streamable HTTP. It keeps no session, so any replica can answer."""

import json
import logging
import secrets
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from backends.contract import Json
from bot.domain.replies import Refusal
from bot.mcp.tools import Tools, UnknownTool, tools
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store.database import StoreError

log = logging.getLogger(__name__)
INSTRUCTIONS = (
    "Reads answer at once. A change only posts a preview in chat: a person approves it, never you. "
    "Call `operation` with the handle until `finished`, and report success only for the state `succeeded`."
)


def session_manager(runtime: Runtime, tracker: Tracker) -> StreamableHTTPSessionManager:
    """The caller authenticates, and puts the client's name in the request's scope as `handrail.client`."""
    offered = Tools(runtime, tracker)

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.input_schema,
                output_schema=tool.output_schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
            )
            for tool in tools(runtime.fleet.actions).values()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert context.request
        try:
            result = await offered.call(
                context.request.scope["handrail.client"], params.name, params.arguments or {}
            )
        except UnknownTool as error:
            raise MCPError(types.INVALID_PARAMS, runtime.store.redact(str(error))) from None
        except (Refusal, StoreError) as error:
            problem = runtime.store.redact(str(error))
        except Exception:
            reference = secrets.token_hex(4)
            log.exception("Tool call failed, reference %s", reference)
            problem = f"Something went wrong on my side. My log has the cause under reference {reference}."
        else:
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=json.dumps(result))], structured_content=result
            )
        return types.CallToolResult(content=[types.TextContent(type="text", text=problem)], is_error=True)

    def input_schema(name: str) -> Json | None:
        """Without this, the SDK lists every tool at every call."""
        tool = tools(runtime.fleet.actions).get(name)
        return tool.input_schema if tool else None

    server: Server[Any] = Server(
        "handrail",
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=input_schema,
    )
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)
