"""Real input: BANKING77's test messages through two versions of a classifier that is served over HTTP.

Usage: banking77.py FOLDER, where FOLDER holds train.csv and test.csv (Casanueva et al. 2020, CC BY 4.0).
"""

import csv
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from harness import NIGHTGATE, scratch, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

MODELS = {
    "bayes": make_pipeline(TfidfVectorizer(), MultinomialNB()),
    "svm": make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)),
}


class Classifier(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        body = json.dumps({"intent": str(MODELS[self.path[1:]].predict([message])[0])}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return zip(*((row["text"], row["category"]) for row in csv.DictReader(file)), strict=True)


def main(data):
    messages, intents = read(data / "test.csv")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Classifier)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with scratch() as folder:
        (folder / "release.yaml").write_text("rules: [{id: floor, metric: accuracy, min: 0.85}]")
        (folder / "compare.yaml").write_text("rules: [{id: better, metric: accuracy, kind: superiority}]")
        for version, model in MODELS.items():
            model.fit(*read(data / "train.csv"))
            project = {
                "project": "banking77",
                "dataset": {
                    "path": str(data / "test.csv"),
                    "input": {"message": "text"},
                    "expected": {"intent": "category"},
                },
                "system": {"version": version, "http": {"url": f"http://127.0.0.1:{server.server_port}/{version}"}},
                "evaluators": [{"type": "exact_match", "criterion": "accuracy", "field": "intent"}],
            }
            (folder / "nightgate.yaml").write_text(yaml.safe_dump(project))
            run = timed([NIGHTGATE, "run"], folder, codes=(0, 1, 3))
            metric = json.loads(timed([NIGHTGATE, "inspect", "--json"], folder, codes=(0,)).output)["metrics"][0]
            independent = accuracy_score(intents, model.predict(messages))
            print(
                f"{run.output}{run.seconds:.1f} s; {metric['estimate']:.6f} against scikit-learn's {independent:.6f}\n"
            )
            assert metric["n_observed"] == len(messages)
            assert abs(metric["estimate"] - independent) < 1e-12
        print(timed([NIGHTGATE, "compare", "latest", "latest~1", "--policy", "compare.yaml"], folder, (0, 1, 3)).output)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
