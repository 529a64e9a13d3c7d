"""Sends a chat agent's one request, and prints the reply as a line of JSON without interpreting it."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

import httpx


def main() -> None:
    orders = json.load(sys.stdin)
    sent = orders.pop("sent")  # The prompt's size, which is stored beside the reply that it is compared with.
    print(json.dumps(_send_request(**orders) | {"sent": sent}))


def _send_request(url: str, key_env: str | None, body: dict[str, Any]) -> dict[str, Any]:
    if key_env and not os.environ.get(key_env):
        return {"kind": "account", "error": f"{key_env} is not set"}
    headers = {"authorization": f"Bearer {os.environ[key_env].strip()}"} if key_env else {}
    timeout = httpx.Timeout(None, connect=30)  # The runner has deadlines.
    try:
        with httpx.Client(headers=headers, timeout=timeout) as client:
            reply = client.post(url, json=body)
            # Not every server has structured output, and the prompt gives the shape.
            if reply.status_code in (400, 422):
                reply = client.post(url, json={key: body[key] for key in body if key != "response_format"})
    except httpx.InvalidURL as error:
        return {"kind": "setup", "error": f"its url cannot be used: {error}"}
    except httpx.HTTPError as error:
        return {"kind": "outage", "error": f"{type(error).__name__}: {error}"}
    content: object = reply.text
    with suppress(ValueError):
        content = reply.json()
    wait = reply.headers.get("retry-after", "")
    retry_at = time.time() + int(wait) if wait.isdecimal() else None
    return {"status": reply.status_code, "body": content, "retry_at": retry_at}
