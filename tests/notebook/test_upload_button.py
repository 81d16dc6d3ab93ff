"""The upload control puts together what the browser sends in chunks, and leaves nothing behind."""

import random
import tempfile
from pathlib import Path

import pytest

from pamelakit.notebook.controls import uploads
from tests.helpers.explorers import send_files


@pytest.fixture
def arrived():
    return []


@pytest.fixture
def button(arrived, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return uploads.UploadButton("Upload", "", arrived.append)


@pytest.mark.parametrize("chunk", [1, 7, 50, 1000])
def test_a_folder_arrives_whole_wherever_the_chunks_end(button, arrived, monkeypatch, chunk):
    monkeypatch.setattr(uploads, "CHUNK_BYTES", chunk)
    sizes = {"run/first": 0, "run/a.otf2": 50, "run/a/0.evt": 7, "run/a/empty": 0, "run/b/0.evt": 93, "run/last": 0}
    files = {name: random.Random(name).randbytes(size) for name, size in sizes.items()}
    assert send_files(button, files) == ""
    (folder,) = arrived[0].paths
    assert arrived[0].title == "run"
    assert {name: (folder.parent / name).read_bytes() for name in files} == files


def test_the_files_last_as_long_as_their_upload(button, arrived, tmp_path):
    send_files(button, {"a.csv": "1", "b.csv": ""})
    assert arrived[0].title == "a.csv and 1 more"
    assert arrived[0].read(lambda paths: [path.read_text() for path in paths]) == ["1", ""]
    arrived.clear()
    assert not list(tmp_path.iterdir())


def test_a_cancelled_upload_is_deleted_and_the_next_one_arrives(button, arrived, tmp_path):
    button.receive({"kind": "begin", "id": "first", "files": [{"name": "a.csv", "size": 4}]})
    button.receive({"kind": "chunk", "id": "first"}, [b"12"])
    button.receive({"kind": "cancel", "id": "first"})
    button.receive({"kind": "chunk", "id": "first"}, [b"34"])
    assert not arrived
    assert not list(tmp_path.iterdir())
    send_files(button, {"a.csv": "5678"})
    assert arrived[0].paths[0].read_text() == "5678"


def test_a_full_disk_gets_a_message(button, arrived, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "open", full)
    assert "No space left on device" in send_files(button, {"a.csv": "1"})
    assert not arrived


def test_files_of_one_name_are_refused(button, arrived):
    assert "same name" in send_files(button, {"a\n": "1", "a\t": "2"})
    assert not arrived
