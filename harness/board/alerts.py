"""What needs the owner, but belongs to no one task."""

from harness.core.events import AlertSet
from harness.core.task import Alert
from harness.project.project import Project


def set_alert(project: Project, id: str, alert: Alert | None) -> None:
    """Writes only a change."""
    with project.ledger.read() as reader:
        if reader.alert(id) == alert:
            return
    with project.ledger.write() as tx:
        tx.append(AlertSet(id=id, alert=alert))
