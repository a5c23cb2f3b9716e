"""A library's help desk: it ranks articles by the words they share with a question, and answers with the best one."""

import json
import math
import re
from collections import Counter
from pathlib import Path


def stems(text):
    return {word.removesuffix("s")[:5] for word in re.findall(r"[a-z]{3,}", text.lower())}


# Nightgate sees that this file is read, so editing an article calls the system again.
with (Path(__file__).parent / "data/articles.jsonl").open(encoding="utf-8") as lines:
    ARTICLES = {article["doc_id"]: article["text"] for article in map(json.loads, lines)}
STEMS = {doc_id: stems(text) for doc_id, text in ARTICLES.items()}
SPREAD = Counter(stem for found in STEMS.values() for stem in found)


def answer(request):
    asked = stems(request["question"])
    scores = {
        doc_id: math.fsum(math.log(len(ARTICLES) / SPREAD[stem]) for stem in asked & found)  # rare words count most
        for doc_id, found in STEMS.items()
    }
    best = sorted(scores, key=scores.get, reverse=True)[:5]
    return {
        "result": {"answer": ARTICLES[best[0]]},
        "retrieval": {"candidates": [{"doc_id": doc_id, "score": round(scores[doc_id], 3)} for doc_id in best]},
    }
