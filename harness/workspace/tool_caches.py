"""Points tools at the workspace's own cache folder. What a candidate left in the owner's would later run as theirs."""

from pathlib import Path


def variables(cache: Path) -> dict[str, str]:
    return {"XDG_CACHE_HOME": str(cache), "npm_config_cache": str(cache / "npm")}
