"""Encoders behind a firewall. The hub is a server of ours, which refuses everything."""

import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from voicedetect.frontends.encoder_files import PINNED

LOCATE = """
import sys
from voicedetect.errors import UserError
from voicedetect.frontends.encoder_files import locate
for name in sys.argv[1:]:
    try:
        print(locate(name, None)[2])
    except UserError as error:
        print(error)
"""


class Firewall(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_HEAD = do_GET


def test_cached_encoders_need_no_hub_and_ours_stay_at_their_revision(tiny_encoders, tmp_path):
    ours, theirs, later = "openai/whisper-small", "lab/encoder", "f" * 40
    for name, revisions in {ours: [PINNED[ours], later], theirs: [later]}.items():
        folder = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        for revision in revisions:
            shutil.copytree(tiny_encoders / "whisper", folder / "snapshots" / revision)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(later)
    with ThreadingHTTPServer(("127.0.0.1", 0), Firewall) as server:
        server.asked = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        command = [sys.executable, "-c", LOCATE, ours, theirs, "lab/absent"]
        printed = subprocess.check_output(command, env=environment, text=True, timeout=120)
        server.shutdown()
    *revisions, problem = printed.splitlines()
    assert revisions == [PINNED[ours], later]
    assert "lab/absent is not a folder and could not be fetched" in problem
    assert {path for path in server.asked if "/models/" in path} == {"/api/models/lab/absent"}
