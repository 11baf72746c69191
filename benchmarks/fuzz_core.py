"""Fuzz the verifier and the scorer: a mutated study must get a refusal or a score, and nothing else.

    python -m benchmarks.fuzz_core [--seconds 120] [--seed 0] [--keep DIR]
    python -m benchmarks.fuzz_core --seed 0 --only 1234 --keep DIR

Small studies of both formats are changed as bytes or as JSON. Most mutants then have their inner digests,
requests and journal chain mended, so that they reach the deep checks. A mutant depends only on the seed and
its number. Each distinct traceback is printed with the edits that caused it, and the exit status is then 1.
"""

import argparse
import copy
import json
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from eyechart.api import run
from eyechart.core.files import CALLS, END, INPUTS, MANIFEST, Files, digest, sha256
from eyechart.core.formats import read_plan
from eyechart.core.kinds import KINDS
from eyechart.core.protocols import IMPORT, PROTOCOLS
from eyechart.core.records import Arm, Example, Image, Model, Prompt, Target
from eyechart.core.verify import names_of, read_registration
from eyechart.errors import EyechartError
from eyechart.store.journal import JOURNAL, Journal, begin_journal
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.progress import Progress
from eyechart.store.writing import call_record, encode, plan_of, seal
from eyechart.summary.export import score_json
from eyechart.summary.results import call_row
from eyechart.summary.score import Score
from tests.support.observers import Told, observer
from tests.support.studies import make_registration, make_study, right_answer, tiny_png

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/format-1"
HANG_SECONDS = 30  # of processor time; the core allows a pattern 5 on one reply
LISTINGS = {INPUTS: "cases", CALLS: "calls"}

CASES = [
    {"kind": "count", "answer": 3, "factors": {"count": 3}, "lures": {"fewer": [2]}, "pair": "p"},
    {"kind": "count", "answer": 4, "factors": {"count": 4}, "pair": "p", "cluster": "c"},
    {"kind": "count", "answer": 3, "image": None, "of": "case-0"},
    {"kind": "number", "answer": 1.5, "tolerance": "2%", "lures": {"double": [3]}},
    {"kind": "time", "answer": "3:45", "tolerance": "5", "lures": {"swapped": ["9:15"]}},
    {"kind": "yes_no", "answer": "yes", "cluster": "c"},
    {"kind": "choice", "options": ["left", "right"], "answer": "left", "lures": {"other": ["right"]}},
    {"kind": "letter", "options": ["cat", "dog"], "answer": "B", "probe": "other"},
    {"kind": "text", "answer": "STOP", "lures": {"near": ["SHOP"]}},
    {"kind": "vqa", "answer": ["pear", "pear", "apple", "pear"]},
    {"kind": "regex", "checks": [{"label": "a cat", "pattern": "cat", "must": True}]},
    {"kind": "labels", "options": ["sure", "terse"], "image": None},
    {"kind": "contains", "answer": "BK-5", "accepted": ["BK5"]},
    {"kind": "date", "answer": "2026-03-04", "options": ["day-first"]},
    {"kind": "box", "answer": [0.1, 0.1, 0.5, 0.5], "tolerance": "0.4", "coordinates": "xy-1"},
    {"kind": "point", "answer": [0, 0, 1, 1], "coordinates": "pixels", "lures": {"near": ["(1, 2)"]}},
    {"kind": "amount", "answer": "12.5 €", "tolerance": "1%"},
    {"kind": "time_of_day", "answer": "21:30"},
    {"kind": "boxes", "answer": [[0.1, 0.1, 0.5, 0.5]], "coordinates": "xy-1"},
    {"kind": "json", "targets": (Target("items", 1, field="of.#"), Target("count", 1, field="of.0.n"))},
    {"kind": "json", "targets": (Target("json", True, field="sure"), Target("count", 1, field="terse"))},
]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 10**6, 2**63, 10**400, 0.5, -0.0, 1e308),
    *("", " ", "x", "0", "\0", "\ud800", "\ue000", "é²", "a" * 20_000, "../x", "{question}", "{0}", "%s"),
    *("(", "(?P<a", "\\9", "\\g<x>", ".*", "1e99", "9" * 5000, "all", "blind", "length", "<think>"),
    *([], [None], [[]], [{}], [""], ["a", "a"], [1, 2], {}, {"": None}, {"a": {}}, {"a": []}, {"a": [[]]}),
    *KINDS,
    *PROTOCOLS,
]
# Optional keys that the unchanged studies may lack.
KEYS = [
    *("answer", "body_base64", "cases", "checks", "cluster", "code", "control", "derived", "error"),
    *("examples", "factors", "field", "fields", "format", "generation", "imported", "key", "lures", "must"),
    *("of", "options", "origin", "pair", "parent", "preregistration", "reasoning", "request_sha256"),
    *("requires", "schema", "size", "starts", "system", "timing", "tolerance"),
    *("accepted", "batch", "calls", "coordinates", "difficulty", "guess", "ladder", "level", "round_size"),
]
BYTES = [
    b"\n",
    b"\r\n",
    b",",
    b'"',
    b"\\",
    b"\0",
    b"\xff",
    b"[" * 5000,
    b"]}\n",
    b"NaN",
    b"1e999",
    b"9" * 5000,
]


def body_for(protocol, text):
    """A response body of this protocol that holds the reply, with reasoning and usage."""
    usage = dict.fromkeys(("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens"), 5)
    message = {"content": text, "reasoning": "Hm."}
    output = [
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": text}]},
    ]
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    candidate = {"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": text}]}}
    own = {
        "openai-chat": {"choices": [{"message": message, "finish_reason": "stop"}]},
        "openai-responses": {"status": "completed", "output": output},
        "anthropic-messages": {"content": blocks, "stop_reason": "end_turn"},
        "gemini": {"candidates": [{**candidate, "finishReason": "STOP"}], "modelVersion": "m"},
    }
    plain = {"text": f"<think>Hm.</think>{text}", "finish_reason": "stop"}
    return {"model": "m", "usage": usage, **own.get(protocol.partition("/")[0], plain)}


def reply(case, arm, rep):
    """A mixture of right and wrong replies."""
    target = case.targets[0]
    wrong = str(next(iter(target.lures.values()))[0]) if target.lures else '{"sure": true, "terse": false}'
    return body_for(arm.model.protocol.name, wrong if target.lures or rep else right_answer(case, arm, rep))


def make_originals(folder):
    """The folders of the studies to mutate."""
    shown = Image(f"{sha256(tiny_png(7))}.png")
    several = {"kind": "count", "answer": 2, "image": [7, 8]}
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    rich = Prompt("Look. {question}", True, "Be brief.", [Example((shown, "How many?"), "1")], schema)
    run(probes=[Told()], adaptive=True, n=32, models=[observer(5)], output=folder / "adaptive")
    yield folder / "adaptive"
    for number, (name, protocol) in enumerate(PROTOCOLS.items()):
        if protocol is IMPORT:
            continue
        path = "generate/m" if name.startswith("sie") else "models/m:generateContent"
        settings = {"url": f"http://127.0.0.1/{path}", "fields": {"temperature": 0, "text": {"type": "a"}}}
        cases, prompts = [CASES[0], *CASES[1 + number % 3 :: 3]], ["default"]
        if name.endswith("/2"):
            cases.append(several if name == "sie/2" else {**several, "system": "Count."})
            prompts = prompts if name == "sie/2" else [rich]
        models = [Model("any:m", protocol, settings)]
        yield make_study(folder / name.replace("/", "-"), cases, reply, models=models, prompts=prompts)
    yield make_study(folder / "kinds", CASES, reply, models=["python:a", "python:b"], reps=2)
    yield _import(folder / "import")
    yield _journal(folder / "journal")
    for inputs in sorted(FIXTURES.glob(f"**/{INPUTS}")):
        study = inputs.parents[1]
        yield shutil.copytree(study, folder / f"old-{study.parent.name}")


def _planned(folder, model, **header):
    registration = make_registration(folder, CASES[:4], **header)
    return plan_of(registration, [Arm(model, "toy", registration.sources["toy"].prompts["default"])])


def _import(folder):
    columns = {role: role for role in ("reply", "ending", "reasoning", "served", "input_tokens", "error")}
    plan = _planned(folder, Model("any:m", IMPORT, columns), imported={"source": "a log"})
    row = {"reply": "3", "ending": "stop", "reasoning": "Hm.", "served": "m", "input_tokens": 5}
    seal(folder, plan, (encode(call_record(call, {"row": row})) for call in plan.schedule.calls()), {})
    return folder


def _journal(folder):
    plan = _planned(folder, Model("python:m", PROTOCOLS["local/2"], {}))
    begin_journal(plan)
    for replied in (False, True):
        journal = Journal(plan.schedule.registration, Progress)
        journal.open({"started_at": "2027-01-01T00:00:00Z"})
        for call in list(plan.schedule.calls())[:3]:
            response = {"status": 200, "body": reply(call.case, call.arm, 0)} if replied else None
            failures = [] if replied else [{"error": "timed out"}]
            journal.write("call", call_record(call, response, failures=failures))
        journal.close()
    return folder


def parsed(name, data):
    return [*map(json.loads, data.splitlines())] if name == JOURNAL else json.loads(data)


def dumped(value):
    return json.dumps(value, separators=(",", ":")).encode()


def unparsed(name, value, *, listing):
    """In the file's own layout, where the value still has the shape for that."""
    if name == JOURNAL:
        return b"".join(dumped(line) + b"\n" for line in value)
    key = LISTINGS.get(name)
    if not (listing and key and isinstance(value.get(key), list)):
        return dumped(value)
    header = dumped({**{k: v for k, v in value.items() if k != key}, key: []})[:-2]
    return b"\n".join(filter(None, [header, b",\n".join(map(dumped, value[key])), END]))


def places(value, path=()):
    """The path of everything in a JSON value, with the list or object that holds it."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key), value
        yield from places(item, (*path, key))


def edit_json(rng, document):
    """Change one place, and say how. A key that occurs once is as likely as one that every record has."""
    every, alike = list(places(document)), {}
    for path, holder in every:
        shape = (path[0], path[-1]) if path[0] == "rules" else path
        alike.setdefault(tuple(key for key in shape if isinstance(key, str)), []).append((path, holder))
    path, holder = rng.choice(rng.choice(list(alike.values())))
    key, how = path[-1], rng.choices(["set", "copy", "delete", "add", "wrap"], [8, 3, 2, 3, 1])[0]
    value = copy.deepcopy(rng.choice(VALUES))
    if how == "delete":
        del holder[key]
        return f"deleted {list(path)}"
    if how == "copy":  # from a place with the same key, if there is another
        other, source = rng.choice([e for e in every if e[0][-1] == key and e[0] != path] or every)
        value = copy.deepcopy(source[other[-1]])
    elif how == "wrap":
        value = holder[key]
        for _ in range(rng.choice([1, 1, 200])):
            value = [value]
    elif how == "add" and isinstance(holder, list):
        holder.insert(key, value := copy.deepcopy(holder[key]))
    elif how == "add":
        key = rng.choice(KEYS)
    holder[key] = value
    return f"{how} {[*path[:-1], key]} = {ascii(value)[:80]}"


def edit_bytes(rng, data):
    start = rng.randrange(len(data) + 1)
    end = rng.choice([start, start + 1, start + rng.randrange(200), len(data)])
    new = rng.choice([b"", rng.randbytes(1), rng.choice(BYTES), data[start:end] * 2])
    return data[:start] + new + data[end:], f"bytes {start} to {end} = {new[:40]!r}"


def mutate(rng, folder):
    """Change the study, and return a line for each edit."""
    names = [name for name in (INPUTS, CALLS, MANIFEST, JOURNAL) if (folder / name).exists()]
    listing, edits = (folder / INPUTS).read_bytes().endswith(b"\n" + END), []
    as_bytes = rng.random() < 0.2
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        name = rng.choice([INPUTS, *names])
        data = (folder / name).read_bytes()
        if as_bytes:
            data, edit = edit_bytes(rng, data)
        else:
            edit = edit_json(rng, document := parsed(name, data))
            data = unparsed(name, document, listing=listing)
        (folder / name).write_bytes(data)
        edits.append(f"{name}: {edit}")
    if rng.random() < 0.9:
        with suppress(Exception):  # what is too broken to mend is tried as it is
            if listing:
                mend(folder, requests=rng.random() < 0.8)
            else:
                mend_caption_vqa(folder)
            edits.append("digests mended")
    return edits


def mend(folder, *, requests):
    """Recompute the digests inside the study, and perhaps each request, as a forger would."""
    name = JOURNAL if (folder / JOURNAL).exists() else CALLS
    calls = parsed(name, (folder / name).read_bytes())
    header = calls[0] if name == JOURNAL else json.loads((folder / MANIFEST).read_bytes())
    header["plan"]["registration"] = pin = f"sha256:{sha256((folder / INPUTS).read_bytes())}"
    records = [line.get("call", line) for line in calls[1:]] if name == JOURNAL else calls["calls"]
    plan = None
    with suppress(Exception):
        plan = requests and read_plan(read_registration(Files(folder)), header["plan"], header["format"])
    for record in records:
        with suppress(Exception):
            _, call = plan.schedule.find(*names_of(record))
            record.update({key: getattr(call, key) for key in ("request", "key") if record.get(key)})
        mend_record(record)
    if name == JOURNAL:
        for before, line in zip(calls, calls[1:]):
            line.update({"previous": sha256(dumped(before) + b"\n")} if "previous" in line else {})
    else:
        calls["plan_sha256"] = digest(header["plan"])
    (folder / name).write_bytes(data := unparsed(name, calls, listing=True))
    if name == CALLS:
        header["files"] = {INPUTS: pin, CALLS: f"sha256:{sha256(data)}"}
        (folder / MANIFEST).write_bytes(dumped(header))


def mend_record(record):
    for part in ("request", "response"):
        if isinstance(record, dict) and f"{part}_sha256" in record:
            record[f"{part}_sha256"] = digest(record.get(part))


def mend_caption_vqa(folder):
    manifest, calls = (json.loads((folder / name).read_bytes()) for name in (MANIFEST, CALLS))
    manifest["inputs_sha256"] = sha256((folder / INPUTS).read_bytes())
    (folder / MANIFEST).write_bytes(dumped(manifest))
    for record in calls["calls"]:
        mend_record(record)
    (folder / CALLS).write_bytes(dumped(calls))


class Hang(BaseException):
    """Not an Exception, so that the code under test cannot turn it into a refusal."""


def _stop(*_):
    raise Hang(f"no result after {HANG_SECONDS} seconds")


def outcome(folder):
    """`scored` or `refused`. Anything that this raises is a finding."""
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        study = verify_folder(folder)
        score = Score(study, code=sorted(FIXTURES.glob("*/*.py")))
        json.dumps([score_json(score), *map(call_row, score.scored)], allow_nan=False)
        list(stored_calls(study))
    except EyechartError as error:
        str(error)
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "scored"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, action="append", metavar="N", help="these mutants; repeatable")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the first mutant of each finding here")
    args = parser.parse_args()
    signal.signal(signal.SIGPROF, _stop)
    counts, findings = Counter(), set()
    with tempfile.TemporaryDirectory() as scratch:
        originals = list(make_originals(Path(scratch) / "originals"))
        if refused := [each.name for each in originals if outcome(each) != "scored"]:
            sys.exit(f"refused before any mutation: {', '.join(refused)}")
        texts = {each: {path: path.read_bytes() for path in each.glob("**/*.json*")} for each in originals}
        deadline = time.monotonic() + args.seconds
        for number in args.only or range(sys.maxsize):
            if time.monotonic() > deadline:
                break
            rng = random.Random(f"{args.seed}/{number}")
            edits = mutate(rng, folder := rng.choice(originals))
            try:
                counts[outcome(folder)] += 1
            except (Exception, Hang) as error:
                counts["failed"] += 1
                frames = [f for f in traceback.extract_tb(error.__traceback__) if "/eyechart/" in f.filename]
                where = type(error), *((frame.filename, frame.lineno) for frame in frames[-1:])
                if where not in findings:
                    findings.add(where)
                    print(f"\nmutant {number}, of {folder.name}", *edits, sep="\n  ")
                    print(*traceback.format_list(frames[-3:]), ascii(error)[:300], sep="", flush=True)
                    if args.keep:
                        shutil.copytree(folder, args.keep / f"{args.seed}-{number}", dirs_exist_ok=True)
            for path, data in texts[folder].items():
                path.write_bytes(data)
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("refused", "scored", "failed"))
    print(
        f"\n{sum(counts.values()):,} mutants of {len(originals)} studies: {tally}; {len(findings)} distinct"
    )
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
