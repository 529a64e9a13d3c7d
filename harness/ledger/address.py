"""Reads `HARNESS_LEDGER`. No message here or elsewhere quotes it, since it may hold a password."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from harness.model.base.errors import BadInput

VARIABLE = "HARNESS_LEDGER"
_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


@dataclass(frozen=True)
class Address:
    """Where a ledger on PostgreSQL is, and the passwords in that address."""

    url: str = field(repr=False)
    """For libpq."""
    project: str | None
    """Which of the database's ledgers, if the address says."""
    secrets: tuple[str, ...] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        """Return the text with the address's passwords taken out."""
        for secret in self.secrets:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "…", text)
        return text


def read_address(text: str) -> Address:
    """Parse a PostgreSQL URL, or raise an error that does not quote it."""

    def bad(why: str, hint: str = f"write it as {_FORM}") -> BadInput:
        return BadInput("ledger.bad-url", f"{VARIABLE} {why}.", hint)

    if not (scheme := re.match(r"(?i)postgres(ql)?(\+\w+)?://", text := text.strip())):
        raise bad("is not a PostgreSQL URL", f"write it as {_FORM}, or unset it for a ledger in the repository")
    place, _, query = text[scheme.end() :].partition("?")
    login, _, rest = place.rpartition("@")
    # Read as libpq would, the rest of such a password becomes a host or a database, and is then quoted in errors.
    if re.search(r"[@/]", login) or re.search(r"(^|&)[^=]*@|\s", query) or re.search(r"\s", place):
        raise bad(
            "has a character that must be percent-encoded", "in a password, write @ as %40, / as %2F and ? as %3F"
        )
    try:
        _ = [urlsplit(f"//{host}").port for host in rest.partition("/")[0].split(",")]
    except ValueError:
        raise bad("has no usable host and port") from None
    options = [option.partition("=")[::2] for option in query.split("&") if option]
    project = dict(options).get("project")
    if project is not None and not re.fullmatch(r"[a-z0-9_-]{1,48}", project):
        raise bad("names a project that cannot be one", "use up to 48 small letters, digits, dashes and underscores")
    kept = "&".join(f"{name}={value}" for name, value in options if name != "project")
    passwords = [login.partition(":")[2], *(value for name, value in options if "password" in name)]
    secrets = tuple(form for each in passwords if each for form in (each, unquote(each)))
    return Address(f"postgresql://{place}{f'?{kept}' if kept else ''}", project, secrets)
