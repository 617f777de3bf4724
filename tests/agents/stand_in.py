"""A scripted stand-in for the three model APIs, on loopback.

A script yields steps: ("click", (x, y), count), ("key", chord) and ("type", text).
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import vendors

LAST_WORDS = "All done."


def dumped(calls):
    return [call.model_dump(mode="json", exclude_none=True, by_alias=True) for call in calls]


def anthropic_turn(request, steps):
    def call(kind, first, count=None):
        if kind == "click":
            return vendors.toolset_call(
                "double_click" if count == 2 else "left_click", coordinate=first
            )
        return vendors.toolset_call(kind, text=first)

    results = request["messages"][-1]["content"]
    content = dumped(call(*step) for step in steps) or [{"type": "text", "text": LAST_WORDS}]
    return results, {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "model": "stand-in",
        "content": content,
    }


def openai_turn(request, steps):
    def action(kind, first, count=None):
        if kind == "click":
            how = {"type": "double_click"} if count == 2 else {"type": "click", "button": "left"}
            return how | {"x": first[0], "y": first[1]}
        return (
            {"type": "keypress", "keys": first.upper().split("+")}
            if kind == "key"
            else {"type": "type", "text": first}
        )

    output = [
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": LAST_WORDS}],
        }
    ]
    if steps:
        output = dumped([vendors.computer_call(actions=[action(*step) for step in steps])])
    return request["input"], {"id": "r", "object": "response", "output": output}


def gemini_turn(request, steps):
    def call(kind, first, count=None):
        if kind == "click":
            name = "double_click" if count == 2 else "click"
            return vendors.gemini_part(name, x=first[0] * 1000 // 1280, y=first[1] * 1000 // 800)
        return (
            vendors.gemini_part("hotkey", keys=first.split("+"))
            if kind == "key"
            else vendors.gemini_part("type", text=first)
        )

    results = [part for part in request["contents"][-1]["parts"] if "text" not in part]
    parts = dumped(call(*step) for step in steps) or [{"text": LAST_WORDS}]
    return results, {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]
    }


@contextmanager
def model_api(vendor, turns):
    """Gives the variables that lead the vendor's SDK here, and the results that it has sent."""
    turn, results = globals()[f"{vendor}_turn"], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            sent, reply = turn(request, next(turns, []))
            results.extend([] if isinstance(sent, str) else sent)
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        prefix = "GOOGLE_GEMINI" if vendor == "gemini" else vendor.upper()
        try:
            yield {f"{prefix}_BASE_URL": url, f"{vendor.upper()}_API_KEY": "none"}, results
        finally:
            server.shutdown()
