"""The downloader, against a server on loopback."""

import logging
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from featmatch_ros import InputError
from featmatch_ros.files import sha256
from featmatch_ros.models.weights import official

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if "absent" in self.path else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(
            {"/short/w.pth": CONTENT[:1000], "/wrong/w.pth": CONTENT[::-1]}.get(self.path, CONTENT)
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield lambda how: official.Official(
            f"http://127.0.0.1:{server.server_port}/{how}/w.pth", "a licence", sha256(CONTENT)
        )
        server.shutdown()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_download_states_the_licence_shows_progress_on_a_terminal_and_happens_once(
    served, home, caplog, capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with caplog.at_level(logging.INFO):
        official.download(served("good"), "")
    official.download(served("absent"), "")
    assert (home / "weights/w.pth").read_bytes() == CONTENT
    assert "a licence" in caplog.text
    assert ("100%" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize(
    ("how", "cause"),
    [("short", "IncompleteRead|cut short"), ("wrong", "SHA-256"), ("absent", "404.*--weights")],
)
def test_a_broken_download_leaves_nothing(served, home, how, cause):
    with pytest.raises(InputError, match=cause):
        official.download(served(how), "")
    assert not list(home.glob("weights/*"))


def test_a_users_folder_stands_in_for_the_download(served, home, tmp_path):
    (tmp_path / "w.pth").write_bytes(CONTENT)
    official.download(served("absent"), str(tmp_path))
    assert (home / "weights/w.pth").read_bytes() == CONTENT


def test_a_matcher_is_found_under_torch_hubs_name_and_in_its_folder(home, tmp_path, monkeypatch):
    file = official.Official("file:///superpoint_lightglue.pth", "a licence", sha256(CONTENT))
    saved = tmp_path / "hub/checkpoints/superpoint_lightglue_v0-1_arxiv.pth"
    saved.parent.mkdir(parents=True)
    saved.write_bytes(CONTENT)
    assert official.find(file, "") is None
    assert official.find(file, str(saved.parent)) == saved
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    assert official.find(file, "") == saved
    assert official.find(file, "", torch_hub=False) is None
    saved.write_bytes(b"another program's file")
    assert official.find(file, "") is None
