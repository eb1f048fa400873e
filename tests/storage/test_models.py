"""Downloading a model, through the real hub client, from a mirror on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from sublang.errors import SublangError
from sublang.storage.models import find_model

HELD, NEWER, OLDER = "a" * 40, "b" * 40, "c" * 40
FILES = {
    "config.json": b'{"model_type": "bert"}',
    "vocab.txt": b"[PAD]\n",
    "model.safetensors": b"weights",
    "pytorch_model.bin": b"the same weights",
    "onnx/config.json": b"{}",
}


def pages():
    """The pages of a mirror that lists a newer commit than the one whose files it holds."""
    tree = [
        {"type": "file", "path": name, "size": len(content), "oid": etag(content)} for name, content in FILES.items()
    ]
    found = {f"/lab/tiny/resolve/{at}/{name}": content for name, content in FILES.items() for at in ("main", HELD)}
    found |= {f"/lab/tiny/resolve/{at}/{name}": content for name, content in FILES.items() for at in ("v1", OLDER)}
    found |= {f"/api/models/lab/tiny/tree/{commit}": json.dumps(tree).encode() for commit in (HELD, OLDER)}
    found["/api/models/lab/tiny/revision/main"] = json.dumps({"id": "lab/tiny", "sha": NEWER}).encode()
    return found


def etag(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def mirror(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            content = pages().get(self.path.partition("?")[0], b"")
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", OLDER if "/v1/" in self.path or OLDER in self.path else HELD)
            self.send_header("ETag", etag(content))
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def find(name):
        """Find the model in a process of its own, because the client reads its address when it is imported."""
        code = f"from sublang.storage.models import find_model; print(find_model({name!r}).folder)"
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        own = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        return subprocess.run([sys.executable, "-c", code], env=own | settings, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(find=find, asked=asked)
        server.shutdown()


def test_a_model_is_downloaded_once_from_the_commit_that_the_mirror_holds(mirror):
    first = mirror.find("lab/tiny")
    assert first.returncode == 0, first.stderr
    folder = Path(first.stdout.strip())
    wanted = "config.json", "vocab.txt", "model.safetensors"
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {name: FILES[name] for name in wanted}

    mirror.asked.clear()
    assert mirror.find("lab/tiny").stdout == first.stdout
    assert not mirror.asked


@pytest.mark.parametrize("revision", ["v1", OLDER])
@pytest.mark.slow
def test_a_revision_is_fetched_though_another_is_cached(mirror, revision):
    assert Path(mirror.find("lab/tiny").stdout.strip()).name == HELD
    pinned = mirror.find(f"lab/tiny@{revision}")
    assert Path(pinned.stdout.strip()).name == OLDER, pinned.stderr
    mirror.asked.clear()
    assert mirror.find(f"lab/tiny@{revision}").stdout == pinned.stdout
    assert not mirror.asked


def test_an_unknown_model_is_named_with_the_remedy(mirror):
    message = mirror.find("lab/other").stderr.splitlines()[-1]
    assert '"lab/other" is not a folder and could not be downloaded' in message
    assert message.endswith("give a local folder.")


@pytest.mark.parametrize("name", ["./modle", "../x", "~/x", "runs/x/model", "runs/modle", "run/model", "modle"])
def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for folder in ("runs", "model"):
        (tmp_path / folder).mkdir()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("the hub was asked"))
    with pytest.raises(SublangError, match="is not a folder"):
        find_model(name)
