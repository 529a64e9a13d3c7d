"""Finds a browser, describes the job that runs its driver, and reads the driver's report."""

import importlib.util
import os
import shutil
from pathlib import Path

from harness.gate.browser.orders import REPORT, Orders, Report
from harness.model.base.errors import Broken
from harness.model.config.policy import Settings
from harness.system.process import launch
from harness.system.process.detach import make_module_argv
from harness.system.process.job import Job

_NAMES = (
    *("chromium-headless-shell", "chrome-headless-shell"),  # The same engine, at half the cost.
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge"),
)
_ON_MACOS = tuple(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in ("Chromium", "Google Chrome"))


def find_chromium(settings: Settings) -> str:
    """Return the path of Chromium. Raise if it is missing, or if the `browser` extra is."""
    if not all(map(importlib.util.find_spec, ("playwright", "axe_playwright_python"))):
        hint = "in the checkout of harness: pipx install --force '.[browser]'"
        raise Broken("browser.missing", "harness is installed without its `browser` extra.", hint)
    names = [str(Path(settings.chromium).expanduser())] if settings.chromium else (*_NAMES, *_ON_MACOS)
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        message = f'there is no browser "{settings.chromium}".' if settings.chromium else "no Chromium is on PATH."
        raise Broken("browser.missing", message, "install one, or name it as `chromium` in settings.toml")
    return os.path.abspath(found)  # noqa: PTH100  A link may be to a launcher that goes by the name it is called.


def make_driver_job(orders: Orders, env: dict[str, str], timeout: float) -> Job:
    """Return the job that runs the driver, which takes its orders on stdin.

    The browser keeps nothing in the owner's folders.
    """
    Path(orders.out).mkdir(parents=True, exist_ok=True)
    own = {name: str(Path(env["TMPDIR"], "chromium")) for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    return Job(make_module_argv("harness.gate.browser.driver"), orders.out, env | own, total=timeout, one_stream=True)


def read_report(orders: Orders) -> Report | None:
    written = launch.read(Path(orders.out, REPORT))
    return Report.model_validate_json(written) if written else None
