"""Controls the browser from a separate program. It runs as a job, so its deadline also ends a browser that hangs."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import Browser as Chromium
from playwright.sync_api import Error, sync_playwright

from harness.gate.browser.orders import REPORT, Look, Orders, Report
from harness.gate.browser.probe import Probe
from harness.gate.browser.walk import Walk
from harness.system.process.files import write_atomically

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def main() -> None:
    orders = Orders.model_validate_json(sys.stdin.buffer.read())
    try:
        report = _run_orders(orders)
    except Error as error:
        print(error.message)
        report = Report(error=error.message.splitlines()[0])
    write_atomically(Path(orders.out, REPORT), report.model_dump_json().encode())


def _run_orders(orders: Orders) -> Report:
    # A candidate's server already runs with the check's rights. A reference is a stranger's, and gets Chromium's
    # own sandbox, which cannot start as root.
    is_walled_in = bool(orders.study) and os.geteuid() != 0
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=orders.chromium, args=_QUIET, chromium_sandbox=is_walled_in
        )
        report, out = Report(version=chromium.version), Path(orders.out)
        if orders.study:
            return report.but(studied=_study_reference(chromium, orders.study, out / "reference.png"))
        assert orders.check
        visited: set[str] = set()
        for number, flow in enumerate(orders.check.flow, start=1):
            print(f"flow: {flow.name}", flush=True)
            walked = Walk(chromium, orders.check, flow, orders.url, out / f"flow-{number}", visited).run()
            report = report.but(flows=(*report.flows, walked))
        return report


def _study_reference(chromium: Chromium, subject: str, file: Path) -> Look:
    """Open a page or a picture, and measure its design."""
    page = chromium.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    if is_picture := subject.startswith("/"):
        page.route("**/*", lambda route: route.fulfill(path=subject))
    reply = page.goto("http://localhost/picture" if is_picture else subject)
    if reply and not reply.ok:
        raise Error(f"it answered {reply.status}")
    if is_picture and not page.evaluate("document.images[0]?.naturalWidth"):
        raise Error("it is not a picture that a browser can show")
    if not is_picture:
        with suppress(Error):
            page.wait_for_load_state("networkidle", timeout=5000)
        page.screenshot(path=file, full_page=True, clip={"x": 0, "y": 0, "width": 1280, "height": 2400})
    (probe := Probe(page)).settle()
    measured = probe.measure(is_picture=is_picture)
    return Look(name=page.title(), width=1280, file=subject if is_picture else str(file), measured=measured)
