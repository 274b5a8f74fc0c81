"""Downloads, from a loopback server."""

import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dgt.readers import download
from dgt.readers.cache import RemoteFile
from dgt.readers.download import fetch_file
from dgt.runtime.errors import DgtError

CONTENT = b"1,2,a\n3,4,b\n"
REMOTE_FILE = RemoteFile("toy.data", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def server(monkeypatch):
    """Serve `server.files`, after the errors in `server.statuses`. A path in `server.truncated` is halved."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http_server.requests.append(self.path)
            body = http_server.files.get(self.path)
            self.send_response(http_server.statuses.pop(0) if http_server.statuses else 200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path in http_server.truncated else body or b"")

        def log_message(self, *_):
            pass

    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DGT_DATA_MIRROR", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.files, http_server.truncated, http_server.requests = {}, set(), []
        http_server.statuses = []
        http_server.url = f"http://127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


def read_cached_files(home):
    return [gzip.decompress(path.read_bytes()) for path in home.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("name", "body"), [("toy.data", CONTENT), ("toy.data.gz", gzip.compress(CONTENT))], ids=["plain", "gz"]
)
def test_requests_mirror_first_and_once(server, monkeypatch, data_home, name, body):
    monkeypatch.setenv("DGT_DATA_MIRROR", server.url + "/")
    server.files[f"/toy/{name}"] = body
    file = replace(REMOTE_FILE, urls=(server.url + "/publisher",))
    path = fetch_file("toy", file)
    assert "/publisher" not in server.requests
    server.requests.clear()
    assert (fetch_file("toy", file), server.requests, read_cached_files(data_home)) == (path, [], [CONTENT])


def test_falls_back_to_publisher_zip(server, monkeypatch, data_home, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "toy.data").write_text("something else")
    monkeypatch.setenv("DGT_DATA_MIRROR", str(tmp_path))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("readme.txt", "words")
        archive.writestr("toy/toy.data", CONTENT)
    server.files["/all.zip"] = buffer.getvalue()
    fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + "/all.zip",)))
    assert read_cached_files(data_home) == [CONTENT]


@pytest.mark.parametrize(
    ("path", "cause"), [("/wrong", "wrong checksum"), ("/short", "truncated"), ("/absent", "Not Found")]
)
def test_caches_nothing_after_failure(server, data_home, path, cause):
    server.files, server.truncated = {"/wrong": b"other", "/short": CONTENT}, {"/short"}
    with pytest.raises(DgtError, match=f"cannot fetch toy: .*{cause}.*DGT_DATA_MIRROR"):
        fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + path,)))
    assert read_cached_files(data_home) == []


def test_reports_refused_connection(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(DgtError, match=r"cannot fetch toy: .*refused"):
        fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + "/toy.data",)))


def test_caches_one_file_after_concurrent_downloads(server, data_home):
    server.files["/toy.data"] = CONTENT
    with ThreadPoolExecutor(4) as pool:
        paths = set(
            pool.map(
                lambda _: fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + "/toy.data",))), range(4)
            )
        )
    assert (len(paths), read_cached_files(data_home)) == (1, [CONTENT])


def test_retries_server_errors_with_backoff(server, data_home, monkeypatch):
    delays = []
    monkeypatch.setattr(download, "RETRY_DELAYS", (1, 2, 4))
    monkeypatch.setattr(download.time, "sleep", delays.append)
    server.files["/toy.data"], server.statuses = CONTENT, [502] * 4 + [503, 429]
    file = replace(REMOTE_FILE, urls=(server.url + "/toy.data",))
    with pytest.raises(DgtError, match="HTTP 502"):
        fetch_file("toy", file)
    fetch_file("toy", file)
    assert (delays, read_cached_files(data_home)) == ([1, 2, 4, 1, 2], [CONTENT])


def test_treats_forbidden_mirror_name_as_absent(server, data_home, monkeypatch):
    monkeypatch.setenv("DGT_DATA_MIRROR", server.url)
    server.files["/toy/toy.data"], server.statuses = CONTENT, [403]
    fetch_file("toy", REMOTE_FILE)
    assert server.requests == ["/toy/toy.data.gz", "/toy/toy.data"]


def test_reads_uncompressed_file_from_file_url_mirror(tmp_path, data_home, monkeypatch):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "toy.data").write_bytes(CONTENT)
    monkeypatch.setenv("DGT_DATA_MIRROR", tmp_path.as_uri())
    assert gzip.decompress(fetch_file("toy", REMOTE_FILE).read_bytes()) == CONTENT


def make_zip(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        CONTENT,
        make_zip("inner.zip", make_zip("toy.data", CONTENT)),
        make_zip("all.tar.gz", make_tar("toy.data", CONTENT)),
    ],
    ids=["decompressed by the server", "zip in zip", "tar in zip"],
)
def test_identifies_container_by_content(server, data_home, body):
    server.files["/toy.gz"] = body
    fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + "/moved", server.url + "/toy.gz")))
    assert read_cached_files(data_home) == [CONTENT]


def test_accepts_published_checksum(server, data_home):
    server.files["/toy.data"] = content = CONTENT.replace(b"\n", b"\r\n")
    checksum = hashlib.sha256(content).hexdigest()
    fetch_file("toy", replace(REMOTE_FILE, urls=(server.url + "/toy.data",), published_sha256=checksum))
    assert read_cached_files(data_home) == [content]
