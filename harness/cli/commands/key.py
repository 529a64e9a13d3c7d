from harness.cli import output
from harness.cli.options import Json
from harness.lane.receipts.keys import format_signer, load_key
from harness.project.home import Home


def key(*, json: Json = False) -> None:
    signer = format_signer(load_key(Home.from_environment()))
    if json:
        output.print_json({"signer": signer})
    else:
        output.say(signer)
