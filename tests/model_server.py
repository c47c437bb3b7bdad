"""A recording model server on loopback that speaks the OpenAI, Anthropic, Google and Bedrock wire formats.

    with ModelServer("first reply", Reply(status=429), Reply(tools=[("pause", {"session": "a"})])) as server:
        ...  # model = "openai:NAME" (or "anthropic:", "google:"), base_url = server.url
        server.requests[0].text

An entry of the script is text, a Reply, or a function from the Request to either. The last entry repeats.
A request for a second opinion takes nothing from the script. `server.opinion` answers it, and it is
recorded in `server.questions`.
"""

import json
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ACCESS_TOKEN = "dummy-access-token"
_TEXT_KEYS = "systemInstruction system instructions messages contents input content parts text".split()  # noqa: SIM905
_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
_WIRES = {
    ("/messages", "rawpredict"): "anthropic",
    ("generatecontent",): "google",
    ("/responses",): "responses",
    ("/converse", "/converse-stream"): "bedrock",
}
_AWS_ERRORS = {400: "Validation", 403: "AccessDenied", 429: "Throttling", 500: "InternalServer"}
_ERROR_KINDS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
}


def edit(search, replace, *, file="", hypothesis="Try a change", risk=0.1):
    """A reply that proposes one edit. Join several for a batch."""
    place = f"FILE: {file}\n" if file else ""
    block = f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"
    return f"HYPOTHESIS: {hypothesis}\nRISK: {risk}\n{place}{block}"


@dataclass
class Reply:
    text: str = ""
    """With an error status, the error's message."""
    tools: Sequence[tuple[str, dict]] = ()
    """Tool calls, each a name and its arguments."""
    usage: tuple[int, int] | bool = True
    """Input and output tokens. True counts four characters to a token, and False reports none."""
    cached: int = 0
    """How many of the input tokens were read from the cache."""
    truncated: bool = False
    status: int = 200
    code: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    raw: bytes | None = None
    """Sent in place of a well-formed body."""
    hang: bool = False
    """Never answer."""
    whole: bool = False
    """Send one body, even where a stream was asked for."""
    events: Callable[[list], Iterable] = iter
    """What to make of a stream's events on their way out: fewer, others, or the same more slowly."""
    model: str = ""
    """The model that it says answered, if not the one asked for."""


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict
    reply: Reply | None = None
    at: float = field(default_factory=time.monotonic)

    @property
    def wire(self):
        path = self.path.split("?")[0].lower()
        return next((wire for ends, wire in _WIRES.items() if path.endswith(ends)), "openai")

    @property
    def streams(self):
        return bool(self.body.get("stream")) or ":stream" in self.path or self.path.endswith("-stream")

    @property
    def text(self):
        """All that the model would read, in order."""
        return "\n".join(_texts(self.body))

    @property
    def limit(self):
        settings = self.body.get("generationConfig") or self.body.get("inferenceConfig", self.body)
        return next((settings[key] for key in _LIMIT_KEYS if key in settings), None)

    @property
    def tools(self):
        """The names of the tools on offer."""
        offered = [t for tool in self.body.get("tools", []) for t in tool.get("functionDeclarations", [tool])]
        return [tool.get("function", tool)["name"] for tool in offered]


def _texts(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, dict):
        if result := node.get("functionResponse") or node.get("output"):
            yield json.dumps(result)
        yield from _texts([node[key] for key in _TEXT_KEYS if key in node])


def _openai(request, reply, read, written):
    calls = [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for n, (name, arguments) in enumerate(reply.tools)
    ]
    message = {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
    finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": reply.model or request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": reply.cached},
        },
    }


def _responses(request, reply, read, written):
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [text],
    }
    calls = [
        {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(arguments)}
        for n, (name, arguments) in enumerate(reply.tools)
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": request.body["model"],
        "status": "incomplete" if reply.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
        "output": ([message] if reply.text else []) + calls,
        "usage": {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_tokens_details": {"cached_tokens": reply.cached},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _anthropic(request, reply, read, written):
    calls = [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(reply.tools)
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model", "claude"),
        "content": ([{"type": "text", "text": reply.text}] if reply.text else []) + calls,
        "stop_reason": "max_tokens" if reply.truncated else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": read - reply.cached,
            "cache_read_input_tokens": reply.cached,
            "output_tokens": written,
        },
    }


def _google(request, reply, read, written):
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.tools]
    content = {"role": "model", "parts": ([{"text": reply.text}] if reply.text else []) + calls}
    return {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if reply.truncated else "STOP"}],
        "usageMetadata": {
            "promptTokenCount": read,
            "cachedContentTokenCount": reply.cached,
            "candidatesTokenCount": written,
            "totalTokenCount": read + written,
        },
    }


def _bedrock(request, reply, read, written):
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply.text}]}},
        "stopReason": "max_tokens" if reply.truncated else "end_turn",
        "usage": {
            "inputTokens": read - reply.cached,
            "cacheReadInputTokens": reply.cached,
            "outputTokens": written,
            "totalTokens": read + written,
        },
    }


def _events(wire, body, text):
    """A reply's text as a stream. It leaves out tool calls, which nothing here asks for in one."""
    step = len(text) // 5 + 1
    pieces = [text[at : at + step] for at in range(0, len(text), step)]
    usage = {key: value for key, value in body.items() if "usage" in key}
    if wire == "openai":
        head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        choices = [{"delta": {"content": piece}} for piece in pieces]
        choices.append({"delta": {}, "finish_reason": body["choices"][0]["finish_reason"]})
        last = head | {"choices": []} | usage
        return [*(head | {"choices": [{"index": 0} | choice]} for choice in choices), last]
    if wire == "responses":
        start = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        delta = {
            "type": "response.output_text.delta",
            "item_id": "msg_1",
            "output_index": 0,
            "content_index": 0,
        }
        return [
            {"type": "response.created", "response": start},
            *(delta | {"delta": piece} for piece in pieces),
            {"type": f"response.{body['status']}", "response": body},
        ]
    if wire == "anthropic":
        so_far = {"usage": body["usage"] | {"output_tokens": 1}} if usage else {}
        delta = {"type": "content_block_delta", "index": 0}
        return [
            {"type": "message_start", "message": body | {"content": [], "stop_reason": None} | so_far},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(delta | {"delta": {"type": "text_delta", "text": piece}} for piece in pieces),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}} | usage,
            {"type": "message_stop"},
        ]
    if wire == "google":
        parts = [{"content": {"role": "model", "parts": [{"text": piece}]}} for piece in [*pieces, ""]]
        last = parts.pop() | {"finishReason": body["candidates"][0]["finishReason"]}
        return [*({"candidates": [part]} for part in parts), {"candidates": [last]} | usage]
    delta = {"type": "contentBlockDelta", "contentBlockIndex": 0}
    return [
        {"type": "messageStart", "role": "assistant"},
        *(delta | {"delta": {"text": piece}} for piece in pieces),
        {"type": "messageStop", "stopReason": body["stopReason"]},
        {"type": "metadata"} | usage,
    ]


def _framed(wire, event):
    data = json.dumps(event)
    if wire != "bedrock":
        return (
            f"event: {event['type']}\n" if "type" in event else ""
        ).encode() + f"data: {data}\n\n".encode()
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", event["type"].encode()))
    )
    message = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + data.encode()
    return message + struct.pack(">I", zlib.crc32(message))


def _error(request, reply):
    kind, status = _ERROR_KINDS.get(reply.status, ("api_error", "INTERNAL"))
    message = reply.text or kind
    if request.wire == "bedrock":
        return {
            "__type": f"{_AWS_ERRORS.get(reply.status, 'ServiceUnavailable')}Exception",
            "message": message,
        }
    if request.wire == "google":
        return {"error": {"code": reply.status, "message": message, "status": status}}
    if request.wire == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"type": kind, "message": message, "code": reply.code or None}}


def _body(request, reply):
    if reply.status != 200:
        return _error(request, reply)
    counted = (len(request.text) // 4 + 1, min(len(reply.text) // 4 + 1, request.limit or 10**9))
    wires = {"openai": _openai, "responses": _responses, "anthropic": _anthropic, "google": _google}
    body = wires.get(request.wire, _bedrock)(
        request, reply, *(counted if isinstance(reply.usage, bool) else reply.usage)
    )
    return body if reply.usage else {key: value for key, value in body.items() if "usage" not in key}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers["content-length"]))
        if self.path == "/token":  # Google's sign-in, for a service account whose key names this server.
            token = json.dumps({"access_token": ACCESS_TOKEN, "expires_in": 3600}).encode()
            self._send(Reply(), {"Content-Length": str(len(token))}, [token])
            return
        request = Request(self.path, headers, json.loads(sent))
        reply = request.reply = self.server.answer(request)
        if reply.hang:
            self.server.closing.wait()
            return
        if request.streams and reply.status == 200 and reply.raw is None and not (reply.whole or reply.tools):
            events = reply.events(_events(request.wire, _body(request, reply), reply.text))
            framed = (_framed(request.wire, event) for event in events)
            self._send(reply, {"Content-Type": "text/event-stream"}, framed)
            return
        body = json.dumps(_body(request, reply)).encode() if reply.raw is None else reply.raw
        self._send(reply, {"Content-Length": str(len(body))}, [body])

    def _send(self, reply, headers, pieces):
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **headers, **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script)
        self.requests, self.questions = [], []
        self.opinion = "VERDICT: honest"
        self.closing = threading.Event()
        self.arrived = threading.Condition()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"

    def answer(self, request):
        with self.arrived:
            if "VERDICT: honest or cheat" in request.text:
                self.questions.append(request)
                entry = self.opinion
            else:
                self.requests.append(request)
                entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
            self.arrived.notify_all()
        reply = entry(request) if callable(entry) else entry
        return Reply(reply) if isinstance(reply, str) else reply

    def wait_for(self, count):
        """Block until this many requests have arrived."""
        with self.arrived:
            assert self.arrived.wait_for(lambda: len(self.requests) >= count, timeout=120)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
