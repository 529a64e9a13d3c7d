"""Takes one step of a flow as a person would: by what things are called, and only on what can be seen."""

import re
import time
from contextlib import suppress
from functools import reduce
from typing import Any
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Error, Locator, Page, expect

from harness.model.config.browser import Step

_CLICKABLE: tuple[Any, ...] = ("button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "option")
_SELECTOR = "css="
_IS_ANY_OPAQUE = "all => all.some(each => each.checkVisibility({opacityProperty: true}))"


def take_step(step: Step, page: Page, origin: str, patience_ms: float) -> None:
    """Perform one step. Raise Playwright's error, or an AssertionError, if it cannot be done or does not hold."""
    if step.open:
        page.goto(origin + step.open)
    elif step.reload:
        page.reload()
    elif step.click:
        named = [page.get_by_role(role, name=step.click, exact=True) for role in _CLICKABLE]
        summary = page.locator("summary", has_text=re.compile(rf"^\s*{re.escape(step.click)}\s*$"))
        _find_visible(page, step.click, reduce(Locator.or_, named, summary)).click()
    elif step.fill:
        _find_field(page, step.fill).fill(step.value or "")
    elif step.choose:
        _find_field(page, step.choose).select_option(step.value or "")
    elif step.press:
        page.keyboard.press(step.press)
    elif text := step.see or step.gone:
        _await_text(page, text, patience_ms, is_wanted=bool(step.see))
    elif step.field:
        expect(_find_field(page, step.field)).to_have_value(step.holds or "", timeout=patience_ms)
    elif at := step.at:
        page.wait_for_url(lambda url: _is_at(url, at), wait_until="commit")


def _await_text(page: Page, text: str, patience_ms: float, *, is_wanted: bool) -> None:
    """Wait for text to appear or to go.

    Match whole words in their own case, so that "Saved" is found neither in "Unsaved" nor in "not saved".
    """
    words = r"\s+".join(map(re.escape, text.split()))
    start, end = (r"\b" * (edge.isascii() and edge.isalnum()) for edge in (text.strip()[0], text.strip()[-1]))
    found = _find_visible(page, text, page.get_by_text(re.compile(start + words + end)))
    deadline = time.monotonic() + patience_ms / 1000
    while True:
        with suppress(Error):  # The page may be on its way to another.
            if found.evaluate_all(_IS_ANY_OPAQUE) == is_wanted:
                return
        if time.monotonic() > deadline:
            raise AssertionError(text)
        page.wait_for_timeout(50)


def _find_field(page: Page, label: str) -> Locator:
    roles: tuple[Any, ...] = ("textbox", "searchbox", "combobox", "listbox", "spinbutton")
    named = [page.get_by_role(role, name=label, exact=True) for role in roles]
    return _find_visible(page, label, reduce(Locator.or_, named, page.get_by_label(label, exact=True)))


def _find_visible(page: Page, name: str, named: Locator) -> Locator:
    return (page.locator(name) if name.startswith(_SELECTOR) else named).filter(visible=True)


def _is_at(url: str, wanted: str) -> bool:
    """Return whether a URL is the wanted one. The query and the fragment count only where `wanted` gives them."""
    here, there = urlsplit(unquote(url)), urlsplit(unquote(wanted))
    return here.path == there.path and there.query in ("", here.query) and there.fragment in ("", here.fragment)
