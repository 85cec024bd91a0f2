"""Downloads of encoders, from a stand-in for the hub on loopback."""

import http.server
import os
import subprocess
import sys
import threading
import time

import pytest

BODY = b'{"num_hidden_layers": 1}'
PROGRAM = """
import time
from tlrr_jax import cli
from tlrr_jax.cli import report
from tlrr_jax.encoders import catalog

time.sleep = lambda seconds: None  # The pauses between the hub's attempts.
report.run = lambda _: print(catalog.resolve("minilm", catalog.TEXT_ENCODERS).json("config.json"))
raise SystemExit(cli.main(["report", "run"]))
"""


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.server.fault == "silent":
            time.sleep(1)
            return
        self.send_response(503 if self.server.fault == "unavailable" else 200)
        self.send_header("X-Repo-Commit", self.path.split("/")[-2])
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(BODY[:5] if self.server.fault else BODY)
        if self.server.fault == "stalled":
            time.sleep(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def download(tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TLRR_CACHE": str(tmp_path / "cache"),
        "HF_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    impatient = (
        "from huggingface_hub import constants\n"
        "from tlrr_jax.encoders import catalog\n"
        "catalog._SILENCE_SECONDS = constants.HF_HUB_DOWNLOAD_TIMEOUT = 0.3\n"
    )

    def run(fault=None):
        server.fault = fault
        program = impatient + PROGRAM if fault in ("silent", "stalled") else PROGRAM
        command = [sys.executable, "-c", program]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    yield run
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("fault", ["silent", "unavailable", "stalled", "cut off"])
def test_a_failed_download_is_a_message_and_works_later(download, fault):
    result = download(fault)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "Cannot download config.json" in result.stderr and "TLRR_ENCODERS" in result.stderr
    assert ("timed out" in result.stderr) == (fault in ("silent", "stalled"))
    assert "num_hidden_layers" in download().stdout


def test_a_damaged_download_is_fetched_again(download, tmp_path):
    download()
    (file,) = tmp_path.rglob("snapshots/*/config.json")
    file.write_bytes(b"")
    assert "num_hidden_layers" in download().stdout
