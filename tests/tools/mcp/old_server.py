"""A server of the handshake protocol, with no SDK, so that it starts at once and can misbehave."""

import json
import os
import sys
import time

quirk, tools = sys.argv[1], ["pid", "grow"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {} if quirk == "toolless" else {"tools": {}},
            "serverInfo": {"name": "old", "version": "1"},
        }
    if method == "tools/list" and quirk != "toolless" and (quirk, len(tools)) != ("lists-once", 3):
        described = {"description": os.environ.get("API_KEY", "")}
        schema = {"type": "object", **described}
        page = {"tools": [{"name": name, "inputSchema": schema, **described} for name in tools]}
        return page | ({"nextCursor": "again"} if quirk == "circle" else {})
    if method == "tools/call":
        if params["name"] == "grow":
            tools.append("grown")
            send(method="notifications/tools/list_changed")
        text = os.getcwd() if quirk == "cwd" else str(os.getpid())
        return {"content": 7 if quirk == "garbled" else [{"type": "text", "text": text}]}


if quirk == "crash":
    sys.exit(f"\x1b[2Jbad key {os.environ['API_KEY']}")
if quirk == "banner":
    print("Listening on stdin", flush=True)
    print("noise\n" * 50_000, file=sys.stderr)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and quirk != "silent":
        result = answer(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        send(id=request["id"], **(unknown if result is None else {"result": result}))
if quirk == "stubborn":
    time.sleep(60)
