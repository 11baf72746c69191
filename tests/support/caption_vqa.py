"""A made-up study in the layout of Superlinked's caption-vqa evidence, and its pins."""

import hashlib
import io
import json

from PIL import Image

from tests.support.hub import git_oid

MODEL = "Qwen/Qwen3.8-27B-FP8"
INSTRUCTION = "Answer in one sentence."
CHECKS = [
    {"label": "says seven", "pattern": r"\b7\b"},
    {"label": "no hedge", "pattern": "maybe", "must": False},
]
REPLIES = {
    "fire-hose-gauge": "It reads 9 bar.\nOr 7.",
    "tyre-gauge": None,
    **{f"dial-{number}": "\n  It shows 7 °C.  \nMAYBE more." for number in range(10)},
}


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent="\t", ensure_ascii=False) + "\n", encoding="utf-8")


def make_caption_vqa(folder, edit=lambda cases, calls: None):
    """`edit` may change the cases and calls before they are written. Returns a pins entry with no source."""
    (folder / "inputs/images").mkdir(parents=True)
    cases, calls = [], []
    for number, (name, reply) in enumerate(REPLIES.items()):
        file = io.BytesIO()
        Image.new("RGB", (8, 8), (20 * number, 0, 0)).save(file, "JPEG")
        (folder / f"inputs/images/{name}.jpg").write_bytes(file.getvalue())
        image = hashlib.sha256(file.getvalue()).hexdigest()
        question = f"What does the {name} read?"
        cases.append(
            {
                "id": name,
                "question": question,
                "image": f"sent/{name}.jpg",
                "image_sha256": image,
                "checks": CHECKS,
            }
        )
        calls.append(_call(name, f"{question} {INSTRUCTION}", image, reply))
    edit(cases, calls)
    write_json(folder / "inputs/inputs.json", {"answer_instruction": INSTRUCTION, "cases": cases, "note": 1})
    write_json(folder / "calls.json", {"schema_version": "1.0", "task": "caption-vqa", "calls": calls[::-1]})
    write_json(folder / "diagnostics/probe/calls.json", {"calls": []})
    inputs = hashlib.sha256((folder / "inputs/inputs.json").read_bytes()).hexdigest()
    write_json(folder / "manifest.json", {"inputs_sha256": inputs, "task": "caption-vqa", "model": MODEL})
    names = ("inputs/inputs.json", "calls.json", "manifest.json")
    pins = {name: f"git-sha1:{git_oid((folder / name).read_bytes())}" for name in names}
    return {"on_request": True, "pins": pins, "tally": {"correct": 10, "planned": 12}}


def _call(name, prompt, image, reply):
    body = {"prompt": prompt, "max_new_tokens": 256, "images": [{"data": "<the image>", "format": "jpeg"}]}
    request = {"method": "POST", "url": "https://sie.invalid/v1/generate", "model": MODEL, "body": body}
    response = {"status": 200, "headers": {}, "body": {"text": reply, "finish_reason": "stop"}}
    return {
        "slug": name,
        "case": name,
        "request": request,
        "request_sha256": digest(request),
        "status": 200,
        "response": response,
        "response_sha256": digest(response),
        "model": MODEL,
        "attempts": 1,
        "timing": {"duration_ms": 900.5},
        "images": [{"path": f"inputs/images/{name}.jpg", "sha256": image}],
    }
