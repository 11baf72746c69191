"""A plain script that loads a Chat Completions study whole, and makes the checks that `eyechart score` makes.

It borrows eyechart's reader, so that both sides read replies by the same rules at the same speed.

    python -m benchmarks.peers.plain_score STUDY
"""

import hashlib
import json
import sys
from pathlib import Path

from eyechart.scoring.checks import check_problem
from eyechart.scoring.guard import Item, judge_replies


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())


def no_repeats(pairs: list) -> dict:
    found = dict(pairs)
    assert len(found) == len(pairs)
    return found


def load(name: str) -> dict:
    data = (folder / name).read_bytes()
    assert manifest["files"][name] == f"sha256:{sha256(data)}"
    return json.loads(data, object_pairs_hook=no_repeats)


folder = Path(sys.argv[1]).resolve()
manifest = json.loads((folder / "manifest.json").read_bytes())
inputs, recorded = load("inputs/inputs.json"), load("calls.json")
assert recorded["plan_sha256"] == digest(manifest["plan"])

cases = {case["id"]: case for case in inputs["cases"]}
assert len(cases) == len(inputs["cases"])
assert not any(map(check_problem, cases.values()))
for image in {case["image"] for case in cases.values()}:
    path = (folder / "inputs/images" / image).resolve()
    assert path.is_relative_to(folder)
    assert sha256(path.read_bytes()) == image[:64]

planned = [
    (case["id"], arm["model"], arm["prompt"], rep)
    for case in cases.values()
    for arm in manifest["plan"]["arms"]
    for rep in range(arm["reps"])
]
assert planned == [(call["case"], call["model"], call["prompt"], call["rep"]) for call in recorded["calls"]]

items = []
for call in recorded["calls"]:
    assert (digest(call["request"]), digest(call["response"])) == (
        call["request_sha256"],
        call["response_sha256"],
    )
    case = cases[call["case"]]
    template = inputs["probes"][case["probe"]]["prompts"][call["prompt"]]["template"]
    [message] = call["request"]["body"]["messages"]
    parts = {part["type"]: part for part in message["content"]}
    assert parts["text"]["text"] == template.replace("{question}", case["question"])
    assert parts["image_url"]["image_url"]["url"].endswith(case["image"][:64])
    choice = call["response"]["body"]["choices"][0]
    items.append(
        Item(case, parts["text"]["text"], choice["message"]["content"], choice["finish_reason"] == "length")
    )

correct = sum(verdict.correct for verdict in judge_replies(inputs["rules"], items))
print(f"{correct} of {len(items)} answers matched")
