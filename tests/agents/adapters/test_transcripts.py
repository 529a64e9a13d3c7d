"""Translating agents' output into transcript events, and redacting what comes in pieces."""

import json

import pytest

from harness.agents.adapters.transcripts.lines import LineReader
from harness.agents.adapters.transcripts.registry import TRANSLATORS
from harness.agents.adapters.transcripts.storing import redact_split_secrets
from harness.model.base.secrets import Secrets

SECRET, MARK = "k3y-0123456789abcdef", "[redacted API_KEY]"
SECRETS = Secrets()
SECRETS.learn({SECRET: "API_KEY"})


def update(name, **fields):
    return json.dumps({"type": "update", "update": {"sessionUpdate": name, **fields}}).encode() + b"\n"


def chunk(text, of="message"):
    return update(f"agent_{of}_chunk", content={"type": "text", "text": text})


def content(text):
    return [{"type": "content", "content": {"type": "text", "text": text}}]


def make_reader(kind):
    return LineReader(SECRETS, "output", TRANSLATORS[kind](SECRETS) if kind in TRANSLATORS else None, "/tree")


def translate(kind, *pieces):
    reader = make_reader(kind)
    return [*(event for piece in pieces for event in reader.read(piece)), *reader.finish()]


def said_in(stored):
    updates = (json.loads(line)["update"] for line in stored.splitlines())
    return "".join(each["content"]["text"] for each in updates if each["sessionUpdate"] == "agent_message_chunk")


def test_each_update_of_the_agent_client_protocol_is_translated():
    events = translate(
        "acp",
        *(chunk("Tests ", "thought"), chunk("first.", "thought"), chunk("I will "), chunk("run them.")),
        update("tool_call", toolCallId="1", title="bash", kind="execute", status="pending", rawInput={}),
        update("tool_call_update", toolCallId="1", status="in_progress", rawInput={"command": "make test"}),
        update("tool_call_update", toolCallId="1", content=content("1 failed")),
        update("tool_call_update", toolCallId="1", status="failed", content=None),
        update("tool_call", toolCallId="2", title="Write", kind="edit", locations=[{"path": "/tree/src/a.py"}]),
        update("tool_call_update", toolCallId="2", status="completed"),
        update("tool_call", toolCallId="3", title="ls -l", kind="execute", status="in_progress"),
        update("tool_call", toolCallId="4", title="Search", kind="search", status="completed", content=content("a")),
        update("usage_update", used=1200, size=200_000, cost={"amount": 0.25, "currency": "USD"}),
        update("tool_call", toolCallId="5", title="bash", kind="execute", rawInput={"cwd": "/tree"}),
        b'{"type": "permission", "call": {"toolCallId": "5", "title": "rm a"}, "refusal": "it only reads"}\n',
        update("plan", entries=[]),
        chunk("Done."),
    )

    assert [(event.label, event.text, event.call) for event in events] == [
        ("thinks", "Tests first.", None),
        ("says", "I will run them.", None),
        ("$", "make test", "1"),
        ("failed", "1 failed", "1"),
        ("edits", "src/a.py", "2"),
        ("ok", "", "2"),
        ("$", "ls -l", "3"),
        ("tool", "Search", "4"),
        ("ok", "a", "4"),
        ("$", "rm a", "5"),
        ("note", "refused, as it only reads", None),
        ("says", "Done.", None),
    ]


@pytest.mark.parametrize(
    "between",
    [b"", chunk("hm", "thought"), update("tool_call", toolCallId="1", title="ls", status="completed")],
    ids=["nothing", "thoughts", "calls"],
)
def test_a_secret_sent_a_character_at_a_time_is_neither_shown_nor_stored(between):
    lines = [chunk(character) + between for character in f"Use {SECRET}, or {SECRET}.\nBye."]

    shown = "".join(event.text for event in translate("acp", *lines) if event.kind == "said")
    stored = redact_split_secrets("acp", b"".join(lines), SECRETS)

    assert shown.count(MARK) == 2 and shown.endswith("Bye.") and SECRET[:4] not in shown and "cdef" not in shown
    assert said_in(stored) == f"Use {MARK}, or {MARK}.\nBye."
    assert stored.count(b"\n") == b"".join(lines).count(b"\n")


@pytest.mark.parametrize("size", [2, 7, 30, 100])
def test_fragments_of_any_size_keep_the_words_around_a_secret(size):
    text = f"a{SECRET}{SECRET} and {SECRET}!"
    lines = [chunk(text[at : at + size]) for at in range(0, len(text), size)]

    assert [event.text for event in translate("acp", *lines)] == [text.replace(SECRET, MARK)]
    assert said_in(redact_split_secrets("acp", b"".join(lines), SECRETS)) == text.replace(SECRET, MARK)


def test_part_of_a_secret_is_left_out_where_the_output_stops_or_resumes():
    cut_off, reader = [chunk(character) for character in f"Use {SECRET[:-1]}"], make_reader("acp")
    resumed = b"".join(chunk(character) for character in f"{SECRET} is the key to the door.\n")

    assert [event.text for event in translate("acp", *cut_off)] == ["Use …"]
    assert said_in(redact_split_secrets("acp", b"".join(cut_off), SECRETS)) == "Use "
    assert [event.text for event in reader.read(resumed, skipped=5)] == [
        "5 bytes are left out",
        "is the key to the door.",
    ]


def test_a_commands_output_so_far_is_stored_without_the_start_of_a_secret():
    lines = (update("tool_call_update", toolCallId="1", content=content(SECRET[:size])) for size in range(21))

    assert SECRET[:4].encode() not in redact_split_secrets("acp", b"".join(lines), SECRETS)


def test_claudes_partial_messages_are_stored_without_a_secret():
    deltas = ({"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": each}}} for each in SECRET)

    stored = redact_split_secrets("claude", "\n".join(map(json.dumps, deltas)).encode(), SECRETS)

    assert "".join(json.loads(line)["event"]["delta"]["text"] for line in stored.splitlines()) == MARK


@pytest.mark.parametrize("kind", TRANSLATORS)
def test_lines_of_an_unknown_shape_are_passed_over(kind):
    odd = [{"type": "assistant", "message": {"content": [1, {}]}}, {"type": "item.completed", "item": {"type": []}}]
    odd += [{"update": {"sessionUpdate": ["tool_call"]}}, {"update": {"sessionUpdate": "agent_message_chunk"}}]
    data = "\n".join(map(json.dumps, odd)).encode() + b"\n{cut off\nplain words\n"

    assert [(event.kind, event.text) for event in translate(kind, data)] == [("output", "plain words")]
    assert redact_split_secrets(kind, data, SECRETS) == data


def test_a_line_is_redacted_before_it_is_shortened_and_an_endless_one_is_dropped():
    long, coloured = f"{'x' * 7990}{SECRET}\n".encode(), f"{SECRET[:8]}\x1b[1m{SECRET[8:]}\n".encode()

    texts = [event.text for event in translate("command", long, coloured, *[b"y" * 2**20] * 6, b"y\nlast")]

    assert texts == ["x" * 7990 + "[redacted…", MARK, "a line of over 4 MiB is left out", "last"]
