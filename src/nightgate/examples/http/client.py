"""Calls the service from Python, with the token in INTAKE_TOKEN. Use it as `callable: client:extract`."""

import json
import os
import urllib.request


def extract(case_input):
    url = os.environ.get("INTAKE_URL") or "http://127.0.0.1:8765/extract"
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("INTAKE_TOKEN", "").strip():
        headers["Authorization"] = f"Bearer {token}"
    request = urllib.request.Request(url, json.dumps(case_input).encode(), headers)
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)["result"]
