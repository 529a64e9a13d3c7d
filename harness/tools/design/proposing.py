"""Has the design agent offer two concepts, for the owner to choose from."""

from harness.agents.adapters.protocol import Failure
from harness.agents.attempts.briefs import list_pictures, make_bare_brief
from harness.agents.attempts.standalone import ask_agent, choose_agent
from harness.model.base.errors import BadInput, Refused
from harness.model.design import comparing
from harness.model.design.pins import Concept
from harness.model.design.studies import Design
from harness.model.records.events import AlertSet, ConceptsOffered
from harness.model.records.reports import DesignReport
from harness.model.tasks.task import Alert
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.writes import write
from harness.tools.design.pinning import design_alert_id, design_option, find_other_pins, require_legible, require_name

_MAX_OTHER_DESIGNS = 8


def propose(project: Project, name: str, request: str, agent: str | None) -> None:
    """Ask an agent for two concepts, record them, and put the choice in the owner's inbox."""
    require_owner("ask for design concepts")
    require_name(name)
    if not request.strip():
        raise BadInput("design.no-request", "the request is empty.", "say what the product is, and who it is for")
    with project.ledger.read() as reader:
        design = reader.find_design(name) or Design(id=name)
    with Context.temporary(project, project.base(), "design") as context:
        agent = choose_agent(context.policy, agent, context.policy.roles.design)
        brief = make_bare_brief(context, "design").but(
            request=request,
            references=design.references,
            pictures=list_pictures(context, {each.id: each.screenshot for each in design.references}),
            pins=design.pins[-1:],
            other_designs=tuple(find_other_pins(project, name).values())[:_MAX_OTHER_DESIGNS],
        )
        concepts = ask_agent(context, agent, f"concepts for the design {name}", brief, DesignReport, _validate_concepts)
    if isinstance(concepts, Failure):
        message = f"{agent} gave nothing usable: {concepts.detail}"
        raise Refused("design.no-concepts", message, "`harness log` names what it wrote")
    reason = f"two concepts for the design {name} wait for your choice: 1, {concepts[0].title}; 2, {concepts[1].title}"
    with write(project) as tx:
        tx.append(ConceptsOffered(design=name, concepts=concepts, by=agent))
        alert = Alert(reason=reason, next=f"harness design pin NUMBER{design_option(name)}")
        tx.append(AlertSet(id=design_alert_id(name), alert=alert))


def _validate_concepts(report: DesignReport) -> tuple[Concept, Concept]:
    """Return the two concepts, and raise if either is illegible or they are nearly the same."""
    for concept in report.concepts:
        require_legible(concept, concept.title)
    one, other = map(comparing.get_concept_traits, report.concepts)
    if comparing.measure_distance(one, other, "").alike:
        raise Refused("design.alike", "the two concepts are nearly the same.", "change one's colours and fonts")
    return report.concepts
