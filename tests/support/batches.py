"""The batch interfaces of OpenAI, Anthropic and Gemini, as a handler for `StandIn`.

`answer` gives the response to each call in a batch, or UNMADE for one whose turn never comes.
"""

from __future__ import annotations

import email
import itertools
import json
import math
import random
import re
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from tests.support.providers import Call, Response, error
from tests.support.recording import rightly

UNMADE = object()
PAGE = 2
_TIME = "2027-01-01T00:00:00Z"


@dataclass
class Job:
    id: str
    provider: str
    calls: dict  # by key
    facts: dict = field(default_factory=dict)
    past_the_queue: bool = False
    ending: str | None = None
    cancelled: bool = False
    looks: int = 0
    lines: list = field(default_factory=list)  # each a key and its response


class BatchService:
    def __init__(self, url, answer=rightly):
        self.url, self.answer = url, answer
        self.jobs, self.uploads, self.outputs = {}, {}, {}  # a file is its name and its bytes
        self.paid = []  # the calls that had a reply
        self.looks_needed = 2  # before a batch ends
        self.queue = math.inf  # how many calls the account may have waiting
        self.refused = []  # the sizes of the batches that were past that
        self.failure = lambda job: None  # the code with which a whole batch fails
        self._numbers, self._lock = itertools.count(), threading.Lock()

    def __call__(self, call):
        address = urlsplit(call.path)
        routes = {
            "POST /v1/files": self._openai_upload,
            "GET /v1/files": self._openai_files,
            "GET (?:/download)?/v1/files/([^/:]+)(?:/content|:download)": self._download,
            "DELETE /v1/files/(.+)": self._delete,
            "POST /v1/batches": self._openai_create,
            "POST /v1/messages/batches": self._anthropic_create,
            "GET /v1(?:/messages)?/batches": self._list,
            "GET /v1(?:/messages)?/batches/([^/]+)": self._look,
            "POST /v1(?:/messages)?/batches/([^/]+)[/:]cancel": self._cancel,
            "GET /v1/messages/batches/([^/]+)/results": self._download,
            "POST /upload/v1/files": self._gemini_upload,
            "POST /v1/models/(.+):batchGenerateContent": self._gemini_create,
        }
        with self._lock:
            for pattern, route in routes.items():
                if found := re.fullmatch(pattern, f"{call.method} {address.path}"):
                    return route(call, dict(parse_qsl(address.query)), *found.groups())
            self.paid.append(call)
            return self.answer(call)

    def _openai_upload(self, call, query):
        form = email.message_from_bytes(
            f"content-type: {call.headers['content-type']}\n\n".encode() + call.data
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch"
        id_ = f"file-{next(self._numbers)}"
        self.uploads[id_] = parts["file"].get_filename(), parts["file"].get_payload(decode=True)
        return Response(self._file(id_))

    def _file(self, id_):
        name, data = self.uploads[id_]
        fixed = {"object": "file", "created_at": 1, "purpose": "batch", "status": "processed"}
        return {"id": id_, "filename": name, "bytes": len(data), **fixed}

    def _openai_files(self, call, query):
        return self._page(list(map(self._file, self.uploads)), query)

    def _gemini_upload(self, call, query):
        if name := query.get("upload_id"):
            self.uploads[name] = name, call.data
            return Response({"file": {"name": f"files/{name}"}}, 200, {"x-goog-upload-status": "final"})
        name = call.body["file"]["name"].removeprefix("files/")
        return Response({}, 200, {"x-goog-upload-url": f"{self.url}/upload/v1/files?upload_id={name}"})

    def _delete(self, call, query, id_):
        deleted = self.uploads.pop(id_, None) or self.outputs.pop(id_, None)
        absent = 403 if id_.startswith("eyechart") else 404
        return Response({"id": id_, "object": "file", "deleted": True}) if deleted else error(absent)

    def _download(self, call, query, id_):
        return Response(self.outputs[id_], 200, {"content-type": "application/x-jsonl"})

    def _items(self, file):
        return [json.loads(line) for line in self.uploads[file][1].splitlines()]

    def _openai_create(self, call, query):
        items = self._items(call.body["input_file_id"])
        assert {(item["method"], item["url"]) for item in items} == {("POST", call.body["endpoint"])}
        calls = {item["custom_id"]: Call("POST", item["url"], {}, item["body"]) for item in items}
        return self._create("openai", calls, call.body)

    def _anthropic_create(self, call, query):
        items = call.body["requests"]
        calls = {item["custom_id"]: Call("POST", "/v1/messages", {}, item["params"]) for item in items}
        return self._create("anthropic", calls, {})

    def _gemini_create(self, call, query, model):
        batch, path = call.body["batch"], f"/v1/models/{model}:generateContent"
        items = self._items(batch["inputConfig"]["fileName"].removeprefix("files/"))
        calls = {item["key"]: Call("POST", path, {}, item["request"]) for item in items}
        return self._create("gemini", calls, {"displayName": batch["displayName"]})

    def _create(self, provider, calls, facts):
        assert all(re.fullmatch(r"[\w-]{1,64}", key) for key in calls)
        waiting = sum(len(job.calls) for job in self.jobs.values() if not (job.ending or job.past_the_queue))
        past_the_queue = waiting + len(calls) > self.queue
        if past_the_queue and provider != "openai":
            self.refused.append(len(calls))
            return error(429, "Resource has been exhausted (e.g. check quota).")
        job = Job(f"batch_{next(self._numbers)}", provider, calls, facts, past_the_queue)
        self.refused += [len(calls)] * past_the_queue
        self.jobs[job.id] = job
        return Response(self._shown(job))

    def _list(self, call, query):
        gemini = "pageSize" in query
        provider = "gemini" if gemini else "anthropic" if "/messages/" in call.path else "openai"
        shown = [self._looked_at(job) for job in self.jobs.values() if job.provider == provider]
        if not gemini:
            return self._page(shown, query)
        end = int(query.get("pageToken", 0)) + PAGE
        return Response(
            {"operations": shown[end - PAGE : end], "nextPageToken": str(end) * (end < len(shown))}
        )

    def _page(self, entries, query):
        ids, after = [each["id"] for each in entries], query.get("after") or query.get("after_id")
        rest = entries[: ids.index(after) if after else None][::-1]
        last = rest[:PAGE][-1]["id"] if rest else None
        return Response({"data": rest[:PAGE], "has_more": len(rest) > PAGE, "last_id": last})

    def _look(self, call, query, id_):
        return Response(self._looked_at(self.jobs[id_])) if id_ in self.jobs else error(404)

    def _looked_at(self, job):
        job.looks += 1
        if not job.ending and (job.cancelled or job.looks >= self.looks_needed):
            self._finish(job)
        return self._shown(job)

    def _cancel(self, call, query, id_):
        self.jobs[id_].cancelled = True
        return Response(self._shown(self.jobs[id_]))

    def _finish(self, job):
        """A batch that is cancelled has made half of its calls."""
        if code := "token_limit_exceeded" if job.past_the_queue else self.failure(job):
            job.ending, job.facts["errors"] = "failed", {"data": [{"code": code, "message": "No."}]}
            return
        for place, (key, call) in enumerate(job.calls.items()):
            job.lines.append((key, response := UNMADE if job.cancelled and place % 2 else self.answer(call)))
            self.paid += [call] * (response is not UNMADE and response.status == 200)
        random.Random(job.id).shuffle(job.lines)
        unmade = any(response is UNMADE for _, response in job.lines)
        job.ending = "cancelled" if job.cancelled else "expired" if unmade else "completed"
        for key, response in job.lines:
            failed = job.provider == "openai" and (response is UNMADE or response.status != 200)
            file, line = job.id + "-errors" * failed, _LINES[job.provider](key, response, job.ending)
            self.outputs[file] = self.outputs.get(file, b"") + json.dumps(line).encode() + b"\n"

    def _shown(self, job):
        if job.provider == "openai":
            files = {"output_file_id": job.id, "error_file_id": f"{job.id}-errors"}
            held = {key: file for key, file in files.items() if file in self.outputs}
            fixed = {"object": "batch", "created_at": 1}
            return {"id": job.id, "status": job.ending or "in_progress", **job.facts, **held, **fixed}
        if job.provider == "gemini":
            state = {None: "running", "completed": "succeeded"}.get(job.ending, job.ending).upper()
            output = {"output": {"responsesFile": f"files/{job.id}"}} if job.id in self.outputs else {}
            metadata = {"state": f"BATCH_STATE_{state}", **job.facts, **output}
            return {"name": f"batches/{job.id}", "done": bool(job.ending), "metadata": metadata}
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        counts["processing"] = len(job.calls) - len(job.lines)
        for key, response in job.lines:
            counts[_anthropic_line(key, response, job.ending)["result"]["type"]] += 1
        return {
            "id": job.id,
            "type": "message_batch",
            "created_at": _TIME,
            "expires_at": _TIME,
            "cancel_initiated_at": _TIME if job.cancelled else None,
            "processing_status": "ended" if job.ending else "in_progress",
            "request_counts": counts,
            "results_url": job.ending and f"{self.url}/v1/messages/batches/{job.id}/results",
        }


def _openai_line(key, response, ending):
    if response is UNMADE:
        return {"custom_id": key, "response": None, "error": {"code": f"batch_{ending}", "message": "Late."}}
    inner = {"status_code": response.status, "request_id": "req_1", "body": response.body}
    return {"custom_id": key, "response": inner, "error": None}


def _anthropic_line(key, response, ending):
    if response is UNMADE:
        return {"custom_id": key, "result": {"type": "expired" if ending == "expired" else "canceled"}}
    if response.status == 200:
        return {"custom_id": key, "result": {"type": "succeeded", "message": response.body}}
    kind = "invalid_request_error" if response.status == 400 else "api_error"
    inner = {"type": "error", "error": {**response.body["error"], "type": kind}}
    return {"custom_id": key, "result": {"type": "errored", "error": inner}}


def _gemini_line(key, response, ending):
    if response is UNMADE:
        return {"key": key, "error": {"code": 1, "message": "Cancelled."}}
    if response.status == 200:
        return {"key": key, "response": response.body}
    return {"key": key, "error": {**response.body["error"], "code": 3 if response.status == 400 else 13}}


_LINES = {"openai": _openai_line, "anthropic": _anthropic_line, "gemini": _gemini_line}
