"""Gives each reported case the id that its runner selects it by, and finds its file.

JUnit XML does not say which runner wrote it, and each fills it in its own way:

| runner        | `classname`            | `name`           | suites                |
| ------------- | ---------------------- | ---------------- | --------------------- |
| Node's runner | `test`, or the suites  | the last title   | the other titles      |
| Vitest        | the file               | all the titles   | the file              |
| Maven, Gradle | the class              | `method[case]`   | the class             |
| nextest       | the binary             | `module::test`   | the binary            |
| pytest        | `package.module.Class` | `function[case]` | `pytest`, unless set  |

Each has a function here, which returns None for an entry that is not of its form. They are tried in that order.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.gate.reports.entries import Entry
from harness.gate.reports.files import TreeFiles
from harness.model.gate.cases import Case

_LONGEST_ID = 1000
_JVM_CLASS = re.compile(r"(?:\w+\.)*[A-Z][\w$]*")


def name_cases(entries: Iterable[Entry], files: TreeFiles) -> Iterator[tuple[Case, Entry]]:
    """Yield each entry's case. Tests that share an id are numbered, so that none can hide behind another."""
    seen = Counter[str]()
    for entry in entries:
        case = _name_case(entry, files)
        if len(case.id) > _LONGEST_ID:
            case = case._replace(id=case.id[:_LONGEST_ID], test=case.test[:_LONGEST_ID], name=case.name[:_LONGEST_ID])
        is_second_entry = entry.message.startswith("failed on teardown")  # pytest lists such a test twice.
        seen[case.id] += 1
        if seen[case.id] > 1 and not is_second_entry:
            id = f"{case.id} ({seen[case.id]})"
            case = case._replace(id=id, test=id if case.test == case.id else case.test)
        yield case, entry


def _name_case(entry: Entry, files: TreeFiles) -> Case:
    if entry.is_go:
        return _name_go(entry)
    if files.root in entry.name:
        entry = entry._replace(name=files.strip_root(entry.name))
    for name in (_name_node, _name_vitest, _name_jvm, _name_nextest, _name_pytest):
        if case := name(entry, files):
            return case
    return _name_by_titles([entry.classname, entry.name], files.find(entry.file or ""), entry)


def _name_go(entry: Entry) -> Case:
    """Name a Go test, whose subtests are its cases. A package that does not build has no name of its own."""
    package, function = entry.classname, entry.name.partition("/")[0]
    if not function:
        return Case(package, package, "", None, entry.outcome)
    return Case(f"{package}.{entry.name}", f"{package}.{function}", function, None, entry.outcome)


def _name_node(entry: Entry, files: TreeFiles) -> Case | None:
    is_plain = entry.classname == "test" and not (entry.suites == ("pytest",) and files.find("test.py"))
    if not (is_plain or (entry.file and entry.classname == ".".join(entry.suites))):
        return None
    if not entry.suites and "." in entry.name and (file := files.find(entry.name)):
        return _name_whole_file(file, entry)
    titles = [each.replace("&quot;", '"') for each in (*entry.suites, entry.name)]  # Node 20 escapes quotes twice.
    return _name_by_titles(titles, files.find(entry.file or ""), entry)


def _name_vitest(entry: Entry, files: TreeFiles) -> Case | None:
    if "." not in entry.classname or not (file := files.find(entry.classname)):
        return None
    return (
        _name_whole_file(file, entry) if entry.name == entry.classname else _name_by_titles([entry.name], file, entry)
    )


def _name_jvm(entry: Entry, files: TreeFiles) -> Case | None:
    owner, file = entry.classname, files.find_jvm_class(entry.classname)
    if not (file or (entry.suites[:1] == (owner,) and _JVM_CLASS.fullmatch(owner))):
        return None
    if entry.name in ("", owner, "initializationError", "classMethod") and entry.outcome == "fail":
        return Case(owner, owner, owner, file, "unloaded")
    # Gradle may give only a case's number, and then the class is the test.
    method = re.split(r"(?<! )[(\[{]", entry.name)[0]
    id = f"{owner}#{entry.name.removesuffix('()')}"
    return Case(id, f"{owner}#{method}" if method else owner, method or owner, file, entry.outcome)


def _name_nextest(entry: Entry, _: TreeFiles) -> Case | None:
    if entry.suites != (binary := entry.classname,):
        return None
    test = re.sub(r"::case_\d+\w*$|\[.*\]$", "", entry.name)  # The first is how rstest names a case.
    return Case(f"{binary} {entry.name}", f"{binary} {test}", test.rpartition("::")[2], None, entry.outcome)


def _name_pytest(entry: Entry, files: TreeFiles) -> Case | None:
    if not (module := files.find_python_module(entry.classname or entry.name)):
        return None
    if not entry.classname:
        return _name_whole_file(module[0], entry)
    scope, function = "::".join(module), entry.name.partition("[")[0]
    return Case(f"{scope}::{entry.name}", f"{scope}::{function}", function, module[0], entry.outcome)


def _name_by_titles(titles: list[str], file: str | None, entry: Entry) -> Case:
    """Name a test that has a free-form title within others, as in JavaScript."""
    id = " > ".join(filter(None, [file, *titles]))
    return Case(id, id, titles[-1].rpartition(" > ")[2], file, entry.outcome)


def _name_whole_file(file: str, entry: Entry) -> Case:
    """Name the entry that stands for a file with no tests to list: it could not be loaded, is skipped or has none."""
    return Case(file, file, entry.name, file, "unloaded" if entry.outcome == "fail" else "skip")
