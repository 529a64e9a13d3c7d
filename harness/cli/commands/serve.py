import json as json_text
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harness.cli import output
from harness.cli.web import server
from harness.project.project import Project


def serve(
    *,
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))] = None,
    allow_host: list[str] | None = None,
    json: bool = False,
) -> None:
    """
    Parameters
    ----------
    port
        On 127.0.0.1. By default 7420, or any if that is taken. 0 means any.
    allow_host
        A name by which a tunnel reaches it. Repeat for more.
    json
        Print the address as one line of JSON.
    """

    def announce(serving: server.Serving) -> None:
        if json:
            print(json_text.dumps(vars(serving)), flush=True)
            return
        for url in (serving.url, *serving.also):
            output.say((url, "bold cyan"))
        output.tell(("Whoever has that address can decide for you. It starts no work: `harness run` does.", "dim"))

    server.serve(Project.at(Path.cwd()), port, allow_host or [], announce)
