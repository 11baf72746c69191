"""Editing a sealed study as a forger would: by hand, and if asked with every inner digest mended."""

import hashlib
import json


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode(
        "utf-8", "backslashreplace"
    )


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode("utf-8", "backslashreplace")


def study_id(folder):
    return sha256((folder / "manifest.json").read_bytes())


def edit(path, key, change):
    """Apply `change` to the whole document, and write it back with a record a line."""
    document = json.loads(path.read_bytes())
    change(document)
    records = b",\n".join(map(compact, document.pop(key)))
    path.write_bytes(compact(document)[:-1] + b',"%s":[\n%s\n]}\n' % (key.encode(), records))


def edit_calls(folder, change):
    edit(folder / "calls.json", "calls", lambda document: change(document["calls"]))


def edit_inputs(folder, change):
    edit(folder / "inputs/inputs.json", "cases", change)


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def mend_call_digests(folder):
    def mend(calls):
        for call in calls:
            for part in ("request", "response") if "request_sha256" in call else ("response",):
                call[f"{part}_sha256"] = sha256(canonical(call[part]))

    edit_calls(folder, mend)


def mend_manifest(folder, change=lambda manifest: None):
    """Make the manifest and the plan's digest agree with the files as they now are."""
    manifest = json.loads((folder / "manifest.json").read_bytes())
    before = sha256(canonical(manifest["plan"]))
    manifest["plan"]["registration"] = "sha256:" + sha256((folder / "inputs/inputs.json").read_bytes())
    change(manifest)
    replace(folder / "calls.json", before.encode(), sha256(canonical(manifest["plan"])).encode())
    manifest["files"] = {name: "sha256:" + sha256((folder / name).read_bytes()) for name in manifest["files"]}
    (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
