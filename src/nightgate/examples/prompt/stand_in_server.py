"""A stand-in for a model provider, so that the example runs offline. It is no model.

It speaks the OpenAI chat protocol, and picks the team whose words in the prompt's list are in the ticket. So editing
that list changes its answers. Its small model reads only the first team, unless the list has the heading "Teams:".
"""

import argparse
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(model, prompt):
    instructions, _, ticket = prompt.lower().rpartition("ticket:")
    teams = re.findall(r"^- (\w+): (.+)", instructions, re.MULTILINE)
    if model.endswith("small") and "teams:" not in instructions:
        teams = teams[:1]
    found = [team for team, words in teams if any(word.strip() in ticket for word in words.split(","))]
    return f"```json\n{json.dumps({'team': found[0]})}\n```" if found else "I cannot tell."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        text = answer(request["model"], messages[-1]["content"])
        read = sum(len(message["content"]) for message in messages)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": read // 4, "completion_tokens": len(text) // 4}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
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
    parser.add_argument("--port", type=int, default=8798)
    server = Server(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"The stand-in provider is at http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
