import http.server
import ssl
import threading

import pytest
import trustme
from helpers import create_plan, prepare_dataset

from denn.data import download


@pytest.fixture
def prepare_entry(project_directory):
    """A function that prepares the `own_data` entry given by its keyword arguments."""

    def prepare(**entry):
        plan = create_plan({"own_data": {"mine": entry}})
        return prepare_dataset(plan, plan.datasets.get_dataset("mine"))

    return prepare


@pytest.fixture
def start_server(monkeypatch):
    """A function that serves a request handler on loopback, enables downloads, returns the URL."""
    servers = []

    def start(handler_class, scheme="http"):
        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), handler_class))
        if scheme == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DENN_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "RETRY_DELAY_SECONDS", 0)
        return f"{scheme}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
