"""Two tasks and the contract between them."""

import sys

import pytest

from tests.support.project import write

SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "integer"}}}
PRODUCER = write("api.sh", """echo '{"total": 990}'""")
CONSUMER = write("ui.sh", "grep -q total")


@pytest.fixture
def pair(project):
    project.add("api", builds=PRODUCER)
    project.add("ui", builds=CONSUMER)
    project.contracts["orders"] = {
        "id": "orders",
        "producer": "api",
        "consumers": ["ui"],
        "meaning": "total is in cents",
        "schema": SCHEMA,
        "examples": [{"total": 1250}],
        "counterexamples": [{"total": "12.50"}],
        "produce": "sh api.sh",
        "consume": "sh ui.sh",
        "agreed": True,
    }
    return project


def rounds(project):
    return len(project.calls("api")), len(project.calls("ui"))


HTTP = {
    "serve": [sys.executable, "-S", "api.py"],
    "ready": "/orders/1",
    "requests": [{"path": "/orders/1"}, {"path": "/orders/0", "status": 404, "schema": {"required": ["error"]}}],
    "consume": [sys.executable, "-S", "ui.py"],
}
CLIENT = """\
import json, os, urllib.request
print("owes", json.load(urllib.request.urlopen(os.environ["HARNESS_URL"] + "/orders/1"))["total"])
"""


def server(found=None, missing=(404, {"error": "no such order"})):
    return f"""\
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Orders(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = (200, {found or {"total": 990}}) if self.path == "/orders/1" else {missing}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

HTTPServer(("127.0.0.1", int(os.environ["HARNESS_PORT"])), Orders).serve_forever()
"""
