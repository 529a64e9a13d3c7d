"""Measures likeness of meaning through an OpenAI-compatible endpoint.

Vectors are a cache in the home, and never the truth.
"""

import math
import os
from array import array
from collections.abc import Iterable, Sequence

from harness.model.base.ids import digest
from harness.model.base.text import one_line
from harness.model.config.policy import Embeddings
from harness.model.memory.facts import Fact
from harness.project.project import Project
from harness.system.process.files import write_atomically

_BATCH = 64


def measure_similarity(
    project: Project, settings: Embeddings | None, query: str, facts: Iterable[Fact], notes: list[str]
) -> dict[str, float]:
    """Return each fact's cosine to the query. If the endpoint fails, that is noted and keywords alone decide."""
    if not settings or not (texts := {fact.id: fact.text for fact in facts}):
        return {}
    import httpx  # Slow to import, and seldom needed.

    query = project.ledger.secrets.redact(query[:8000].encode(errors="replace")).decode()
    try:
        wanted, *vectors = _load_vectors(project, settings, [query, *texts.values()])
        cosines = (sum(a * b for a, b in zip(wanted, vector, strict=True)) for vector in vectors)
        return {id: round(cosine, 4) for id, cosine in zip(texts, cosines, strict=True)}
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError, OverflowError) as error:
        cause = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else repr(error)
        notes.append(f"ranked without embeddings, since the endpoint failed: {one_line(cause)}")
        return {}


def _load_vectors(project: Project, settings: Embeddings, texts: Sequence[str]) -> list["array[float]"]:
    files = {text: project.folder / "vectors" / digest([settings.url, settings.model, text]) for text in texts}
    missing = [text for text, file in files.items() if not file.exists()]
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        for text, vector in zip(batch, _request_vectors(settings, batch), strict=True):
            if not 0 < (length := math.hypot(*vector)) < math.inf:
                raise ValueError("a vector has no direction")
            write_atomically(files[text], array("f", (value / length for value in vector)).tobytes())
    return [array("f", files[text].read_bytes()) for text in texts]


def _request_vectors(settings: Embeddings, texts: Sequence[str]) -> list[list[float]]:
    import httpx

    headers = {"authorization": f"Bearer {os.environ[settings.key_env].strip()}"} if settings.key_env else {}
    body = {"model": settings.model, "input": texts}
    reply = httpx.post(f"{settings.url.rstrip('/')}/embeddings", json=body, headers=headers, timeout=30)
    return [each["embedding"] for each in sorted(reply.raise_for_status().json()["data"], key=lambda e: e["index"])]
