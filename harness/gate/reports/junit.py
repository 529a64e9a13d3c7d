"""Parses JUnit XML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast
from xml.etree import ElementTree

from junitparser import Attr, JUnitXml, JUnitXmlError, Skipped, TestCase, TestSuite

from harness.gate.reports.entries import Entry, Unreadable

_DEEPEST = 100
_CUT_BY_PYTEST = "...\n[truncated;"
_NOT_XML = (
    re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]"),
    re.compile(rb"\xef\xbf[\xbe\xbf]"),
    re.compile(rb"&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcefBCEF]|1[\da-fA-F]));"),
)
"""Characters that XML forbids, even escaped. Some runners copy them from a test's coloured output."""


class _CaseWithFile(TestCase):
    file = Attr()


class _RefusingBuilder(ElementTree.TreeBuilder):
    """A builder that refuses a document type, and with it every entity that could expand or name a file."""

    def doctype(self, *_: object) -> None:
        raise Unreadable("has a DOCTYPE, which no test runner writes")


def parse_junit(data: bytes) -> list[Entry]:
    parser = ElementTree.XMLParser(target=_RefusingBuilder())
    if b"\0" not in data[:4]:  # It is not UTF-16.
        for forbidden in _NOT_XML:
            data = forbidden.sub(b"", data).lstrip()
    try:
        parser.feed(data)
        root = JUnitXml.fromroot(cast(Any, parser.close()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"is cut off, or is not XML ({error})") from None
    except JUnitXmlError:
        raise Unreadable("is not JUnit XML") from None
    return list(_walk(root, ()))


def _walk(parent: Any, suites: tuple[str, ...]) -> Iterator[Entry]:
    if len(suites) > _DEEPEST:
        raise Unreadable(f"nests suites more than {_DEEPEST} deep")
    for case in parent.iterchildren(_CaseWithFile):
        yield _read_case(case, suites)
    for suite in parent.iterchildren(TestSuite):
        yield from _walk(suite, (*suites, suite.name or ""))


def _read_case(case: _CaseWithFile, suites: tuple[str, ...]) -> Entry:
    seconds, results = 0.0, case.result
    with suppress(ValueError):
        seconds = case.time or 0
    entry = Entry(case.name or "", "pass", case.classname or "", suites, case.file, seconds)
    if any(isinstance(each, Skipped) for each in results):  # A test that Node expects to fail has a failure too.
        return entry._replace(outcome="skip")
    if results:
        message, is_cut, _ = (results[0].message or "").partition(_CUT_BY_PYTEST)
        message = f"{message.rpartition(' ')[0]} …" if is_cut else message  # Half of a secret could not be redacted.
        return entry._replace(outcome="fail", message=message, output=results[0].text or "")
    return entry
