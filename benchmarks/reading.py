"""How well and how fast today's rules read real replies: `python -m benchmarks.reading [FOLDER]`.

The folder holds `labelled.jsonl` and `published.jsonl.gz`, which are other people's and are not shipped.
"""

from __future__ import annotations

import gzip
import json
import sys
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

from scipy.stats import binomtest

from eyechart.core.kinds import KINDS
from eyechart.core.records import Target
from eyechart.core.score import read_reply
from eyechart.rules import released_rules

RULES = released_rules()
# No reply of these models was seen while english/3 was written. english/2 was tuned on the Checkup's.
HELD_OUT = {
    "BLINK": ("GPT4V", "GPT4Turbo"),
    "Checkup": (
        "Gemini 2.5 Pro Preview",
        "Gemini 2.0 Flash Lite",
        "Gemma 3 27b",
        "OpenAI O1",
        "GPT-4.1 Mini",
    ),
}
# By model and question, the option that a reply chose. They are model-labelled, for a random 240.
LABELS = json.loads(Path(__file__).with_name("reading_labels.json").read_bytes())


def read(row):
    return read_reply(RULES, row["kind"], row["question"], tuple(row["options"] or ()), row["reply"], False)


def share(count, rows):
    low, high = binomtest(count, rows).proportion_ci(method="wilson")
    return f"{count} ({count / rows:.1%}, {low:.1%} to {high:.1%})"


def errors(name, rows):
    misread = [value for row in rows if (value := read(row).value) != row["read"]]
    missed = misread.count(None)
    wrong = share(len(misread) - missed, len(rows))
    print(f"{name}: {len(rows)} replies, wrong value {wrong}, missed {share(missed, len(rows))}")


def is_correct(row, value):
    kind = row["kind"]
    answer = row["answer"] if kind == "letter" else float(row["answer"])
    return value is not None and KINDS[kind].check(Target(kind, answer), value, {})


def accuracies(rows):
    by_model = defaultdict(list)
    for row in rows:
        by_model[row["source"], row["model"]].append((row, read(row)))
    print("| Source | Model | Replies | Published | eyechart | Unreadable | From prose |")
    for (source, model), pairs in sorted(by_model.items()):
        counts = (
            sum(bool(row["their_correct"]) for row, _ in pairs),
            sum(is_correct(row, found.value) for row, found in pairs),
            sum(found.value is None and not found.outside for _, found in pairs),
            sum(found.value is not None and found.prose for _, found in pairs),
        )
        shares = " | ".join(f"{count / len(pairs):.1%}" for count in counts)
        print(f"| {source} | {model} | {len(pairs):,} | {shares} |")


def milliseconds(rows):
    start = time.process_time()
    for row in rows:
        read(row)
    return 1000 * (time.process_time() - start) / len(rows)


def long_replies(rows):
    """Real reasoning joined to 20 KB, with no stated answer, so that every step is taken."""
    text = "\n\n".join(row["reply"] for row in rows if "cot" in row["model"])
    text = text.replace("nswer", "").replace("boxed", "").replace("orrect", "")
    for kind in RULES["kinds"]:
        asked = {"kind": kind, "question": "Which is it?", "options": ["red", "green"]}
        long = [{**asked, "reply": text[start : start + 20_000]} for start in range(0, 400_000, 20_000)]
        milliseconds(long[:2])  # compiles the patterns
        print(f"20 KB as {kind}: {milliseconds(long):.1f} ms")


def main(folder):
    with (folder / "labelled.jsonl").open(encoding="utf-8") as file:
        labelled = list(map(json.loads, file))
    with gzip.open(folder / "published.jsonl.gz", "rt", encoding="utf-8") as file:
        published = list(map(json.loads, file))
    print(f"rules: {len(json.dumps(RULES, ensure_ascii=False, separators=(',', ':')).encode()):,} bytes")
    print(f"mean over the published set: {milliseconds(published):.2f} ms")
    long_replies(published)
    errors("tuned on", [row for row in labelled if row["model"] not in chain(*HELD_OUT.values())])
    for name, models in HELD_OUT.items():
        errors(f"held out, {name}", [row for row in labelled if row["model"] in models])
    sample = (row for row in published if row["qid"] in LABELS.get(row["model"], ()))
    errors(
        "held out, BLINK, new sample", [{**row, "read": LABELS[row["model"]][row["qid"]]} for row in sample]
    )
    accuracies(published)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared/data/real-replies")
