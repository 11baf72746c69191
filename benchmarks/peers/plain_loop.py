"""The alternative that local_models.py measures against: the transformers loop anyone would write.

    python plain_loop.py TASK.json REPLIES.json BATCH_SIZE

It imports nothing of eyechart, so it runs in any environment with torch, torchvision and transformers.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageTextToText, AutoProcessor


def main(task_file: str, replies_file: str, batch_size: str) -> None:
    task = json.loads(Path(task_file).read_text(encoding="utf-8"))
    # The same backend as eyechart's, so that both sides show the model the same pixels.
    images = AutoImageProcessor.from_pretrained(task["model"], backend=task["image_processor"]["backend"])
    processor = AutoProcessor.from_pretrained(task["model"], image_processor=images)
    processor.tokenizer.padding_side = "left"
    model = AutoModelForImageTextToText.from_pretrained(task["model"], dtype=task["dtype"]).to(task["device"])
    replies = []
    for start in range(0, len(task["calls"]), int(batch_size)):
        calls = task["calls"][start : start + int(batch_size)]
        chats = [
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
            for prompt, _ in calls
        ]
        inputs = processor(
            text=processor.apply_chat_template(chats, add_generation_prompt=True),
            images=[[Image.open(path).convert("RGB")] for _, path in calls],
            padding=True,
            return_tensors="pt",
            **task["preprocessing"],
        ).to(model.device, model.dtype)
        with torch.inference_mode():
            sequences = model.generate(**inputs, do_sample=False, max_new_tokens=task["max_tokens"])
        for tokens in sequences[:, inputs["input_ids"].shape[1] :].tolist():
            cut_off = processor.tokenizer.eos_token_id not in tokens
            replies.append([processor.decode(tokens, skip_special_tokens=True), cut_off])
    Path(replies_file).write_text(json.dumps(replies), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
