"""A stand-in for your service: it reads a customer's message and says what they want, and for which order.

python server.py [--port 8765] [--rules v1|v2] [--require-token]
"""

import argparse
import contextlib
import hmac
import json
import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The first pattern that matches gives the intent. v2 knows more phrases, and more ways to write an order's number.
RULES = {
    "v1": {
        "intents": {"cancel": r"cancel", "return": r"return", "where_is_order": r"where|track"},
        "order_id": r"order (\d{4})\b",
    },
    "v2": {
        "intents": {
            "cancel": r"cancel|call off|do not ship",
            "return": r"return|send .*back",
            "where_is_order": r"where|track|not arrived|still waiting",
        },
        "order_id": r"\b(\d{4})\b",
    },
}


def extract(message, rules):
    text = message.lower()
    intent = next((intent for intent, pattern in rules["intents"].items() if re.search(pattern, text)), "other")
    order = re.search(rules["order_id"], text)
    return {"intent": intent, "order_id": order[1] if order else None}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open
    disable_nagle_algorithm = True  # or each reply waits 40 ms between its headers and its body

    def do_POST(self):
        try:
            message = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))["message"]
        except (ValueError, LookupError, TypeError):
            message = None
        if self.path != "/extract":
            self.reply(404, {"error": "post to /extract"})
        elif not self.is_authorised():
            self.reply(401, {"error": "a bearer token is required"})
        elif not isinstance(message, str):
            self.reply(400, {"error": "send a JSON object whose 'message' is text"})
        else:
            self.reply(200, {"result": extract(message, RULES[self.server.rules]), "rules": self.server.rules})

    def is_authorised(self):
        sent = self.headers.get("Authorization", "")
        return not self.server.token or hmac.compare_digest(sent.encode(), f"Bearer {self.server.token}".encode())

    def reply(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Keep the terminal for Nightgate's output."""


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # the default of 5 drops connections when many calls start at once

    def __init__(self, port, rules, token):
        super().__init__(("127.0.0.1", port), Handler)
        self.rules, self.token = rules, token


def main():
    parser = argparse.ArgumentParser(description="The tutorial's order intake service.")
    parser.add_argument("--port", type=int, default=8765, help="0 takes any free port")
    parser.add_argument("--rules", choices=RULES, default="v1")
    parser.add_argument("--require-token", action="store_true", help="accept only the bearer token in INTAKE_TOKEN")
    options = parser.parse_args()
    token = os.environ.get("INTAKE_TOKEN", "").strip() if options.require_token else None
    if token == "":
        parser.error("--require-token needs INTAKE_TOKEN in the environment")
    try:
        server = Server(options.port, options.rules, token)
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {options.port}: {error}")
    print(f"Serving rules {options.rules} at http://127.0.0.1:{server.server_port}/extract", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
