"""Stands in front of every agent and check of every arm, and tells the trial when each starts and ends.

    probe.py SOCKET agent NAME COMMAND...     probe.py SOCKET check COMMAND...     probe.py SOCKET call TOOL WORDS...

It is run as a file, with the standard library alone, so that it costs each arm the same few milliseconds.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any


def main(address: str, kind: str, *words: str) -> int:
    role = os.environ.get("HARNESS_ROLE")
    argv = words[1:] if kind == "agent" else words
    if kind != "call" and (kind == "agent") != bool(role):  # A login's probe, or a check that an agent runs for itself.
        os.execvp(argv[0], argv)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        line = connection.makefile("rwb", buffering=0)
        if kind == "call":
            reply = _exchange(line, call=words, cwd=str(Path.cwd()))
            print(reply["text"].rstrip())
            return int(reply["code"])
        prompt, text = _read_prompt(argv) if role else (b"", "")
        about = {"agent": words[0], "task": os.environ.get("HARNESS_TASKS", "")} if role else {"command": words}
        reply = _exchange(line, role=role or "check", prompt=text, **about)
        if "code" in reply:  # Its provider is down, or the money has run out.
            print(reply["stdout"], flush=True)
            print(reply["stderr"], file=sys.stderr)
            return int(reply["code"])
        return _run(line, argv, prompt if role else None)


def _read_prompt(argv: tuple[str, ...]) -> tuple[bytes, str]:
    """Return an agent's input, and the prompt in it. Claude Code's is a line of JSON, after which stdin stays open."""
    first = sys.stdin.buffer.readline()
    if "--input-format" in argv:
        with suppress(ValueError, LookupError, TypeError):
            return first, json.loads(first)["message"]["content"]
    whole = first + sys.stdin.buffer.read()
    return whole, whole.decode(errors="replace")


def _exchange(line: Any, **message: object) -> Any:
    _send(line, message)
    return json.loads(line.readline() or '{"code": 1, "text": "The trial has ended.", "stdout": "", "stderr": ""}')


def _send(line: Any, message: object) -> None:
    data = memoryview(json.dumps(message).encode() + b"\n")
    while data:
        data = data[line.write(data) :]


def _run(line: Any, argv: tuple[str, ...], prompt: bytes | None) -> int:
    pipe, output, signals = None if prompt is None else subprocess.PIPE, [], []
    try:
        child = subprocess.Popen(argv, stdin=pipe, stdout=pipe)
    except OSError as error:
        print(error, file=sys.stderr)
        return 127

    def pass_on(number: int, _: object) -> None:
        signals.append(number)
        child.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    threading.Thread(target=_end_with_the_trial, args=(line, child), daemon=True).start()
    if child.stdin and child.stdout:
        threading.Thread(target=_feed, args=(child.stdin, prompt), daemon=True).start()
        for each in child.stdout:
            output.append(each)
            with suppress(OSError):
                sys.stdout.buffer.write(each)
                sys.stdout.buffer.flush()
    code, report = child.wait(), Path(os.environ.get("HARNESS_REPORT") or "/nonexistent")
    written = report.read_text(errors="replace") if report.is_file() else None
    with suppress(OSError):
        _send(
            line,
            {
                "code": code,
                "cut_off": bool(signals),
                "stdout": b"".join(output).decode(errors="replace"),
                "report": written,
            },
        )
    return code if code >= 0 else 128 - code


def _end_with_the_trial(line: Any, child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError, ValueError):
        line.read(1)
    child.terminate()


def _feed(stdin: IO[bytes], prompt: bytes) -> None:
    with suppress(OSError), stdin:
        stdin.write(prompt)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
