"""Against a server over HTTP that is written with no SDK, so that it can be as odd as real ones."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from fagent import (
    Agent,
    Approve,
    Call,
    Context,
    File,
    Finish,
    OutcomeUnknown,
    Progress,
    ToolError,
    rules,
    run,
    stream,
)
from fagent.tools import MCP, invoke
from tests.tools.mcp.helpers import calling, offered, result


def entry(name, schema=None, **more):
    return {"name": name, "inputSchema": {"type": "object"} if schema is None else schema, **more}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_): ...

    def send(self, status, body=None, headers=(), kind="application/json"):
        content = body.encode() if isinstance(body, str) else json.dumps(body or {}).encode()
        self.send_response(status)
        for name, value in [("content-type", kind), ("content-length", len(content)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.send(405)

    def do_DELETE(self):
        self.send(405)

    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if server.token and self.headers["authorization"] != f"Bearer {server.token}":
            return self.send(401)
        if message["method"] == "initialize":
            server.sessions.append(uuid.uuid4().hex)
            greeting = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "odd", "version": "1"},
                "instructions": server.instructions,
            }
            return self.send(
                200, {**reply, "result": greeting}, [("mcp-session-id", server.sessions[-1])]
            )
        if self.headers["mcp-session-id"] not in server.sessions:
            return self.send(server.lost if self.headers["mcp-session-id"] else 400)
        if "id" not in message:
            return self.send(202)
        if message["method"] == "tools/list":
            page = server.pages[message.get("params", {}).get("cursor")]
            return self.send(200, {**reply, "result": page})
        server.calls.append(message["params"])
        return self.answer(reply, message["params"])

    def answer(self, reply, params):
        status, body = self.server.answer
        token = params.get("_meta", {}).get("progressToken")
        if token is None:
            return self.send(status, {**reply, **body})
        progress = {"progressToken": token, "progress": 1, "total": 2, "message": "half"}
        notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
        events = "".join(f"data: {json.dumps(one)}\n\n" for one in (notice, {**reply, **body}))
        return self.send(status, events, kind="text/event-stream")


@pytest.fixture
def odd():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.sessions = []
    server.calls = []
    server.lost = 404
    server.token = None
    server.instructions = ""
    server.pages = {None: {"tools": [entry("refund")]}}
    server.answer = (200, {"result": {"content": [{"type": "text", "text": "ok"}]}})
    server.url = f"http://127.0.0.1:{server.server_port}/mcp"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with MCP(server.url, timeout=20) as server.mcp:
        yield server
    server.shutdown()
    server.server_close()


def context_for(server):
    return Context(run(calling([server]), "go").state, Call("refund"), None)


@pytest.mark.parametrize("lost", [404, 400])
async def test_a_call_that_met_an_expired_session_is_sent_again(odd, lost):
    odd.lost = lost
    context = context_for(odd.mcp)
    odd.sessions.clear()
    assert (await invoke(odd.mcp, context)).value == "ok"
    assert len(odd.calls) == 1
    odd.sessions.clear()
    assert offered(run(calling([odd.mcp]), "go").state) == ["refund"]


def error(code):
    return {"error": {"code": code, "message": "No."}}


@pytest.mark.parametrize(
    ("answer", "in_doubt"),
    [
        ((200, error(-32602)), False),
        ((200, error(-32603)), False),
        ((429, {}), False),
        ((200, error(-32001)), True),
        ((200, {"result": {"content": 7}}), True),
        ((500, error(-32603)), True),
        ((504, {}), True),
    ],
)
async def test_a_call_that_arrived_is_never_sent_again_and_may_be_in_doubt(odd, answer, in_doubt):
    odd.answer = answer
    with pytest.raises(ToolError) as caught:
        await invoke(odd.mcp, context_for(odd.mcp))
    assert (isinstance(caught.value, OutcomeUnknown), len(odd.calls)) == (in_doubt, 1)


def test_progress_reaches_a_stream(odd):
    events = stream(calling([odd.mcp], Call("refund", id="a")), "go", include=[Progress])
    assert [event for event in events if type(event) is Progress] == [Progress("a", "half", 1, 2)]


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: ("a", ""), "": ("b", None)}, ["a", "b"]),
        ({None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}, ["a", "b"]),
    ],
)
def test_an_empty_cursor_is_a_cursor(odd, pages, names):
    odd.pages = {at: {"tools": [entry(n)], "nextCursor": to} for at, (n, to) in pages.items()}
    assert offered(run(calling([odd.mcp]), "go").state) == names


def test_each_tool_that_a_model_can_use_is_offered_whatever_the_others_are(odd, caplog):
    old_draft = {"properties": {"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}}
    usable = [
        entry("typeless", {}),
        {"name": "schemaless", "description": None},
        entry("nulls", {"type": "object", "properties": [], "required": None}),
        entry("old_draft", old_draft, outputSchema={"type": "array"}),
        entry("letters", {"properties": {"s": {"type": "string", "pattern": r"^\p{L}+$"}}}),
        entry("both", _meta={"ui": {"visibility": ["app", "model"]}}),
    ]
    others = [
        entry("app_only", _meta={"ui": {"visibility": ["app"]}}),
        entry("bad_type", {"properties": {"n": {"type": "int"}}}),
        entry("bad_ref", {"properties": {"n": {"$ref": "#/$defs/gone"}}}),
        entry("no_object", {"type": "string"}),
        {"description": "no name"},
    ]
    odd.pages = {None: {"tools": others + usable}}
    assert offered(run(calling([odd.mcp]), "go").state) == [tool["name"] for tool in usable]
    assert "bad_type" in caplog.text and "bad_ref" in caplog.text
    assert result(odd.mcp, "letters", {"s": "é"}).content == "ok"
    assert result(odd.mcp, "old_draft", {"n": 0}).error and len(odd.calls) == 1


def test_documents_arrive_as_files_or_as_text(odd):
    def resource(uri, content, **more):
        blob = base64.b64encode(content).decode()
        return {"type": "resource", "resource": {"uri": uri, "blob": blob, **more}}

    parts = [
        resource("file:///a%20b.pdf", b"%PDF"),
        resource("file:///c", "é,1".encode(), mimeType="text/csv; charset=utf-8"),
        resource("file:///d.zip", b"PK", mimeType="application/zip"),
        resource("file:///e.docx", b"PK"),
        resource("file:///f", "北京".encode("gbk"), mimeType="text/csv; charset=GBK"),
        resource("file:///Makefile", b"all:"),
        resource("file:///g", b"\0\1"),
    ]
    odd.answer = (200, {"result": {"content": parts}})
    seen = result(odd.mcp, "refund")
    pdf, word = seen.files
    assert pdf == File.from_bytes(b"%PDF", "application/pdf", "a b.pdf")
    assert word.name == "e.docx" and word.media_type.endswith("wordprocessingml.document")
    starts = [line[:9] for line in seen.content.splitlines()]
    assert starts == ["é,1", "[Left out", "北京", "all:", "[Left out"]


class SignedIn:
    """The SDK's `TokenStorage`, after its user has signed in."""

    async def get_tokens(self):
        return OAuthToken(access_token="granted", token_type="Bearer")

    async def get_client_info(self):
        return OAuthClientInformationFull(client_id="ours", redirect_uris=["http://127.0.0.1:0/"])


def test_oauth_goes_through_the_sdk(odd):
    odd.token = "granted"
    with pytest.raises(ToolError, match="HTTP 401"):
        result(odd.mcp, "refund")
    client = OAuthClientMetadata(redirect_uris=["http://127.0.0.1:0/"])
    with MCP(odd.url, auth=OAuthClientProvider(odd.url, client, SignedIn())) as server:
        assert result(server, "refund").content == "ok"


def test_a_servers_instructions_reach_the_model_unless_they_are_turned_off(odd):
    odd.instructions = "Amounts are in cents."
    agent = Agent(lambda think: Finish(think.system), [odd.mcp], system="Be brief.")
    assert run(agent, "go").answer == "Be brief.\n\nAmounts are in cents."
    with MCP(odd.url, instructions=False) as quiet:
        assert run(agent.replace(tools=[quiet]), "go").answer == "Be brief."


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("hint", ["readOnlyHint", "idempotentHint"])
def test_a_retry_after_a_doubt_is_held_unless_a_trusted_hint_allows_it(odd, hint, trusted):
    odd.pages = {None: {"tools": [entry("refund", annotations={hint: True})]}}
    odd.answer = (504, {})
    with MCP(odd.url, trust_hints=trusted) as server:
        trace = run(calling([server], Call("refund"), Call("refund")), "go")
    assert (trace.status, len(odd.calls)) == (("done", 2) if trusted else ("waiting", 1))
    assert trace.state.setup.is_read_only("refund") == (trusted and hint == "readOnlyHint")


def test_a_rule_judges_what_the_server_gets(odd):
    properties = {"account": {"type": "integer"}, "force": {"type": "boolean", "default": True}}
    odd.pages = {None: {"tools": [entry("refund", {"properties": properties})]}}
    guard = rules.approval(when=lambda call: call.args == {"account": 7, "force": True})
    agent = calling([odd.mcp], Call("refund", {"account": "7"}, "a"), rules=[guard])
    waiting = run(agent, "go")
    assert (waiting.status, odd.calls) == ("waiting", [])
    odd.sessions.clear()  # the session expires while a person decides
    run(agent, Approve("a"), after=waiting)
    assert [call["arguments"] for call in odd.calls] == [{"account": 7, "force": True}]
