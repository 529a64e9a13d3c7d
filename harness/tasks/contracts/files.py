"""Reads and writes landed contracts as files in the repository, so that they guard the code on any machine."""

import json

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.ids import CONTRACTS_FOLDER, ContractId, Sha
from harness.model.config.plan import Contract
from harness.system.git.command import split_names
from harness.system.git.repository import Repository
from harness.tasks.contracts.schemas import refuse_if_unsound

_contracts_by_folder: dict[Sha, dict[ContractId, Contract]] = {}
"""By the folder's tree, which never changes."""


def contract_path(contract: ContractId) -> str:
    return f"{CONTRACTS_FOLDER}/{contract}.json"


def serialize_contract(contract: Contract) -> bytes:
    written = contract.model_dump(mode="json", exclude_defaults=True, exclude={"agreed"})
    text = json.dumps({"id": contract.id, "version": contract.version} | written, indent=2, ensure_ascii=False)
    return f"{text}\n".encode()


def read_contracts(repository: Repository, tree: Sha) -> dict[ContractId, Contract]:
    """Return the contracts that a tree holds, by id."""
    if not (folder := repository.objects.find(f"{tree}:{CONTRACTS_FOLDER}")):
        return {}
    if folder not in _contracts_by_folder:
        names = split_names(repository.git.run("ls-tree", "-z", "--name-only", folder, ok=(0, 128)))
        found = (_read_contract(repository, folder, name) for name in names if name.endswith(".json"))
        _contracts_by_folder[folder] = {contract.id: contract for contract in found}
    return _contracts_by_folder[folder]


def retirement_task_id(contract: Contract) -> str:
    """Return the id of the task that removes the contract's file."""
    return f"retire-{contract.id[:48]}-{contract.digest[:6]}"


def _read_contract(repository: Repository, folder: Sha, name: str) -> Contract:
    source = f"{CONTRACTS_FOLDER}/{name}"
    contract = documents.read(Contract, repository.objects.file(folder, name) or b"", source, "contract")
    if contract_path(contract.id) != source or isinstance(contract.data_schema, str):
        message = f"{source}: a contract's file is named for its id, and holds its schema itself."
        raise BadInput("contract.bad-file", message, f"correct {source}")
    refuse_if_unsound(contract, source)
    return contract.but(agreed=True)
