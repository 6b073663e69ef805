"""A loopback server that answers from a script, and keeps what it was sent."""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fagent.models import connect

PROVIDERS = ("openai", "openai-chat", "anthropic", "gemini")
WAYS = ("call", "acall", "stream", "astream")
KEY = "sk-test-0123456789abcdef"


@dataclass
class Answer:
    body: object  # text is a stream of events, and anything else is JSON
    status: int = 200
    missing: int = 0  # bytes promised, and never sent
    stall: bool = False


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw.decode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        seen = Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        self.server.seen.append(seen)
        answer = self.server.script.popleft()
        answer = answer(seen) if callable(answer) else answer
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        if answer.stall:
            self.rfile.read(1)  # until the client hangs up
            return
        streamed = isinstance(answer.body, str)
        data = answer.body if streamed or type(answer.body) is bytes else json.dumps(answer.body)
        data = data if type(data) is bytes else data.encode()
        self.send_response(answer.status)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("content-length", str(len(data) + answer.missing))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = bool(answer.missing)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.seen = deque(), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def will(self, *answers):
        self.script.extend(answers)

    def model(self, provider, name="test", **options):
        options = {"api_key": KEY, "max_retries": 0} | options
        return connect(f"{provider}:{name}", base_url=self.url, **options)

    @property
    def body(self):
        return self.seen[-1].body


def ask(model, think, way):
    """The text that was streamed, and the decision."""

    async def gathered():
        if way == "acall":
            return [await model.acall(think)]
        return [piece async for piece in model.astream(think)]

    if way.startswith("a"):
        *texts, decision = asyncio.run(gathered())
    else:
        *texts, decision = [model(think)] if way == "call" else model.stream(think)
    return "".join(texts), decision
