from typing import Literal

from harness.cli import output
from harness.cli.main import build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """
    Parameters
    ----------
    shell
        The one that is to read the script.
    """
    output.print_bytes(build_app().generate_completion(shell=shell).encode())
