"""A damaged report is refused, and one that is only oddly written is read."""

import json

import pytest

from harness.gate.reports.entries import Unreadable
from harness.gate.reports.go import is_go_report, parse_go
from harness.gate.reports.junit import parse_junit

pytestmark = pytest.mark.fast

CASES = '<testcase name="caf\u00e9"/><testcase name="b"><failure message="no">%s</failure></testcase>'
REPORT = f"<testsuites><testsuite>{CASES % ''}</testsuite></testsuites>"


def declaring(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\r\n{REPORT}'


def go_lines(*events):
    lines = ({"Action": action, "Package": "shop", "Test": test} for action, test in events)
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


@pytest.mark.parametrize(
    "data",
    [
        declaring("UTF-8").encode("utf-8-sig"),
        declaring("UTF-16").encode("utf-16"),
        b"\xfe\xff" + declaring("UTF-16").encode("utf-16-be"),
        declaring("ISO-8859-1").encode("latin-1"),
        f"\n  {declaring('UTF-8')}".encode(),
        f"<testsuite>{CASES}</testsuite>".encode() % b"\x1b[31mred\x1b[0m\x00\x08",
        f"<testsuite>{CASES}</testsuite>".encode() % b"&#27;[31mred&#x1B;[0m&#0;\xef\xbf\xbf",
        REPORT.replace('name="b"', 'name="b" time="soon"').encode(),
    ],
    ids=["BOM", "UTF-16", "big-endian", "Latin-1", "indented", "controls", "escaped controls", "no time"],
)
def test_an_oddly_written_report_is_read(data):
    assert not is_go_report(data)
    assert [(each.name, each.outcome) for each in parse_junit(data)] == [("caf\u00e9", "pass"), ("b", "fail")]


def test_a_report_is_refused_wherever_it_is_cut_off():
    for length in range(len(data := REPORT.encode())):
        with pytest.raises(Unreadable, match="is cut off"):
            parse_junit(data[:length])


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (f'<!DOCTYPE a [<!ENTITY b "c">]>{REPORT}'.encode(), "has a DOCTYPE"),
        (f'<!DOCTYPE a [<!ENTITY b "c">]>{REPORT}'.encode("utf-16"), "has a DOCTYPE"),
        (b"<testsuite>" * 5000 + b"</testsuite>" * 5000, "more than 100 deep"),
        (b"<html/>", "is not JUnit XML"),
        (declaring("nonsense").encode(), "is not XML"),
        (REPORT.encode() * 2, "is not XML"),
    ],
    ids=["DOCTYPE", "DOCTYPE in UTF-16", "deep", "HTML", "encoding", "twice"],
)
def test_what_no_runner_writes_is_refused(data, why):
    with pytest.raises(Unreadable, match=why):
        parse_junit(data)


def test_gos_output_is_refused_wherever_a_package_is_cut_off():
    data = go_lines(("run", "TestA"), ("pass", "TestA"), ("pass", ""))

    assert [(each.name, each.outcome) for each in parse_go(data)[0]] == [("TestA", "pass")]
    for length in range(1, len(data) - 1):
        with pytest.raises(Unreadable, match="is cut off"):
            parse_go(data[:length])


def test_a_go_test_fails_if_it_never_ends_or_fails_one_of_its_runs():
    data = go_lines(("fail", "TestA"), ("pass", "TestA"), ("run", "TestB"), ("fail", ""))

    assert [(each.name, each.outcome) for each in parse_go(data)[0]] == [("TestA", "fail"), ("TestB", "fail")]
