"""A Hugging Face hub on loopback, with its storage on a second origin. It answers as `huggingface_hub` expects."""

import hashlib
import json
import re
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 4
LARGE = (".gguf", ".safetensors", ".gz")
SLOW_PIECE = 64 << 10

Repository = dict[str, Path]


@dataclass
class Hub:
    repositories: dict[str, Repository]
    # If there is one, every repository is private, but for the gated ones, whose listing anyone may read.
    token: str = ""
    gated: set[str] = field(default_factory=set)
    # The pause after each piece of a file, and how many requests are yet to be turned away.
    pause: float = 0
    rate_limited: int = 0
    url: str = ""
    storage_url: str = ""
    # The whole head of each request to the storage.
    storage_requests: list[str] = field(default_factory=list)


@cache
def node(name: str, file: Path) -> dict[str, object]:
    size = file.stat().st_size
    if not name.endswith(LARGE):
        return {"type": "file", "path": name, "size": size, "oid": git_hash(file.read_bytes())}
    with file.open("rb") as content:
        lfs = {"oid": hashlib.file_digest(content, "sha256").hexdigest(), "size": size, "pointerSize": 134}
    return {"type": "file", "path": name, "size": size, "oid": git_hash(json.dumps(lfs).encode()), "lfs": lfs}


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    hub: Hub
    is_storage: bool

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", address.path)
        name, route, revision, path = (unquote(part or "") for part in found.groups()) if found else [""] * 4
        files = self.hub.repositories.get(name, {})
        nodes = [node(*entry) for entry in sorted(files.items())]
        commit, is_known = git_hash(json.dumps(nodes).encode()), self.is_known()
        if self.is_storage:
            self.hub.storage_requests.append(f"{self.requestline}\n{self.headers}")
            self.send_file(files[path], {})
        elif self.hub.rate_limited:
            self.hub.rate_limited -= 1
            self.reply(429, {"RateLimit": '"api";r=0;t=1'})
        elif not files or not (is_known or name in self.hub.gated):
            self.reply(404 if is_known else 401, {"X-Error-Code": "RepoNotFound"})
        elif revision not in ("", "main", commit):
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif route == "tree":
            start = int(parse_qs(address.query).get("cursor", ["0"])[0])
            link = {"Link": f'<{self.hub.url}{address.path}?recursive=true&cursor={start + PAGE}>; rel="next"'}
            self.reply(200, link if start + PAGE < len(nodes) else {}, nodes[start : start + PAGE])
        elif route != "resolve":
            self.reply(200, {}, {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]})
        elif not is_known:
            self.reply(403 if "Authorization" in self.headers else 401, {"X-Error-Code": "GatedRepo"})
        elif path not in files:
            self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        elif isinstance(lfs := node(path, files[path]).get("lfs"), dict):
            location = f"{self.hub.storage_url}/{name}/resolve/{commit}/{quote(path)}?Signature=signed"
            linked = {"X-Linked-ETag": f'"{lfs["oid"]}"', "X-Linked-Size": lfs["size"]}
            self.reply(302, {"Location": location, "X-Repo-Commit": commit, **linked})
        else:
            self.send_file(files[path], {"X-Repo-Commit": commit, "ETag": f'"{node(path, files[path])["oid"]}"'})

    def do_HEAD(self) -> None:
        self.do_GET()

    def is_known(self) -> bool:
        return not self.hub.token or self.headers["Authorization"] == f"Bearer {self.hub.token}"

    def begin(self, status: int, headers: Mapping[str, object], length: int) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def reply(self, status: int, headers: Mapping[str, object], answer: object = None) -> None:
        body = json.dumps(answer).encode() if answer is not None else b""
        self.begin(status, headers, len(body))
        if self.command == "GET":
            self.wfile.write(body)

    def send_file(self, file: Path, headers: dict[str, object]) -> None:
        size, asked = file.stat().st_size, re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked else 0
        if asked:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        self.begin(206 if asked else 200, headers, size - start)
        piece = SLOW_PIECE if self.hub.pause else size + 1
        with file.open("rb") as content:
            for offset in range(start, size if self.command == "GET" else 0, piece):
                self.connection.sendfile(content, offset, piece)
                time.sleep(self.hub.pause)


@contextmanager
def running(hub: Hub, tls: ssl.SSLContext | None = None) -> Iterator[Hub]:
    with ExitStack() as servers:
        urls = []
        for is_storage in [False, True]:
            handler = type("Bound", (Handler,), {"hub": hub, "is_storage": is_storage})
            server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            servers.callback(server.shutdown)
            urls.append(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}")
        hub.url, hub.storage_url = urls
        yield hub
