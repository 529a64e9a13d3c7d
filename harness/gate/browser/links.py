"""Requests a site's own links. Only a reply's headers are read, since its body may never end."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import urljoin, urlsplit

import httpx

from harness.model.config.browser import Browser

_REDIRECTS = 10


def find_dead_links(urls: Iterable[str], origin: str, cookies: str, check: Browser) -> Iterator[tuple[str, str]]:
    """Yield each of the site's own links that is dead, with the reason."""
    headers = {b"Accept": b"text/html,*/*"} | ({b"Cookie": cookies.encode()} if cookies else {})
    # It speaks only plain HTTP, to the check's own server.
    with httpx.Client(headers=headers, timeout=check.patience, trust_env=False, verify=False) as client:
        for url in urls:
            if problem := _why_dead(client, url, origin, check.unfollowed):
                yield url, problem


def _why_dead(client: httpx.Client, url: str, origin: str, unfollowed: tuple[str, ...]) -> str | None:
    for _ in range(_REDIRECTS):
        url = re.sub(r"^http://localhost:", "http://127.0.0.1:", url)
        if not url.startswith(f"{origin}/") or any(fnmatchcase(urlsplit(url).path, each) for each in unfollowed):
            return None
        try:
            with client.stream("GET", url) as reply:
                if not reply.has_redirect_location:
                    return f"answered {reply.status_code}" if reply.status_code >= 400 else None
                url = urljoin(url, reply.headers["location"])
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            return f"gave no answer ({str(error) or type(error).__name__})"
    return "redirects without end"
