"""The same calls in Inspect AI, with its display, live log and image logging turned off.

python inspect_task.py CASES.jsonl URL CONCURRENCY LOGS
"""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import match
from inspect_ai.solver import generate

cases, url, concurrency, logs = sys.argv[1:]
samples = [
    Sample(
        input=[
            ChatMessageUser(content=[ContentImage(image=case["image"]), ContentText(text=case["question"])])
        ],
        target=str(case["answer"]),
    )
    for case in map(json.loads, Path(cases).read_text(encoding="utf-8").splitlines())
]
[log] = eval(
    Task(dataset=samples, solver=generate(), scorer=match(numeric=True)),
    model="openai-api/loopback/stand-in",
    model_base_url=url,
    model_args={"api_key": "none"},
    max_connections=int(concurrency),
    display="none",
    log_dir=logs,
    log_realtime=False,
    log_images=False,
    log_buffer=len(samples),
)
sys.exit(log.status != "success")
