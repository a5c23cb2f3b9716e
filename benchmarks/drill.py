"""Kill 2,000-case runs at seeded random moments, against a service that fails a tenth of its calls.

Usage: drill.py [KILLS] [SEED]. Suites go alternately through HTTP and through a callable that calls the service.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import yaml
from harness import NIGHTGATE, scratch, timed, write_project
from service import extract

CASES, IN_FLIGHT, KILLS_PER_SUITE = 2000, 8, 10
CLIENT = """import json, urllib.error, urllib.request
def answer(case):
    for attempt in range(9):
        try:
            return json.load(urllib.request.urlopen({url!r}, json.dumps(case).encode()))["result"]
        except urllib.error.HTTPError:
            pass
"""


class Flaky(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        time.sleep(0.005)
        fails = self.server.chance.random() < 0.1
        if not fails:
            self.server.answered.append(message)
        wrong = {"intent": "other"} if zlib.crc32(message.encode()) % 9 == 0 else {}
        body = json.dumps({"result": extract(message) | wrong}).encode()
        self.send_response(503 if fails else 200)
        self.send_header("content-length", str(len(body)))
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        """Clients die on purpose here."""


def prepare(folder, url, through_callable):
    write_project(folder, CASES, url, IN_FLIGHT)
    project = yaml.safe_load((folder / "oloproof.yaml").read_text())
    project["system"]["http"]["retries"] = 8
    if through_callable:
        project["system"] = {"callable": "client:answer"}
        (folder / "client.py").write_text(CLIENT.format(url=url))
    (folder / "oloproof.yaml").write_text(yaml.safe_dump(project))


def final_metrics(folder):
    timed([NIGHTGATE, "run"], folder)
    metrics = json.loads(timed([NIGHTGATE, "gate", "--json"], folder).output.partition("\nReused")[0])["metrics"]
    return [metric for metric in metrics if metric["id"] != "first_attempt_ok"]


def kill_once(folder, service, chance):
    """At a random time from the start, or after a random number of answers. Gives the signal and the time to exit."""
    number = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    deadline = time.monotonic() + (chance.uniform(0.2, 2) if chance.random() < 0.25 else 60)
    target = len(service.answered) + chance.randrange(1, 180)
    process = subprocess.Popen(
        [NIGHTGATE, "run"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )
    while time.monotonic() < deadline and len(service.answered) < target and process.poll() is None:
        time.sleep(0.002)
    workers, sent = psutil.Process(process.pid).children(recursive=True), time.monotonic()
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    _, errors = process.communicate(timeout=30)
    seconds = time.monotonic() - sent
    assert process.returncode == (-number if number == signal.SIGKILL else 5), (process.returncode, errors)
    assert b"Traceback" not in errors, errors
    alive = psutil.wait_procs(workers, timeout=3)[1]
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE], "a worker was left behind"
    runs = json.loads(timed([NIGHTGATE, "runs", "--json"], folder).output)["runs"]
    assert all(run["status"] == "CANCELLED" for run in runs)
    if runs:
        timed([NIGHTGATE, "gate", runs[0]["run_id"]], folder, codes=(5,))
    return number.name, seconds


def main(kills=50, seed=1):
    chance, service = random.Random(seed), Service(("127.0.0.1", 0), Flaky)
    service.chance, service.answered = random.Random(seed), []
    threading.Thread(target=service.serve_forever, daemon=True).start()
    url, sent, slowest, most_repeated = f"http://127.0.0.1:{service.server_port}", Counter(), 0, 0
    with scratch() as folder:
        folder /= "project"
        prepare(folder, url, False)
        undisturbed = final_metrics(folder)
        for suite in range(kills // KILLS_PER_SUITE):
            prepare(folder, url, suite % 2)
            service.answered = []
            for number in range(1, KILLS_PER_SUITE + 1):
                name, seconds = kill_once(folder, service, chance)
                sent[name], slowest = sent[name] + 1, max(slowest, seconds)
                assert len(service.answered) - len(set(service.answered)) <= IN_FLIGHT * number
            assert final_metrics(folder) == undisturbed
            most_repeated = max(most_repeated, len(service.answered) - CASES)
            assert most_repeated <= IN_FLIGHT * KILLS_PER_SUITE
    print(f"{dict(sent)}: every store opened, no worker was left, and the final metrics were the undisturbed run's.")
    print(f"At most {most_repeated} calls were repeated in {KILLS_PER_SUITE} kills at {IN_FLIGHT} in flight.")
    print(f"The slowest exit took {slowest:.1f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
