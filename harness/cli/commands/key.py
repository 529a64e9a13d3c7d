from harness.cli import output
from harness.cli.options import Json
from harness.lane.receipts.keys import private_key, signer_of
from harness.project.home import Home


def key(*, json: Json = False) -> None:
    signer = signer_of(private_key(Home.of_this_user()))
    if json:
        output.document({"signer": signer})
    else:
        output.say(signer)
