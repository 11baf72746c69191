"""The names of a study's files, and the limits on what is read from them."""

FORMAT = 1

INPUTS = "inputs/inputs.json"
IMAGES = "inputs/images"
CALLS = "calls.json"
MANIFEST = "manifest.json"
JOURNAL = "journal.jsonl"

MAX_LINE_BYTES = 64 << 20
MAX_FILE_BYTES = 256 << 20  # of a file that is read whole: a manifest, a pins file, an image
MAX_CALLS = 20_000_000
