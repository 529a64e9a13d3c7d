"""Parses `.env` files."""

import io


def parse_env_file(text: str) -> list[tuple[str, str]]:
    """Return each name with its value, in order. A `${NAME}` in a value is left as it is written."""
    from dotenv.parser import parse_stream  # Most commands read no such file.

    bindings = parse_stream(io.StringIO(text))
    return [(each.key, each.value) for each in bindings if each.key and each.value is not None]
