"""The floor: the same calls from a thread pool, with nothing recorded, retried or scored.

python bare_requests.py CASES.jsonl URL CONCURRENCY
"""

import base64
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

cases, url, concurrency = sys.argv[1:]
session = requests.Session()
session.trust_env = False
session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=int(concurrency)))


def ask(line: str) -> str:
    case = json.loads(line)
    image = "data:image/png;base64," + base64.b64encode(Path(case["image"]).read_bytes()).decode()
    content = [{"type": "image_url", "image_url": {"url": image}}, {"type": "text", "text": case["question"]}]
    body = {"model": "stand-in", "messages": [{"role": "user", "content": content}]}
    return session.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]["content"]


with ThreadPoolExecutor(int(concurrency)) as pool:
    list(pool.map(ask, Path(cases).read_text(encoding="utf-8").splitlines()))
