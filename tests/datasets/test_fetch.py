import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gpuseq.datasets import download, fetch

FILES = {"seqs.txt": b"2,1;1,2,2\n1;1\n", "element-labels.txt": b"1 ring\n2 field\n"}
EXPECTED = [[{"ring", "field"}, {"field"}], [{"ring"}]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + self.server.withheld))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {ending: hashlib.sha256(content).hexdigest() for ending, content in FILES.items()}
    monkeypatch.setitem(download.CHECKSUMS, "toy", checksums)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {f"/toy-{ending}": content for ending, content in FILES.items()}
        server.requests, server.withheld = [], 0
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_downloads_once_then_reads_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSEQ_CACHE", str(tmp_path / "new" / "folder"))
    assert list(fetch("toy", base_url=server.url)) == EXPECTED
    assert list(fetch("toy", base_url=server.url, item_names=False)) == [[{1, 2}, {2}], [{1}]]
    assert server.requests == ["/toy-seqs.txt", "/toy-element-labels.txt"]
    assert (tmp_path / "new/folder/toy-seqs.txt").read_bytes() == FILES["seqs.txt"]


def test_a_damaged_cached_file_is_downloaded_again(server, tmp_path):
    (tmp_path / "toy-seqs.txt").write_bytes(b"1;2\n")
    assert list(fetch("toy", cache=tmp_path, base_url=server.url)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "withheld", "error", "message"),
    [
        (b"1;2\n", 0, ValueError, "checksum"),
        (None, 0, OSError, "cannot download .*404"),
        (FILES["seqs.txt"], 9, OSError, "cannot download"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, content, withheld, error, message):
    server.files["/toy-seqs.txt"], server.withheld = content, withheld
    with pytest.raises(error, match=message):
        fetch("toy", cache=tmp_path, base_url=server.url)
    assert not list(tmp_path.iterdir())


def test_an_unknown_name_lists_the_known_ones(server, tmp_path):
    with pytest.raises(ValueError, match="choose from tags-mathoverflow"):
        fetch("../toy", cache=tmp_path, base_url=server.url)
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "count"), [("tags-mathoverflow", 1594), ("email-Enron-core", 93), ("contact-prim-school", 242)]
)
def test_the_checksums_are_those_of_the_real_files(server, tmp_path, data, name, count):
    server.files = {f"/{path.name}": path.read_bytes() for path in data.glob(f"{name}-*")}
    assert len(fetch(name, cache=tmp_path, base_url=server.url)) == count
