"""Sets and dismisses alerts: inbox items that need the owner but belong to no one task."""

from harness.model.base.errors import BadInput
from harness.model.records.events import AlertSet
from harness.model.tasks.task import Alert
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks import delivery


def set_alert(project: Project, id: str, alert: Alert | None) -> None:
    """Set the alert, or clear it with None. Write nothing if it is unchanged."""
    with project.ledger.read() as reader:
        if reader.alert(id) == alert:
            return
    with project.ledger.record() as tx:
        tx.append(AlertSet(id=id, alert=alert))


def dismiss(project: Project, id: str) -> None:
    """Remove an alert or a message from the inbox. An alert that still blocks something comes back."""
    require_owner("dismiss an inbox item")
    with project.ledger.record() as tx:
        if not tx.alert(id):
            raise BadInput("inbox.unknown", f'the inbox has no item "{id}" that can be dismissed.', "harness status")
        if id.startswith(delivery.INBOX_PREFIX):
            delivery.close(tx, tx.memory.message(id.removeprefix(delivery.INBOX_PREFIX)))
        else:
            tx.append(AlertSet(id=id, alert=None))
