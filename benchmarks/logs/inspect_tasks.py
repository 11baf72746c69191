"""Four shapes of Inspect AI task. It runs beside cases.jsonl, and takes the server's URL."""

import json
import os
import sys
from pathlib import Path

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import choice, f1, includes, match
from inspect_ai.solver import generate, multiple_choice, system_message


def samples(lettered: bool = False) -> list[Sample]:
    return [
        Sample(
            [
                ChatMessageUser(
                    content=[ContentImage(image=case["image"]), ContentText(text=case["question"])]
                )
            ],
            id=case["id"],
            target="ABCD"[int(case["answer"]) - 1] if lettered else case["answer"],
            choices=list("1234") if lettered else None,
            metadata={"many": int(case["answer"]) > 2, "file": case["image"]},
        )
        for case in map(json.loads, Path("cases.jsonl").read_text(encoding="utf-8").splitlines())
    ]


TASKS = {
    "match.eval": Task(samples(), solver=[system_message("Be brief."), generate()], scorer=match()),
    "choice.eval": Task(samples(lettered=True), solver=multiple_choice(), scorer=choice()),
    "epochs.json": Task(samples(), scorer=[includes(), f1()], epochs=Epochs(2, "max")),
    "errored.eval": Task(samples(), scorer=match(), fail_on_error=False),
}
os.environ["LOOPBACK_API_KEY"] = "key-that-must-not-be-kept"
for name, task in TASKS.items():
    model = f"openai-api/loopback/{'failing' if 'errored' in name else 'stand-in'}"
    form = name.partition(".")[2]
    [log] = eval(
        task, model=model, model_base_url=sys.argv[1], display="none", log_dir="logs", log_format=form
    )
    os.renames(log.location, f"out/{name}")

# Tracebacks name folders of the machine.
log = read_eval_log("out/errored.eval")
for sample in log.samples:
    for holder in (sample.error, *sample.events, *(getattr(event, "error", None) for event in sample.events)):
        if getattr(holder, "traceback", None):
            holder.traceback = holder.traceback_ansi = "removed"
os.remove("out/errored.eval")
write_eval_log(log, "out/errored.eval")
