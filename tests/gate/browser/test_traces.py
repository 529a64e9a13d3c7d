"""A trace is stored without secrets or the site's credentials."""

import io
import json
import shlex
import sys
import zipfile
from pathlib import Path

import pytest

from harness.gate.browser.traces import redact_trace
from tests.gate.browser.test_checks import OPEN, check, html, site  # noqa: F401

SERVE = """
import http.server as h, json, os
class Site(h.SimpleHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200), self.send_header("content-type", "application/json")
        self.send_header("set-cookie", "sid=" + "cookie-" + "91b7e3; HttpOnly"), self.end_headers()
        issued = {"jwt": "bearer-" + "5d20c4", "refresh_token": "refresh-" + "77aa01"}
        self.wfile.write(json.dumps(issued | {"note": os.environ["SHOP_TOKEN"], "shown": "Signed in"}).encode())
h.ThreadingHTTPServer(("127.0.0.1", int(os.environ["HARNESS_PORT"])), Site).serve_forever()
"""
PAGE = """<label>Password <input type="password"></label><button>Go</button><p></p><script>
document.querySelector("button").onclick = async () => {
  const body = new URLSearchParams({password: document.querySelector("input").value});
  const got = await (await fetch("/login", {method: "POST", body})).json();
  await fetch("/index.html", {headers: {authorization: "Bearer " + got.jwt}});
  document.querySelector("p").textContent = got.shown + " " + got.note;
}</script>"""


def test_a_trace_holds_no_secret_cookie_or_token_and_can_still_be_read(site):  # noqa: F811
    site.commit({"index.html": html(PAGE)})
    server = {"name": "web", "start": f"{Path(sys.executable).resolve()} -c {shlex.quote(SERVE)}"}
    steps = [OPEN, {"fill": "Password", "with": "typed 40c1 word"}, {"click": "Go"}, {"see": "Signed in"}]
    site.configure(check=[check(steps, server=server)], workspace={"pass_env": ["SHOP_TOKEN"]})
    site.add("api")

    site.run(env={"SHOP_TOKEN": "known-3f9a17c2"})

    [trace] = [each["digest"] for each in site.receipt("api")["checks"][0]["exhibits"] if each["kind"] == "trace"]
    [stored] = (site.path / ".git/harness").glob(f"**/{trace[:2]}/{trace[2:]}")
    archive = zipfile.ZipFile(io.BytesIO(stored.read_bytes()))
    text = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
    assert [each for each in ("3f9a17c2", "91b7e3", "5d20c4", "77aa01", "40c1") if each in text] == []
    requests = [json.loads(line)["snapshot"]["request"] for line in archive.read("trace.network").splitlines()]
    assert any(request["url"].endswith("/login") for request in requests) and "Signed in" in text


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        ({}, '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nprivate-40c1\r\n--b--'),
        ({"headers": [{"name": "Location", "value": "/home#access_token=private-40c1"}]}, ""),
        ({"url": "http://localhost/back?state=1&code=4/private%2D40c1"}, ""),
        ({}, "grant_type=authorization_code&code=private-40c1"),
        ({}, '{"jwt": "private-40c1"}'),
        ({}, '{"user": {"sessionId": "private-40c1"}}'),
        ({}, '{"next": "/back?code=private-40c1"}'),
    ],
)
def test_a_credential_is_taken_out_however_it_was_exchanged(reply, body):
    harmless = '{"code": "ERR_404_NOT_FOUND"}'
    with zipfile.ZipFile(trace := io.BytesIO(), "w") as archive:
        for name, text in {"trace.network": json.dumps(reply), "body": body, "error": harmless}.items():
            archive.writestr(name, text)

    redacted = zipfile.ZipFile(io.BytesIO(redact_trace(trace.getvalue(), lambda data: data)))

    assert b"40c1" not in redacted.read("trace.network") + redacted.read("body")
    assert redacted.read("error").decode() == harmless
