"""A loopback stand-in for the Hugging Face Hub, which the real client accepts.

Large files are served through a redirect to a second origin, as the Hub's are through its CDN.
"""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_standin0123456789"


class Seen(NamedTuple):
    origin: str
    method: str
    path: str
    headers: dict


class Answer(NamedTuple):
    status: int = 200
    body: object = b""
    headers: dict = {}  # noqa: RUF012
    cut_at: int | None = None  # the connection drops after this many bytes of the body


class Repo:
    def __init__(self, private):
        self.private = private
        self.commits = {}
        self.commit({})

    def commit(self, files):
        self.head = hashlib.sha1(b"commit %d" % len(self.commits)).hexdigest()
        self.commits[self.head] = files
        return self.head

    def files(self, revision="main"):
        return self.commits.get(self.head if revision == "main" else revision)


def git_oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_large(path, size):
    return path.endswith((".zip", ".png", ".jpg")) or size > 10_000_000


class StandInHub:
    def __init__(self):
        self.repos, self.blobs, self.seen = {}, {}, []
        self.page_size = 1000
        self.ignored = ()  # name endings, as a dataset's .gitignore would have
        self.meddle = lambda seen, answer: answer  # a test's chance to spoil an answer
        self._servers = [_Server(self, origin) for origin in ("hub", "cdn")]
        self.url, self.cdn = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def put_folder(self, folder, path, dataset="org/loose"):
        """Publish a folder file by file, as other projects do. Returns its `source`."""
        files = {
            f"{path}/{file.relative_to(folder).as_posix()}": file.read_bytes()
            for file in folder.rglob("*")
            if file.is_file()
        }
        revision = self.repos.setdefault(dataset, Repo(private=False)).commit(files)
        return {"dataset": dataset, "revision": revision, "path": path}

    def answer(self, seen, body):
        path, query = unquote(urlsplit(seen.path).path), parse_qs(urlsplit(seen.path).query)
        if seen.origin == "cdn":
            if seen.method == "PUT":
                self.blobs[path[1:]] = body
                return Answer()
            return _ranged(self.blobs[path[1:]], seen)
        known = seen.headers.get("Authorization") == f"Bearer {TOKEN}"
        if seen.method == "POST" and not known:
            return Answer(401, {"error": "Invalid credentials"})
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path == "/api/validate-yaml":
            return Answer(body={})
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)/?(.*))?", path)
        repo = route and self.repos.get(route[1])
        if not repo or (repo.private and not known):
            return Answer(404 if known else 401, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})
        name, action, revision, rest = route.groups()
        if action == "info":
            return self._batch(json.loads(body))
        if repo.files(revision or "main") is None:
            return Answer(404, {"error": "Not found"}, {"X-Error-Code": "RevisionNotFound"})
        return {
            "tree": lambda: self._tree(repo.files(revision), rest, seen, int(query.get("cursor", [0])[0])),
            "resolve": lambda: self._resolve(repo.files(revision), rest, seen),
            "preupload": lambda: self._preupload(repo, json.loads(body)),
            "commit": lambda: self._commit(repo, name, map(json.loads, body.splitlines())),
        }.get(action, lambda: Answer(body={"id": name, "sha": repo.head, "private": repo.private}))()

    def _create(self, asked):
        name = f"{asked['organization']}/{asked['name']}"
        status = 409 if name in self.repos else 200
        self.repos.setdefault(name, Repo(bool(asked.get("private")) or asked.get("visibility") == "private"))
        return Answer(status, {"url": f"{self.url}/datasets/{name}"})

    def _preupload(self, repo, asked):
        def mode(path, size, **_):
            told = {"path": path, "shouldIgnore": path.endswith(self.ignored), "uploadMode": "regular"}
            if is_large(path, size):
                told["uploadMode"] = "lfs"
            if data := repo.files().get(path):
                told["oid"] = hashlib.sha256(data).hexdigest() if is_large(path, size) else git_oid(data)
            return told

        return Answer(body={"files": [mode(**file) for file in asked["files"]]})

    def _batch(self, asked):
        objects = [{**o, "actions": {"upload": {"href": f"{self.cdn}/{o['oid']}"}}} for o in asked["objects"]]
        return Answer(body={"objects": objects})

    def _commit(self, repo, name, lines):
        files = dict(repo.files())
        for line in lines:
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        oid = repo.commit(files)
        return Answer(body={"commitOid": oid, "commitUrl": f"{self.url}/datasets/{name}/commit/{oid}"})

    def _tree(self, files, folder, seen, start):
        entries = [
            _entry(path, data) for path, data in files.items() if path.startswith(folder and f"{folder}/")
        ]
        if folder and not entries:
            return Answer(404, {"error": "Not found"}, {"X-Error-Code": "EntryNotFound"})
        entries.insert(0, {"type": "directory", "path": f"{folder}/inputs", "size": 0, "oid": "0" * 40})
        end = start + self.page_size
        link = f'<{self.url}{urlsplit(seen.path).path}?recursive=true&cursor={end}>; rel="next"'
        return Answer(body=entries[start:end], headers={"Link": link} if end < len(entries) else {})

    def _resolve(self, files, path, seen):
        if path not in files:
            return Answer(404, {"error": "Not found"}, {"X-Error-Code": "EntryNotFound"})
        data = files[path]
        if is_large(path, len(data)):
            oid = hashlib.sha256(data).hexdigest()
            self.blobs[oid] = data
            return Answer(302, headers={"Location": f"{self.cdn}/{oid}?signature=s3cret"})
        if "cached" not in seen.path:
            return Answer(307, headers={"Location": f"{seen.path}?cached"})
        return _ranged(data, seen)


def _entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": git_oid(data)}
    if is_large(path, len(data)):
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        entry.update(oid=git_oid(b"a pointer"), lfs=large)
    return entry


def _ranged(data, seen):
    start = re.fullmatch(r"bytes=(\d+)-", seen.headers.get("Range", ""))
    return Answer(206, data[int(start[1]) :]) if start else Answer(body=data)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub = self.server.hub
        headers = {name.title(): value for name, value in self.headers.items()}
        seen = Seen(self.server.origin, self.command, self.path, headers)
        hub.seen.append(seen)
        answer = hub.meddle(seen, hub.answer(seen, self.rfile.read(int(headers.get("Content-Length", 0)))))
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: answer.cut_at])

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, hub, origin):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hub, self.origin = hub, origin
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


def serve_hub(monkeypatch, tmp_path):
    """The body of a fixture: a stand-in, with this process and its children pointed at it alone."""
    from huggingface_hub import constants

    hub = StandInHub()
    monkeypatch.delenv("HF_PROFILE", raising=False)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf-home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf-home" / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name in ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
        monkeypatch.setattr(constants, name, True)
    yield hub
    hub.close()
