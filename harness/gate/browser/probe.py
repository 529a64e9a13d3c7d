"""Examines a page from an isolated JavaScript world, where the page's scripts cannot change what is seen."""

from functools import cache
from importlib.resources import files
from typing import Any

from playwright.sync_api import Error, Page

from harness.model.design.studies import Measured


class Probe:
    """A connection for examining one page, valid until that page navigates to another document."""

    def __init__(self, page: Page) -> None:
        self._session = page.context.new_cdp_session(page)
        frame = self._session.send("Page.getFrameTree")["frameTree"]["frame"]["id"]
        self._world = self._session.send("Page.createIsolatedWorld", {"frameId": frame})["executionContextId"]
        self._has_axe = False
        self._evaluate(_read_script("harness.gate.browser", "probe.js"))

    def settle(self) -> None:
        self._evaluate("probe.settle()")

    def measure(self, *, is_picture: bool = False) -> Measured:
        return Measured.model_validate_json(self._evaluate(f"probe.measure{'Picture' if is_picture else ''}()"))

    def misfits(self) -> list[str]:
        """List the ways in which the page fails to fill, or to fit, its width."""
        return list(self._evaluate("probe.misfits()"))

    def violations(self) -> list[str]:
        """List the accessibility violations that axe-core calls serious or critical."""
        if not self._has_axe:
            self._evaluate(_read_script("axe_playwright_python", "axe.min.js") + ";undefined")
            self._has_axe = True
        return list(self._evaluate("probe.violations()"))

    def links(self) -> list[dict[str, Any]]:
        return list(self._evaluate("probe.links()"))

    def _evaluate(self, expression: str) -> Any:
        asked = {"expression": expression, "contextId": self._world, "awaitPromise": True, "returnByValue": True}
        reply = self._session.send("Runtime.evaluate", asked)
        if thrown := reply.get("exceptionDetails"):
            raise Error(f"the page could not be examined: {thrown.get('exception', {}).get('description', thrown)}")
        return reply["result"].get("value")


@cache
def _read_script(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")
