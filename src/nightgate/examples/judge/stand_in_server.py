"""A stand-in for a model provider, so that the example runs offline. It is no model, and ignores the rubric.

It speaks the OpenAI chat protocol, and passes an output that holds every expected fact word for word.
"""

import argparse
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def verdict(message):
    sections = {name: text for name, _, text in re.findall(r"<(\w+)-(\w+)>\n(.*?)\n</\1-\2>", message, re.DOTALL)}
    facts = json.loads(sections.get("expected", "{}")).get("facts", [])
    lacking = [fact for fact in facts if fact.lower() not in sections["output"].lower()]
    return {"reason": f"It leaves out: {', '.join(lacking)}." if lacking else "It has every fact.", "pass": not lacking}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": json.dumps(verdict(request["messages"][-1]["content"]))}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # the default of 5 drops connections when many calls start at once


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8799)
    server = Server(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"The stand-in provider is at http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
