"""Downloads, from a server on loopback."""

import functools
import gzip
import hashlib
import http.server

import pytest

from denn.core.errors import DennError
from denn.data.readers import idx
from denn.data.resolver import FileResolver

CONTENT = bytes(range(256)) * 99
COMPRESSED = gzip.compress(CONTENT)
BODIES = {"html": b"<html>", "mislabelled": b"<html>", "corrupt": gzip.compress(b"other")}


@pytest.fixture
def request_log():
    """The behaviour that each request asked for, which is the first component of its path."""
    return []


@pytest.fixture
def resolve_file(project_directory, start_server, request_log):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            request_log.append(behavior := self.path.split("/")[1])
            statuses = {"forbidden": 403, "flaky": 503 if len(request_log) < 3 else 200}
            body = BODIES.get(behavior, COMPRESSED)
            self.send_response(statuses.get(behavior, 200))
            content_type = "text/html" if behavior == "html" else "application/gzip"
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:50] if behavior == "truncated" else body)

    def resolve(*behaviors, scheme="http", local_paths=(), offline=False):
        base_url = start_server(Handler, scheme)
        urls = [f"{base_url}/{behavior}/toy.gz" for behavior in behaviors]
        sha256 = hashlib.sha256(CONTENT).hexdigest()
        read = functools.partial(idx.read_verified, sha256=sha256, dataset_name="toy")
        return FileResolver((), offline).resolve_file("toy", urls, local_paths, read)

    return resolve


@pytest.mark.parametrize(
    ("behavior", "scheme", "reason"),
    [
        ("truncated", "http", "was truncated"),
        ("corrupt", "http", "checksum"),
        ("forbidden", "http", "HTTP 403"),
        ("html", "http", "an HTML page"),
        ("mislabelled", "http", "Not a gzipped file"),
        ("valid", "https", "certificate"),
    ],
)
def test_a_failed_download_leaves_no_file_and_names_the_manual_step(
    resolve_file, project_directory, behavior, scheme, reason
):
    with pytest.raises(DennError, match=f"(?s)needs toy.gz.*put it in datasets/toy/.*{reason}"):
        resolve_file(behavior, scheme=scheme)
    assert not [path for path in project_directory.rglob("*") if path.is_file()]


def test_a_transient_error_is_retried(resolve_file, request_log):
    assert resolve_file("flaky") == CONTENT
    assert request_log == ["flaky"] * 3


def test_the_next_mirror_is_tried_after_a_permanent_error(
    resolve_file, request_log, project_directory
):
    assert resolve_file("forbidden", "valid") == CONTENT
    assert request_log == ["forbidden", "valid"]
    assert (project_directory / "data/downloads/toy/toy.gz").read_bytes() == COMPRESSED


def test_a_valid_local_copy_is_used_and_a_damaged_one_skipped(
    resolve_file, request_log, project_directory
):
    damaged_path, valid_path = project_directory / "damaged.gz", project_directory / "valid"
    damaged_path.write_bytes(COMPRESSED[:50])
    valid_path.write_bytes(CONTENT)
    assert resolve_file("valid", local_paths=[damaged_path, valid_path]) == CONTENT
    assert not request_log


def test_offline_mode_makes_no_request(resolve_file, request_log):
    with pytest.raises(DennError, match="downloads are disabled"):
        resolve_file("valid", offline=True)
    assert not request_log
