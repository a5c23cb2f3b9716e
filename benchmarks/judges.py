"""How fully judging uses its concurrency, and what correction by labels gains.

python benchmarks/judges.py [throughput | correction]
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from aiohttp import web

from nightgate.stats.correction import corrected_interval
from nightgate.stats.means import mean_interval

JUDGMENTS, IN_FLIGHT, DELAY_S = 5000, 32, 0.2
CASES, LABELLED, RATE, SUITES = 1000, 0.1, 0.75, 2000


async def throughput() -> None:
    """One cold run. The system answers at once, so that the judge is what it waits for."""
    calls, reply = [], {"choices": [{"message": {"content": '{"reason": "", "pass": true}'}, "finish_reason": "stop"}]}

    async def answer(request: web.Request) -> web.Response:
        return web.json_response(await request.json())

    async def judge(request: web.Request) -> web.Response:
        started = time.monotonic()
        await request.read()
        await asyncio.sleep(DELAY_S)
        calls.append((started, time.monotonic()))
        return web.json_response(reply)

    app = web.Application()
    app.add_routes([web.post("/answer", answer), web.post("/v1/chat/completions", judge)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    evaluator = {"type": "rubric_judge", "criterion": "good", "provider": "openai_compatible", "model": "any"}
    project = {
        "project": "throughput",
        "dataset": "cases.jsonl",
        "system": {"http": {"url": f"{url}/answer", "version": "v1"}},
        "evaluators": [evaluator | {"base_url": f"{url}/v1", "rubric_text": "The output repeats the input."}],
        "concurrency": {"judge": IN_FLIGHT},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nightgate.yaml").write_text(json.dumps(project))
        Path(folder, "cases.jsonl").write_text("".join(f'{{"input": {{"n": {n}}}}}\n' for n in range(JUDGMENTS)))
        started = time.monotonic()
        command = [sys.executable, "-m", "nightgate", "run", "--no-gate", "--json"]
        process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=asyncio.subprocess.PIPE)
        result = json.loads((await process.communicate())[0])
        whole = time.monotonic() - started
    await runner.cleanup()
    assert result["metrics"][0]["n_observed"] == len(calls) == JUDGMENTS
    ideal, judging = JUDGMENTS * DELAY_S / IN_FLIGHT, calls[-1][1] - calls[0][0]
    print(f"{JUDGMENTS:,} judgments, {IN_FLIGHT} in flight, {DELAY_S} s each: at best {ideal:.2f} s")
    print(
        f"judging {judging:.2f} s ({judging / ideal - 1:+.1%}), whole command {whole:.2f} s ({whole / ideal - 1:+.1%})"
    )
    print(f"CPU time of the command: {sum(os.times()[2:4]):.1f} s")


def correction() -> None:
    rng = np.random.default_rng(0)
    judges = {
        "is wrong 5% of the time": lambda truth: np.where(rng.random(CASES) < 0.05, 1 - truth, truth),
        "is wrong 20% of the time": lambda truth: np.where(rng.random(CASES) < 0.2, 1 - truth, truth),
        "passes everything": np.ones_like,
    }
    for name, verdicts_on in judges.items():
        corrected, alone = [], []
        for _ in range(SUITES):
            truth, drawn = (rng.random(CASES) < RATE).astype(float), rng.random(CASES) < LABELLED
            verdicts = verdicts_on(truth)
            corrected.append(corrected_interval(verdicts, verdicts, truth, drawn, LABELLED, 0.95)[1])
            alone.append(mean_interval(truth[drawn], truth[drawn], (0, 1), 0.95))
        covered = np.mean([lower <= RATE <= upper for lower, upper in corrected])
        widths = f"{np.diff(corrected).mean():.3f} against {np.diff(alone).mean():.3f} for the labels alone"
        print(f"A judge that {name}: covers {covered:.1%}, width {widths}")


if __name__ == "__main__":
    if "correction" not in sys.argv:
        asyncio.run(throughput())
    if "throughput" not in sys.argv:
        correction()
