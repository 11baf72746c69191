"""Puts the batch interfaces of OpenAI, Anthropic and Gemini behind one set of methods.

Every address is built from the model's own URL. Of a response only ids are used, and Gemini's upload path,
which gets no key.
"""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from typing import IO, Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from eyechart.core.files import Json
from eyechart.core.protocols import at, objects, text_at, tokens
from eyechart.run.faults import Fault
from eyechart.run.http import Client, Received, RequestError, parsed
from eyechart.store.writing import encode

_ANTHROPIC_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_GRPC_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 16: 401}


class Status(NamedTuple):
    ending: str | None  # None while it runs; else completed, expired, cancelled or failed
    results: Sequence[str] = ()  # the addresses of its results
    cause: str = ""  # why it failed
    files: Sequence[str] = ()  # the ids of the files that hold its results


class Item(NamedTuple):
    key: str
    received: Received | None  # as a single call would have had it; None if the call was never made


class Search(NamedTuple):
    batch_id: str | None = None
    undecided: Sequence[str] = ()  # the batches that may yet turn out to be the one


class BatchApi(ABC):
    """Batches the calls to one URL with the same headers. A method that sends raises RequestError.

    A batch has a `name`, which eyechart chose before sending anything, and an id, which the provider gives.
    """

    most_calls: int
    most_bytes: int
    separator = b"\n"
    _absent: Container[int] = (404,)  # the statuses for a file that is not there
    _method: str  # the pattern of what follows the API's root in the path of a single call

    def __init__(self, client: Client, request: Json) -> None:
        """`request` is that of any of its calls."""
        self._client, self._headers = client, request["headers"]
        self._url = urlsplit(client.server.address(request["url"]) or "")
        self._root = re.sub(f"{self._method}$", "", self._url.path)

    def envelope(self, name: str) -> tuple[bytes, bytes]:
        """Returns what goes before the first item of the file, and after the last."""
        return b"", b"\n"

    @abstractmethod
    def item(self, key: str, body: bytes) -> bytes: ...

    @abstractmethod
    def prepare(self, name: str, file: IO[bytes]) -> str:
        """Do all that costs nothing. Returns the reference that `submit` and `search` need."""

    @abstractmethod
    def submit(self, name: str, reference: str, file: IO[bytes]) -> str:
        """Returns the id. Each time that it is called, the provider may make a batch."""

    @abstractmethod
    def search(self, name: str, reference: str, size: int, known: Container[str]) -> Search:
        """Look for a batch of `size` calls whose id never came. The `known` ids are those of others."""

    @abstractmethod
    def status(self, batch: str) -> Status: ...

    @abstractmethod
    def cancel(self, batch: str) -> None: ...

    @abstractmethod
    def delete_upload(self, name: str, reference: str | None) -> None:
        """Without a `reference`, the upload may or may not have been made."""

    @abstractmethod
    def _result(self, line: Any) -> Item: ...

    def results(self, status: Status) -> Iterator[Item]:
        for address in status.results:
            yield from map(self._result, map(parsed, self._client.lines(address, self._headers)))

    def _address(self, path: str, **query: object) -> str:
        joined = "&".join(filter(None, (self._url.query, urlencode(query))))
        return self._url._replace(path=path, query=joined).geturl()

    def _ask(self, method: str, path: str, body: Json | IO[bytes] | None = None, **query: object) -> Any:
        data = encode(body) if isinstance(body, dict) else body
        address = self._address(self._root + path, **query)
        document = parsed(self._client.request(method, address, self._headers, data).data)
        if method == "GET" and not isinstance(document, dict):  # a list that is cut short would look empty
            raise RequestError(Fault("retry", "the response is not a JSON object"))
        return document

    def is_full(self, error: RequestError) -> bool:
        """Returns whether `submit` was refused for lack of room in the account's queue."""
        return error.status == 429 and not error.lasting

    def delete(self, file: object) -> None:
        try:
            self._ask("DELETE", f"/files/{self._id(file)}")
        except RequestError as error:
            if error.status not in self._absent:
                raise

    def _listed(self, path: str, cursor: str, **query: object) -> Iterator[Json]:
        """Yields the entries of every page of one of OpenAI's or Anthropic's lists, newest first."""
        while True:
            page = self._ask("GET", path, None, limit=100, **query)
            if not isinstance(page.get("data"), list):
                raise RequestError(Fault("retry", "the response holds no list"))
            yield from (entries := objects(page["data"]))
            if not (entries and page.get("has_more")):
                return
            query[cursor] = self._id(entries[-1].get("id"))

    def _id(self, value: object, prefix: str = "") -> str:
        """An id goes into an address and into the study, so it must be one plain segment, and no key."""
        bare = value.removeprefix(prefix) if isinstance(value, str) else ""
        if not re.fullmatch(r"\w[\w.:-]{0,199}", bare, re.ASCII) or self._client.holds_a_key(bare):
            raise RequestError(Fault("retry", "the response holds no usable id"))
        return bare


class OpenAI(BatchApi):
    most_calls, most_bytes = 50_000, 200_000_000
    _method = "/(chat/completions|responses)"

    @property
    def _endpoint(self) -> str:
        return "/v1" + self._url.path.removeprefix(self._root)

    def envelope(self, name: str) -> tuple[bytes, bytes]:
        part = f"--{name}\r\nContent-Disposition: form-data; name="
        file = f'{part}"file"; filename="{name}.jsonl"\r\nContent-Type: application/octet-stream\r\n\r\n'
        return f'{part}"purpose"\r\n\r\nbatch\r\n{file}'.encode(), f"\n\r\n--{name}--\r\n".encode()

    def item(self, key: str, body: bytes) -> bytes:
        return _with_body({"custom_id": key, "method": "POST", "url": self._endpoint}, "body", body)

    def prepare(self, name: str, file: IO[bytes]) -> str:
        headers = {**self._headers, "content-type": f"multipart/form-data; boundary={name}"}
        received = self._client.request("POST", self._address(f"{self._root}/files"), headers, file)
        return self._id(at(parsed(received.data), "id"))

    def submit(self, name: str, reference: str, file: IO[bytes]) -> str:
        body = {"input_file_id": reference, "endpoint": self._endpoint, "completion_window": "24h"}
        return self._id(at(self._ask("POST", "/batches", body), "id"))

    def is_full(self, error: RequestError) -> bool:
        """OpenAI takes a batch for which there is no room, and fails it later."""
        return False

    def search(self, name: str, reference: str, size: int, known: Container[str]) -> Search:
        batches = self._listed("/batches", "after")
        ids = (self._id(batch.get("id")) for batch in batches if batch.get("input_file_id") == reference)
        return Search(next(ids, None))

    def status(self, batch: str) -> Status:
        report = self._ask("GET", f"/batches/{self._id(batch)}")
        if (ending := report.get("status")) not in ("completed", "expired", "cancelled", "failed"):
            return Status(None)
        files = [self._id(report[key]) for key in ("output_file_id", "error_file_id") if report.get(key)]
        results = [self._address(f"{self._root}/files/{file}/content") for file in files]
        error = at(report, "errors", "data", 0)
        return Status(ending, results, f"{text_at(error, 'message')} ({text_at(error, 'code')})", files)

    def cancel(self, batch: str) -> None:
        self._ask("POST", f"/batches/{self._id(batch)}/cancel")

    def delete_upload(self, name: str, reference: str | None) -> None:
        uploads = self._listed("/files", "after", purpose="batch")
        ids = (upload.get("id") for upload in uploads if upload.get("filename") == f"{name}.jsonl")
        if file := reference or next(ids, None):
            self.delete(file)

    def _result(self, line: Any) -> Item:
        key, response = text_at(line, "custom_id"), at(line, "response")
        if status := tokens(response, "status_code"):
            headers = {"x-request-id": text_at(response, "request_id")} if at(response, "request_id") else {}
            return Item(key, _received(status, at(response, "body"), headers))
        unmade = at(line, "error", "code") in ("batch_expired", "batch_cancelled")
        return Item(key, None if unmade else _received(500, {"error": at(line, "error")}))


class Anthropic(BatchApi):
    """Its batches carry no label, so one is known for certain only by the keys in its results."""

    most_calls, most_bytes = 100_000, 256_000_000
    separator = b","
    _method = "/messages"

    def envelope(self, name: str) -> tuple[bytes, bytes]:
        return b'{"requests":[', b"]}"

    def item(self, key: str, body: bytes) -> bytes:
        return _with_body({"custom_id": key}, "params", body)

    def prepare(self, name: str, file: IO[bytes]) -> str:
        """Returns the id of the newest batch. A search need not look past it, and so needs no clock."""
        newest = next(self._listed("/messages/batches", "after_id"), None)
        return self._id(newest.get("id")) if newest else ""

    def submit(self, name: str, reference: str, file: IO[bytes]) -> str:
        return self._id(at(self._ask("POST", "/messages/batches", file), "id"))

    def search(self, name: str, reference: str, size: int, known: Container[str]) -> Search:
        undecided = []
        for entry in self._listed("/messages/batches", "after_id"):
            if (batch := self._id(entry.get("id"))) == reference:
                break
            kinds = "processing", "succeeded", "errored", "canceled", "expired"
            if batch in known or tokens(entry.get("request_counts"), *kinds) != size:
                continue
            if entry.get("processing_status") != "ended":
                undecided.append(batch)
                continue
            if not (key := next((item.key for item in self.results(self.status(batch)) if item.key), "")):
                raise RequestError(Fault("retry", f"the results of {batch} cannot be read"))
            if key.startswith(name):
                return Search(batch)
        return Search(None, undecided)

    def status(self, batch: str) -> Status:
        path = f"/messages/batches/{self._id(batch)}"
        report = self._ask("GET", path)
        if report.get("processing_status") != "ended":
            return Status(None)
        expired = "expired" if tokens(report.get("request_counts"), "expired") else "completed"
        ending = "cancelled" if report.get("cancel_initiated_at") else expired
        return Status(ending, [self._address(f"{self._root}{path}/results")])

    def cancel(self, batch: str) -> None:
        self._ask("POST", f"/messages/batches/{self._id(batch)}/cancel")

    def delete_upload(self, name: str, reference: str | None) -> None:
        """Anthropic takes no file, so there is none to delete."""

    def _result(self, line: Any) -> Item:
        key, result = text_at(line, "custom_id"), at(line, "result")
        if at(result, "type") == "succeeded":
            return Item(key, _received(200, at(result, "message")))
        status = _ANTHROPIC_STATUSES.get(text_at(result, "error", "error", "type"), 500)
        unmade = at(result, "type") in ("canceled", "expired")
        return Item(key, None if unmade else _received(status, at(result, "error")))


class Gemini(BatchApi):
    most_calls, most_bytes = 200_000, 2_000_000_000
    _absent = 403, 404
    _method = "/[^/]+/[^/]+:generateContent"

    def item(self, key: str, body: bytes) -> bytes:
        return _with_body({"key": key}, "request", body)

    def prepare(self, name: str, file: IO[bytes]) -> str:
        size, kind = file.seek(0, 2), "application/jsonl"
        headers = {
            **self._headers,
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": str(size),
            "x-goog-upload-header-content-type": kind,
        }
        about = encode({"file": {"name": f"files/{name}", "mimeType": kind, "sizeBytes": size}})
        started = self._client.request("POST", self._media("upload", "/files"), headers, about)
        path = re.fullmatch(r"https?://[^/]+(/[!-~]+)", started.headers.get("x-goog-upload-url", ""))
        if not path:
            raise RequestError(Fault("retry", "the response names no address to upload to"))
        headers = {"x-goog-upload-command": "upload, finalize", "x-goog-upload-offset": "0"}
        # On the model's own origin, whatever host was named, as Google's SDK does for another base URL.
        address = f"{self._url.scheme}://{self._url.netloc}{path[1]}"
        self._client.request("POST", address, headers, file, keyed=False)
        return f"files/{name}"

    def submit(self, name: str, reference: str, file: IO[bytes]) -> str:
        model = self._url.path.removeprefix(self._root).removesuffix(":generateContent")
        body = {"batch": {"displayName": name, "inputConfig": {"fileName": reference}}}
        return self._id(at(self._ask("POST", f"{model}:batchGenerateContent", body), "name"), "batches/")

    def search(self, name: str, reference: str, size: int, known: Container[str]) -> Search:
        query: Json = {"pageSize": 100}
        while True:
            page = self._ask("GET", "/batches", None, **query)
            if "error" in page:  # a list that is empty has no keys at all
                raise RequestError(Fault("retry", "the response holds no list"))
            for operation in objects(page.get("operations")):
                if at(operation, "metadata", "displayName") == name:
                    return Search(self._id(operation.get("name"), "batches/"))
            if not (page_token := text_at(page, "nextPageToken")):
                return Search()
            query["pageToken"] = page_token

    def status(self, batch: str) -> Status:
        report = self._ask("GET", f"/batches/{self._id(batch)}")
        # It starts with BATCH_STATE_ or with JOB_STATE_.
        state = text_at(report, "metadata", "state").rpartition("_")[2].lower()
        if state not in ("succeeded", "expired", "cancelled", "failed"):
            return Status(None)
        file = at(report, "metadata", "output", "responsesFile") or at(report, "response", "responsesFile")
        files = [self._id(file, "files/")] if file else []
        results = [self._media("download", f"/files/{file_id}:download", alt="media") for file_id in files]
        ending = "completed" if state == "succeeded" else state
        return Status(ending, results, text_at(report, "error", "message"), files)

    def cancel(self, batch: str) -> None:
        self._ask("POST", f"/batches/{self._id(batch)}:cancel")

    def delete_upload(self, name: str, reference: str | None) -> None:
        self.delete(name)

    def _media(self, way: str, path: str, **query: object) -> str:
        before, _, version = self._root.rpartition("/")
        return self._address(f"{before}/{way}/{version}{path}", **query)

    def _result(self, line: Any) -> Item:
        key, error = text_at(line, "key"), at(line, "error") or at(line, "status")
        if at(line, "response") is not None:
            return Item(key, _received(200, at(line, "response")))
        code = tokens(error, "code")
        status = code if code >= 400 else _GRPC_STATUSES.get(code, 500)
        return Item(key, _received(status, {"error": error}))


APIS: dict[str, type[BatchApi]] = {"openai": OpenAI, "anthropic": Anthropic, "gemini": Gemini}


def _with_body(fields: Json, key: str, body: bytes) -> bytes:
    """Returns a JSON object of the fields and, under `key`, the very bytes that a single call would post."""
    return b'%s,"%s":%s}' % (encode(fields)[:-1], key.encode(), body)


def _received(status: int, body: object, headers: dict[str, str] | None = None) -> Received:
    return Received(status, headers or {}, json.dumps(body).encode())
