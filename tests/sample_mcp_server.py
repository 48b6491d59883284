"""The server that the client's tests start: `python sample_mcp_server.py FOLDER [http|old-http PORT]`."""

import base64
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from PIL import Image


def png(width, height):
    Image.new("RGB", (width, height), "teal").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


PNG = png(4, 3)
AWKWARD = {
    "type": "object",
    "$defs": {
        "Tree": {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}},
    },
    "properties": {
        "from": {"type": "string", "format": "email", "description": "the sender"},
        "page-size": {"type": "integer", "exclusiveMinimum": 0, "default": 10},
        "$filter": {"type": "object", "additionalProperties": True},
        "tree": {"$ref": "#/$defs/Tree"},
        "id": {"anyOf": [{"type": "integer"}, {"type": "string"}, {"type": "null"}]},
        "level": {"type": "integer", "enum": [1, 2]},
        "ratio": {"type": ["number", "null"]},
        "tags": {"type": "array"},
    },
    "required": ["from"],
}
EITHER = {
    "type": "object",
    "oneOf": [
        {"properties": {"kind": {"const": "file"}, "path": {"type": "string"}}, "required": ["kind", "path"]},
        {"properties": {"kind": {"const": "web"}, "url": {"type": "string"}}, "required": ["kind", "url"]},
    ],
}
PLAIN = ("pid", "crash", "sleep", "picture", "fail", "refuse", "data", "environ", "spawn", "a.b", "a_b", "long" * 25)
SCHEMAS = {"echo": AWKWARD, "either": EITHER} | {name: {"type": "object"} for name in PLAIN}


def serve(folder, transport="stdio", port=0):
    import anyio
    import uvicorn
    from mcp import MCPError, types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    def note(word):
        with open(folder / "log", "a") as log:
            print(word, file=log)

    async def list_tools(context, params):
        start = int(params.cursor or 0) if params else 0
        page = [
            types.Tool(
                name=name,
                description="Words. " * (400 if name == "either" else 1),
                input_schema=schema,
                annotations=types.ToolAnnotations(read_only_hint=name == "pid"),
            )
            for name, schema in list(SCHEMAS.items())[start : start + 5]
        ]
        return types.ListToolsResult(tools=page, next_cursor=str(start + 5) if start + 5 < len(SCHEMAS) else None)

    async def call_tool(context, params):
        note(name := params.name)
        match name:
            case "crash":
                print("out of memory", file=sys.stderr, flush=True)
                os._exit(1)
            case "sleep":
                try:
                    await anyio.sleep(600)
                finally:
                    note("woken")
            case "picture":
                data = (params.arguments or {}).get("data") or base64.b64encode(PNG).decode()
                sound = types.AudioContent(data="AAAA", mime_type="audio/wav")
                return types.CallToolResult(content=[types.ImageContent(data=data, mime_type="image/png"), sound])
            case "refuse":
                raise MCPError(types.INVALID_PARAMS, "not today")
            case "data":
                return types.CallToolResult(content=[], structured_content={"n": 1})
        answers = {
            "echo": lambda: params.arguments,
            "either": lambda: params.arguments,
            "pid": os.getpid,
            "environ": lambda: dict(os.environ),
            "spawn": lambda: subprocess.Popen(["sleep", "600"]).pid,
        }
        text = types.TextContent(text=json.dumps(answers.get(name, lambda: name)()))
        return types.CallToolResult(content=[text], is_error=name == "fail")

    server = Server("sample", on_list_tools=list_tools, on_call_tool=call_tool)

    async def over_stdio():
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    if transport == "stdio":
        print("A banner, which is not protocol.", flush=True)
        return anyio.run(over_stdio)
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        too_new = transport == "old-http" and headers.get(b"mcp-method") == b"server/discover"
        if scope["type"] != "http" or (headers.get(b"authorization") == b"Bearer sesame" and not too_new):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 400 if too_new else 401})
        return await send({"type": "http.response.body"})

    return uvicorn.run(guarded, host="127.0.0.1", port=int(port), log_level="error")


def entry(folder):
    """This server's entry in `mcpServers`."""
    return {"command": sys.executable, "args": [__file__, str(folder)]}


if __name__ == "__main__":
    serve(Path(sys.argv[1]), *sys.argv[2:])
