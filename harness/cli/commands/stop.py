from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.model.base.text import listing
from harness.project.project import Project
from harness.scheduler.stopping import stop_run


def stop(*, drain: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    drain
        Start no other task, and end once those that have started have landed or need you. This does not wait.
    """
    result = stop_run(Project.at(Path.cwd()), drain=drain)
    if json:
        output.print_json(result)
    elif not result.run:
        stopped = f" What an earlier one left running for {listing(result.orphaned)} is stopped."
        output.say("No run is active.", stopped if result.orphaned else "")
    elif result.has_ended:
        output.say("The run has ended. The agents' work is kept, and the next run carries on from it.")
    else:
        output.say("The run starts no other task, and ends after those that it has started.")
        output.next_command("harness status, or harness stop to end it now")
