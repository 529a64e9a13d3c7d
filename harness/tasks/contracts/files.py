"""A landed contract is a file in the repository, so that it guards the code on anyone's machine."""

import json

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import CONTRACTS_FOLDER, ContractId, Sha
from harness.model.config.plan import Contract
from harness.system.git.command import split
from harness.system.git.repository import Repository
from harness.tasks.contracts.schemas import refuse_if_unsound

_read: dict[Sha, dict[ContractId, Contract]] = {}
"""By the folder's tree, which never changes."""


def path_of(contract: ContractId) -> str:
    return f"{CONTRACTS_FOLDER}/{contract}.json"


def text_of(contract: Contract) -> bytes:
    written = contract.model_dump(mode="json", exclude_defaults=True, exclude={"agreed"})
    text = json.dumps({"id": contract.id, "version": contract.version} | written, indent=2, ensure_ascii=False)
    return f"{text}\n".encode()


def contracts_in(repository: Repository, tree: Sha) -> dict[ContractId, Contract]:
    if not (folder := repository.objects.find(f"{tree}:{CONTRACTS_FOLDER}")):
        return {}
    if folder not in _read:
        names = split(repository.git.run("ls-tree", "-z", "--name-only", folder, ok=(0, 128)))
        found = (_contract(repository, folder, name) for name in names if name.endswith(".json"))
        _read[folder] = {contract.id: contract for contract in found}
    return _read[folder]


def retirement_of(contract: Contract) -> str:
    """The id of the task that takes its file away."""
    return f"retire-{contract.id[:48]}-{contract.digest[:6]}"


def _contract(repository: Repository, folder: Sha, name: str) -> Contract:
    source = f"{CONTRACTS_FOLDER}/{name}"
    contract = documents.read(Contract, repository.objects.file(folder, name) or b"", source, "contract")
    if path_of(contract.id) != source or isinstance(contract.data_schema, str):
        message = f"{source}: a contract's file is named for its id, and holds its schema itself."
        raise BadInput("contract.bad-file", message, f"correct {source}")
    refuse_if_unsound(contract, source)
    return contract.but(agreed=True)
