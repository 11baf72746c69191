"""Whether a plain transformers loop gives the replies that the engine recorded in the study `exam-1`.

That was recorded in bfloat16, where batching is likeliest to change a reply.
"""

from __future__ import annotations

import argparse
import json
import sys
from random import Random

from benchmarks.measure import ROOT, scratch, timed
from eyechart.core.verify import verify

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    study = verify(ROOT / "evidence/exam-1")
    own = [call for call in study.calls if call.model == f"hf:{MODEL}"]
    calls, registration = Random(0).sample(own, parser.parse_args().calls), study.registration
    asked = [
        [c.conversation.text, str(registration.folder / registration.image_file(c.case.images[0]))]
        for c in calls
    ]
    with scratch() as folder:
        task, replies = folder / "task.json", folder / "replies.json"
        task.write_text(
            json.dumps({**calls[0].arm.model.settings, "model": MODEL, "calls": asked}), encoding="utf-8"
        )
        timing = timed(sys.executable, ROOT / "benchmarks/peers/plain_loop.py", task, replies, 1)
        theirs = [reply for reply, _ in json.loads(replies.read_bytes())]
    differing = [
        (c.case.id, c.reply, reply) for c, reply in zip(calls, theirs) if c.reply.strip() != reply.strip()
    ]
    print(f"{len(calls) - len(differing)} of {len(calls)} are the same; the loop took {timing.cpu:.0f} CPU s")
    for each in differing:
        print(*map(ascii, each))


if __name__ == "__main__":
    main()
