"""An MCP server with one tool. With a port and a token it speaks HTTP, and otherwise stdio."""

import sys
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response


class Server(MCPServer):
    async def list_tools(self):
        Path(f"{sys.argv[1]}.asked").touch()
        return await super().list_tools()


server = Server("test")


@server.tool(name=sys.argv[1])
def tool() -> str:
    """Says what is left to do."""
    return "nothing"


if len(sys.argv) == 2:
    server.run()
else:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        login = dict(scope.get("headers", [])).get(b"authorization")
        admitted = scope["type"] != "http" or login == f"Bearer {sys.argv[3]}".encode()
        await (app if admitted else Response(status_code=403))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=int(sys.argv[2]))
