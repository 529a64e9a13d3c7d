"""Walks one flow in a fresh profile, and notes all that is wrong on the way."""

import math
import re
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser as Chromium
from playwright.sync_api import ConsoleMessage, Error, Request, Response, Route

from harness.gate.browser import steps
from harness.gate.browser.links import find_dead_links
from harness.gate.browser.orders import Look, Walked
from harness.gate.browser.probe import Probe
from harness.model.base.text import one_line
from harness.model.config.browser import Browser, Flow, Step

_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")
_HEIGHT, _TALLEST = 800, 6000
_STREAMING = 2.0
"""Seconds to wait for a reply that has begun. One that streams never ends."""
_LOOKS = 5


class Walk:
    """One run through one flow, which collects its problems, screenshots and trace."""

    def __init__(
        self, chromium: Chromium, check: Browser, flow: Flow, origin: str, stem: Path, visited: set[str]
    ) -> None:
        """Open a fresh profile. `visited` has the addresses that any flow of the check has been at."""
        self._check, self._flow, self._origin, self._stem = check, flow, origin, stem
        self._width = flow.width or max(check.widths)
        self._profile = chromium.new_context(
            viewport={"width": self._width, "height": _HEIGHT},
            color_scheme=flow.scheme,
            reduced_motion="reduce",
            service_workers="block",  # Their requests could be neither broken nor kept to this machine.
        )
        self._profile.set_default_timeout(check.patience * 1000)
        self._profile.route("**/*", self._route)
        self._page = self._profile.new_page()
        self._problems: dict[str, list[int]] = {}
        """Each with the widths that it was seen at, if it depends on them."""
        self._looks: list[Look] = []
        self._log: list[str] = []
        self._links: dict[str, str] = {}
        self._breaks: list[Step] = []
        self._met: list[Step] = []
        self._stopped: list[str] = []
        """The addresses of the requests that we failed ourselves, each until the console has complained of it."""
        self._in_flight: dict[Request, float] = {}
        """Each with the time after which it is not waited for."""
        self._visited = visited
        self._dangling: dict[str, str] = {}
        self._has_crashed = False
        self._listen()

    def run(self) -> Walked:
        self._profile.tracing.start(snapshots=True, screenshots=False, title=self._flow.name)
        if all(self._take_step(number, step) for number, step in enumerate(self._flow.steps, start=1)):
            if not self._flow.steps[-1].look:
                self._look("end")
            self._mend()
            self._follow_links()
        self._profile.tracing.stop(path=(trace := f"{self._stem}.zip"))
        self._profile.close()
        ignored = (*self._check.ignore, *self._flow.ignore)
        told = [f"{text}{_format_widths(widths)}" for text, widths in self._problems.items()]
        problems = [text for text in told if text.startswith("step ") or not any(each in text for each in ignored)]
        log = "\n".join([*self._log, *(f"ignored: {text}" for text in told if text not in problems)])
        return Walked(name=self._flow.name, problems=tuple(problems), looks=tuple(self._looks), trace=trace, log=log)

    def _take_step(self, number: int, step: Step) -> bool:
        """Take one step, and return whether the flow can go on."""
        self._log.append(f"{number}. {step}")
        if step.reload or step.open or step.gone or step.mend:  # None of these may overtake what is under way.
            self._await_quiet()
        if step.look:
            self._look(step.look)
        elif step.broken:
            self._breaks.append(step)
        elif step.mend:
            self._mend()
        else:
            try:
                steps.take_step(step, self._page, self._origin, self._check.patience * 1000)
            except (Error, AssertionError) as error:
                if self._has_crashed or self._page.is_closed():
                    raise Error("the page crashed, or was closed") from error
                self._note(f"step {number}, {step}: {_explain_failure(step, error, self._check.patience)}")
                self._describe_failure(number)
                return False
            with suppress(Error):  # The page may be on its way to another.
                self._collect_links(Probe(self._page))
        return True

    def _look(self, name: str) -> None:
        """Audit the page and take a screenshot at each width. Start again if it navigates meanwhile."""
        for _ in range(_LOOKS):
            self._await_quiet()
            taken = len(self._looks)
            try:
                return self._audit(name)
            except Error as error:
                if self._has_crashed or not re.search(r"(?i)context|navigat|frame|capture", error.message):
                    raise
                del self._looks[taken:]
                self._page.wait_for_load_state()
            finally:
                with suppress(Error):
                    self._page.set_viewport_size({"width": self._width, "height": _HEIGHT})
        return self._note(f'step look "{name}": the page kept going to another')

    def _audit(self, name: str) -> None:
        probe = Probe(self._page)
        for width in self._check.widths:
            self._page.set_viewport_size({"width": width, "height": _HEIGHT})
            probe.settle()
            for problem in (*probe.misfits(), *probe.violations()):
                self._note(f"{urlsplit(self._page.url).path}: {problem}", width)
            self._collect_links(probe)
            self._looks.append(self._photograph(name, width).but(measured=probe.measure()))

    def _photograph(self, name: str, width: int) -> Look:
        file = f"{self._stem}-{len(self._looks) + 1}.png"
        self._page.screenshot(
            path=file, full_page=True, clip={"x": 0, "y": 0, "width": 2 * width, "height": _TALLEST}, timeout=60_000
        )
        return Look(name=name, width=width, file=file)

    def _describe_failure(self, number: int) -> None:
        with suppress(Error):
            outline = self._page.locator("body").aria_snapshot(timeout=2000)
            self._log.append(f"The page at {self._strip_origin(self._page.url)} then held:\n{outline[:2500]}")
            self._looks.append(self._photograph(f"failed at step {number}", self._width))

    def _note(self, problem: str, width: int | None = None) -> None:
        widths = self._problems.setdefault(one_line(self._strip_origin(problem), 500), [])
        widths += [width] if width and width not in widths else []

    def _strip_origin(self, text: str) -> str:
        """Remove the server's origin from text, since its port differs from run to run."""
        return text.replace(self._origin, "")

    # Requests and the console

    def _listen(self) -> None:
        self._profile.on("request", lambda request: self._in_flight.update({request: math.inf}))
        self._profile.on("response", self._on_response)
        self._profile.on("requestfinished", self._on_request_end)
        self._profile.on("requestfailed", self._on_request_end)
        self._page.on("framenavigated", lambda frame: self._visited.add(frame.url))
        self._profile.on("console", self._on_console)
        self._profile.on("weberror", lambda thrown: self._note(f"uncaught in the page: {thrown.error.message}"))
        self._page.on("dialog", lambda dialog: dialog.accept())
        self._page.on("crash", lambda _: setattr(self, "_has_crashed", True))

    def _on_response(self, response: Response) -> None:
        if (request := response.request) in self._in_flight:
            self._in_flight[request] = time.monotonic() + (request.resource_type != "eventsource") * _STREAMING

    def _on_request_end(self, request: Request) -> None:
        self._in_flight.pop(request, None)

    def _on_console(self, message: ConsoleMessage) -> None:
        url = message.location.get("url", "")
        if message.type != "error":
            return
        if not message.text.startswith("Failed to load resource"):
            self._note(f"console error: {message.text}")
        elif url in self._stopped:
            self._stopped.remove(url)
        elif urlsplit(url).path != "/favicon.ico":
            self._note(f"console error: {message.text}: {url}")

    def _route(self, route: Route) -> None:
        """Let a request through, or fail it because a step breaks it or its host is not allowed."""
        request, address = route.request, urlsplit(route.request.url)
        step = next((step for step in self._breaks if _is_broken(step, request.method, address.path)), None)
        if not step and self._may_reach(request.url):
            route.continue_()
            return
        self._stopped.append(request.url)
        if step:
            self._met.append(step)
        else:
            self._note(f"the page asks for {address.hostname}, which is not among the check's `hosts`")
        if step and step.status:
            route.fulfill(status=step.status, headers={"Access-Control-Allow-Origin": "*"})
        else:
            route.abort()

    def _may_reach(self, url: str) -> bool:
        return any(fnmatchcase(urlsplit(url).hostname or "", host) for host in (*_THIS_MACHINE, *self._check.hosts))

    def _mend(self) -> None:
        """Stop breaking requests, and note any break that no request met."""
        for step in (step for step in self._breaks if step not in self._met):
            self._note(f"step {step} stopped no request, so that failure was not tried")
        self._breaks, self._met = [], []

    def _await_quiet(self) -> None:
        deadline = time.monotonic() + self._check.patience
        self._page.wait_for_timeout(40)
        while time.monotonic() < min(deadline, max(self._in_flight.values(), default=0)):
            self._page.wait_for_timeout(40)
        self._log += [f"did not wait for the end of {self._strip_origin(request.url)}" for request in self._in_flight]
        self._in_flight.clear()

    # Links

    def _collect_links(self, probe: Probe) -> None:
        for link in probe.links():
            self._links.setdefault(link["url"].partition("#")[0], link["text"])
            if link["leadsNowhere"]:
                self._dangling[link["url"]] = link["text"]

    def _follow_links(self) -> None:
        """Note the dead links among those collected.

        This comes last, since a link may sign the visitor out. A fragment that a flow went to is taken to be a route.
        """
        for url, text in self._dangling.items():
            if url not in self._visited:
                self._note(f'the link "{text}" is dead: nothing on the page is {url}')
        cookies = "; ".join(f"{each['name']}={each['value']}" for each in self._profile.cookies())
        for url, problem in find_dead_links(self._links, self._origin, cookies, self._check):
            self._note(f'the link "{self._links[url]}" is dead: {url} {problem}')


def _is_broken(step: Step, method: str, path: str) -> bool:
    wanted, _, pattern = (step.broken or "").rpartition(" ")
    return wanted in ("", method) and fnmatchcase(path, pattern)


def _format_widths(widths: list[int]) -> str:
    return f" (at {', '.join(map(str, widths))}px)" if widths else ""


def _explain_failure(step: Step, error: Exception, patience: float) -> str:
    said = str(error)
    if several := re.search(r"resolved to (\d+) elements", said if "strict mode" in said else ""):
        return f"{several[1]} things have that name"
    if step.field and (actual := re.search(r"(?m)^Actual value: (.*?) ?$", said)) and "not found" not in said:
        return f'it holds "{actual[1]}"'
    if isinstance(error, AssertionError) or "Timeout" in said:
        what = "it is still there" if step.gone else "it is not on the page" if step.see else "it cannot be done"
        return f"{'the page is elsewhere' if step.at else what} after {patience:g}s"
    return said.splitlines()[0]
