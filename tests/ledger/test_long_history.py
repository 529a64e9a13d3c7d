"""The commands that read the history hold no more of it in memory as it grows."""

import json
import tracemalloc
from contextlib import closing
from functools import partial
from multiprocessing.util import Finalize

import pytest

from harness.ledger.address import read_address
from harness.ledger.ledger import Ledger, hash_entry
from harness.ledger.postgres import Postgres
from harness.ledger.sqlite import Sqlite


def trace_peak(file):
    tracemalloc.start()
    Finalize(None, lambda: file.write_text(str(tracemalloc.get_traced_memory()[1])), exitpriority=0)


def lengthen(project, count):
    """Adds versions of other contracts, of 4 kB each."""
    address = (url := project.env.get("HARNESS_LEDGER")) and read_address(url)
    database = Postgres(address, address.project) if address else Sqlite(project.path / ".git/harness")
    recorded = project.events("contract.recorded")[0]
    other = recorded["contract"] | {"id": "other", "meaning": "x" * 4000}
    body = json.dumps(recorded | {"tasks": [], "contract": other})
    with closing(database), Ledger(database).write() as tx:
        (last, previous), rows = tx.head(), []
        for seq in range(last + 1, last + 1 + count):
            rows.append(
                {"seq": seq, "at_ms": 0, "body": body, "hash": (previous := hash_entry(previous, seq, 0, body))}
            )
        tx.sql.insert_all("events", rows)
        tx.sql.put("settings", id="head", value=previous)


@pytest.mark.both_databases
def test_peak_memory_does_not_follow_the_length_of_the_history(pair):
    pair.run()
    prompt, peak = pair.show("api")["attempts"][0]["launch"]["prompt"], pair.root / "peak"
    commands = [["log"], ["log", "--json"], ["gc"], ["forget", prompt], ["contract", "show", "orders"]]

    def measure(words):
        pair.ok(*words, first=partial(trace_peak, peak))
        return int(peak.read_text())

    lengthen(pair, 400)
    short = list(map(measure, commands))
    lengthen(pair, 500)
    growth = {" ".join(words): measure(words) - before for words, before in zip(commands, short, strict=True)}

    assert {command: grown for command, grown in growth.items() if grown > 1_000_000} == {}
