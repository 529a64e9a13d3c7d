"""Runs a browser check: starts the candidate's servers, has its flows walked, and judges the results."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness.gate.browser import launching
from harness.gate.browser.orders import Orders, Report, Walked
from harness.gate.browser.traces import redact_trace
from harness.model.base.errors import Broken
from harness.model.base.pictures import detect_image_suffix
from harness.model.base.text import count, listing
from harness.model.config.browser import Browser
from harness.model.design.comparing import find_departures
from harness.model.design.pins import Pin
from harness.model.records.work import Attachment, CheckResult
from harness.project.workspace.access import find_own_program
from harness.project.workspace.servers import NotServing, serve
from harness.project.workspace.workspace import Workspace
from harness.system.process import launch
from harness.system.process.lock import Lock

_MOST_TOLD = 25


def check_in_browser(
    workspace: Workspace, browser: Browser, pin: Pin | None, timeout: float, holding: Iterable[Lock]
) -> CheckResult:
    try:
        program = launching.find_chromium(workspace.context.policy)
    except Broken as error:
        return CheckResult("error", f"{error.message.removesuffix('.')}: {error.hint}", b"", blameless=True)
    first, log = int(workspace.variables["HARNESS_PORT"]), bytearray()
    urls = {server.variable: f"http://127.0.0.1:{first + place}" for place, server in enumerate(browser.server)}
    try:
        with ExitStack() as servers:
            for place, server in enumerate(browser.server):
                rules = server.start, server.ready, server.timeout
                servers.enter_context(serve(workspace, *rules, log, port=first + place, variables=urls))
            out, url = workspace.context.next_job().path, urls[browser.server[-1].variable]
            orders = Orders(chromium=program, out=str(out), url=url, check=browser)
            result = _run_driver(workspace, orders, browser, pin, timeout, holding)
    except NotServing as error:
        result = CheckResult(
            "error" if error.timed_out else "fail", str(error), b"", is_over_memory=error.is_over_memory
        )
    return replace(result, log=workspace.context.redact(bytes(log) + b"\n" + result.log))


def _run_driver(
    workspace: Workspace, orders: Orders, browser: Browser, pin: Pin | None, timeout: float, holding: Iterable[Lock]
) -> CheckResult:
    context = workspace.context
    job = launching.make_driver_job(orders, workspace.job("", timeout).env, timeout)
    needed = [*find_own_program(), Path(orders.chromium).parent]
    access = workspace.sandbox.decide_access(readable=needed, writable=[Path(orders.out)])
    job = workspace.sandbox.contain(job, workspace.containment, access)
    ran = workspace.run_job("the browser", job, orders.model_dump_json().encode(), holding)
    report = launching.read_report(orders) if ran.exit.is_clean else None
    if not report or report.error:
        why = f"failed: {report.error}" if report else str(ran.exit)
        is_over_memory = ran.exit.cause == "memory"
        blameless = not is_over_memory and ran.exit.cause != "total"
        return CheckResult(
            "error", f"the browser {why}", ran.stdout, blameless=blameless, is_over_memory=is_over_memory
        )
    problems = [
        [*walked.problems, *_find_pin_departures(walked, pin, flow.scheme == "dark", (*browser.ignore, *flow.ignore))]
        for flow, walked in zip(browser.flow, report.flows, strict=True)
    ]
    told = [f"{walked.name}: {each}" for walked, own in zip(report.flows, problems, strict=True) for each in own]
    log, exhibits = _format_log(report, told, pin), []
    for kind, name, file in _list_attachments(report):
        if not (data := launch.read(file)) or (kind == "screenshot" and not detect_image_suffix(data)):
            return CheckResult("error", f'the {kind} "{name}" is missing', log, blameless=True)
        data = redact_trace(data, context.redact) if kind == "trace" else data
        digest = context.project.ledger.artifacts.put_exactly(data)
        exhibits.append(Attachment.model_validate({"kind": kind, "name": name, "digest": digest}))
    if told:
        more = f", and {count(len(told) - 1, 'more problem')}" if told[1:] else ""
        return CheckResult("fail", told[0] + more, log, exhibits=tuple(exhibits))
    detail = f"{count(len(report.flows), 'flow')} passed at {listing(map(str, browser.widths))}px"
    return CheckResult("pass", detail, log, exhibits=tuple(exhibits))


def _find_pin_departures(walked: Walked, pin: Pin | None, dark: bool, ignored: tuple[str, ...]) -> list[str]:
    found = (each for look in walked.looks if pin for each in find_departures(look.measured, pin.concept, dark=dark))
    return [each for each in dict.fromkeys(found) if not any(text in each for text in ignored)]


def _list_attachments(report: Report) -> Iterator[tuple[str, str, Path]]:
    """Yield the kind, name and file of each screenshot and trace in a report."""
    for walked in report.flows:
        for look in walked.looks:
            yield "screenshot", f"{walked.name}: {look.name}, at {look.width}px", Path(look.file)
        yield "trace", walked.name, Path(walked.trace)


def _format_log(report: Report, problems: list[str], pin: Pin | None) -> bytes:
    """Return the check's log. The problems come last, since a builder is given only the end."""
    lines = [f"Chromium {report.version}{f', against the design {pin.label}' if pin else ''}"]
    lines += [f"\nFlow: {walked.name}\n{walked.log}" for walked in report.flows]
    lines += [f"\n{count(len(problems), 'problem')}", *(f"- {each}" for each in problems[:_MOST_TOLD])]
    lines += [f"- and {len(problems) - _MOST_TOLD} more"] if problems[_MOST_TOLD:] else []
    return "\n".join(lines).encode(errors="replace") + b"\n"
