from typing import Literal

from harness.cli import output
from harness.cli.parsing import build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """
    Parameters
    ----------
    shell
        The shell that the script is for.
    """
    output.print_bytes(build_app().generate_completion(shell=shell).encode())
