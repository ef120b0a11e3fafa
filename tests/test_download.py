import hashlib
import io
import json
import os
import threading
import time
import unicodedata
import zipfile
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from voicedetect.corpora import download
from voicedetect.corpora.svd import SVD
from voicedetect.corpora.voiced import Voiced
from voicedetect.storage.cache import Cache

TABLE = "AufnahmeID,AufnahmeTyp,SprecherID\n1,n,1\n2,p,2\n3,p,3\n"


class Handler(BaseHTTPRequestHandler):
    """Serves `files`, with the next of `faults` for each request of an archive."""

    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        server.requests.append((self.path, asked))
        fault = server.faults.pop(0) if server.faults and self.path.endswith(".zip") else None
        if not self.headers["User-Agent"].startswith("voicedetect/"):
            self.send_error(403)
            return
        if isinstance(fault, dict):
            self.send_response(429)
            self.send_header("Retry-After", fault["wait"])
            self.end_headers()
            return
        if fault == "busy" or self.path not in server.files:
            self.send_error(503 if fault else 404)
            return
        start = int(asked[6:-1]) if asked and fault != "no ranges" else 0
        body = server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write({"cut": body[:100_000], "garbled": body[::-1]}.get(fault, body))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def publish(server, archives):
    files = []
    for at, (name, content) in enumerate(archives.items()):
        server.files[f"/{at}.zip"] = content
        entry = {"key": unicodedata.normalize("NFD", name), "size": len(content)}
        entry["checksum"] = f"md5:{hashlib.md5(content).hexdigest()}"
        files.append(entry | {"links": {"self": f"{server.url}/{at}.zip"}})
    server.files["/record"] = json.dumps({"files": files}).encode()
    return ["--url", f"{server.url}/record"]


@pytest.fixture
def record(server):
    def visit(number, **extra):
        speech = {f"../{number}/{number}-phrase.nsp": bytes(range(256)) * 1000}
        return zipped(speech | {f"{number}-phrase-egg.egg": "x", f"{number}-a_h.nsp": "x"} | extra)

    server.files["/voice_data.csv"] = TABLE.encode()
    return publish(
        server,
        {"healthy.zip": visit(1), "Ödem.zip": visit(2), "Polyp.zip": visit(3), "data.zip": b""},
    )


def kept(folder):
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return sorted(str(file) for file in files if file.parts[0] != ".downloads")


def test_chosen_diagnoses_arrive_once_with_only_the_speech(run, server, record, tmp_path):
    result = run("download", "svd", tmp_path, *record, "--diagnoses", "ödem")
    assert (result.status, "CC BY 4.0" in result.out) == (0, True)
    assert kept(tmp_path) == [
        "1/sentences/1-phrase.nsp",
        "2/sentences/2-phrase.nsp",
        "voice_data.csv",
    ]
    server.requests.clear()
    run("download", "svd", tmp_path, *record)
    assert [path for path, _ in server.requests] == ["/record", "/2.zip"]
    assert len(SVD(str(tmp_path)).read(Cache()).table) == 3
    assert "--list" in run("download", "svd", tmp_path, *record, "--diagnoses", "flu").err
    assert "Ödem" in run("download", "svd", "--list", *record).out


@pytest.mark.parametrize("faults", [["cut", "busy", "cut"], ["cut", "no ranges"], ["garbled"]])
def test_a_faulty_connection_is_survived(run, server, record, tmp_path, faults):
    server.faults = list(faults)
    assert run("download", "svd", tmp_path, *record).status == 0
    assert (tmp_path / "3/sentences/3-phrase.nsp").read_bytes() == bytes(range(256)) * 1000
    assert any(asked for _, asked in server.requests) == ("cut" in faults)


def test_a_server_that_asks_us_to_wait_is_heeded(run, server, record, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=(pauses := []).append))
    waits = ["7", formatdate(time.time() + 300, usegmt=True), "soon", "3600"]
    server.faults = [{"wait": wait} for wait in waits]
    assert "asks us to wait 60 minutes" in run("download", "svd", tmp_path, *record).err
    assert pauses == [7, pytest.approx(300, abs=60), 0]


def test_a_later_run_resumes(run, server, record, tmp_path):
    server.faults = ["cut"] + ["busy"] * (download.ATTEMPTS - 1)
    assert "again to resume" in run("download", "svd", tmp_path, *record).err
    server.requests.clear()
    assert run("download", "svd", tmp_path, *record).status == 0
    assert server.requests[1] == ("/2.zip", "bytes=65536-")


def test_a_wrong_checksum_keeps_nothing(run, server, record, tmp_path):
    server.faults = ["garbled"] * 2
    assert "checksum" in run("download", "svd", tmp_path, *record).err
    assert kept(tmp_path) == []


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs the list of open files")
def test_a_damaged_archive_is_closed_before_it_is_deleted(run, server, tmp_path, monkeypatch):
    def unlink_as_windows_does(path, missing_ok=False):
        if path.resolve() in [link.resolve() for link in Path("/proc/self/fd").iterdir()]:
            raise PermissionError(f"{path} is being used by another process")
        unlink(path, missing_ok)

    unlink = Path.unlink
    monkeypatch.setattr(Path, "unlink", unlink_as_windows_does)
    server.files["/voiced.zip"] = zipped({"voice001.dat": "sound"}).replace(b"sound", b"noise")
    result = run("download", "voiced", tmp_path, "--url", f"{server.url}/voiced.zip")
    assert "arrived damaged" in result.err
    assert not list(tmp_path.rglob("*.partial"))


def test_real_svd_archives(run, server, shared, tmp_path):
    archives = {file.name: file.read_bytes() for file in shared.glob("svd-downloads/zenodo/*.zip")}
    assert run("download", "svd", tmp_path, *publish(server, archives)).status == 0
    assert len(SVD(str(tmp_path), "vowels").read(Cache()).table) == 45


def test_voiced_is_checked_against_its_own_list(run, server, shared, tmp_path):
    members = {
        f"voiced-1.0.0/{file.name}": file.read_bytes() for file in (shared / "voiced").iterdir()
    }
    command = ["download", "voiced", tmp_path, "--url", f"{server.url}/voiced.zip"]
    server.files["/voiced.zip"] = zipped(members | {"voiced-1.0.0/voice007.dat": "other"})
    assert "voice007.dat" in run(*command).err
    server.files["/voiced.zip"] = zipped(members)
    assert run(*command).status == 0
    assert len(Voiced(str(tmp_path)).read(Cache()).table) == 208
    assert not (tmp_path / "voice001.txt").exists()
    (tmp_path / "voice001-info.txt").write_text("corrected")
    assert run(*command).status == 0
    assert (tmp_path / "voice001-info.earlier1.txt").read_text() == "corrected"
