"""Two stand-in models that read the receipts of examples/receipts.py, each with sight of a known limit."""

import csv
import io
import json
from datetime import date
from functools import cache

import numpy as np
from PIL import Image

SMALLEST_PRINT = {"gpt-5.4-mini": 12, "claude-haiku-4-5": 20}
SIZE = 384, 384  # of a receipt as it is drawn


class Readers:
    """A handler for StandIn. It knows a degraded picture by the clean one that is most like it."""

    def __init__(self, folder):
        """`folder` holds the true table and its pictures."""
        with (folder / "receipts.csv").open(encoding="utf-8") as file:
            self.rows = {(row["image"], row["question"]): row for row in csv.DictReader(file)}
        self.names = sorted({name for name, _ in self.rows})
        self.clean = np.array([_shape((folder / name).read_bytes()) for name in self.names])
        self.drifted = False  # whether the models now misread every total

    def __call__(self, call):
        likeness = self.clean @ _shape(call.image)
        row = self.rows.get((self.names[likeness.argmax()], call.prompt))
        scale = Image.open(io.BytesIO(call.image)).width / SIZE[0]
        usage = round(100 * scale**2), 10
        if likeness.max() < 0.9 or scale * int(row["difficulty"]) < SMALLEST_PRINT[call.model]:
            return call.reply("I cannot read it.", usage=usage)
        return call.reply(self._reply(row, scale), usage=usage)

    def _reply(self, row, scale):
        if row["task"] == "box":
            return str([round(scale * float(edge)) for edge in row["answer"].split(",")])
        if row["task"] == "fields":
            day = date.fromisoformat(row["answer.date"])
            total = float(row["answer.total"]) + self.drifted
            fields = {"shop": row["answer.shop"], "date": f"{day.day} {day:%B %Y}", "total": round(total, 2)}
            return f"Here it is:\n```json\n{json.dumps(fields)}\n```"
        wording = {"order": "Order {}", "payment": "Card." if row["accepted"] else "{}"}
        return wording[row["task"]].format(row["answer"])


@cache
def _shape(data):
    """Scaled so that the product of two is their correlation."""
    pixels = np.asarray(
        Image.open(io.BytesIO(data)).convert("L").resize(SIZE).reduce(4), dtype=np.float32
    ).ravel()
    pixels -= pixels.mean()
    return pixels / (np.linalg.norm(pixels) or 1)
