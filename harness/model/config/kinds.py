"""Tables of what differs between the kinds of agent, and between the ways of landing.

Code asks these instead of comparing names. No field has a default, so a new kind must answer every question.
"""

from typing import Literal, NamedTuple

AgentKind = Literal["codex", "claude", "acp", "chat", "command"]
Land = Literal["direct", "branch", "pull-request"]


class AgentCapabilities(NamedTuple):
    has_tools: bool
    """It can read and change files, and so can build."""
    has_login: bool
    """It is a vendor's program, with the owner's account, settings and a stream of events."""
    needs_sandbox: bool
    """It could do anything and brings no sandbox, so it runs in harness's."""
    starts_fresh: bool
    """An attempt is known to remember nothing of earlier ones, so it may review its own agent's work."""
    reports_cost: bool
    """It can say what it spent in money, and not only in tokens."""
    shell_has_own_loopback: bool
    """Its sandbox never reaches this machine's ports directly, and cannot be run without a model."""
    needs_network: bool
    """It reaches its model from inside the sandbox, so its shell always has the network too."""
    has_own_home: bool
    """Its whole program is confined, with a home that holds only its login, its settings and its sessions."""


CAPABILITIES: dict[str, AgentCapabilities] = {
    "codex": AgentCapabilities(
        has_tools=True,
        has_login=True,
        needs_sandbox=False,
        starts_fresh=True,
        reports_cost=False,
        shell_has_own_loopback=False,
        needs_network=False,
        has_own_home=False,
    ),
    "claude": AgentCapabilities(
        has_tools=True,
        has_login=True,
        needs_sandbox=False,
        starts_fresh=True,
        reports_cost=True,
        shell_has_own_loopback=True,
        needs_network=False,
        has_own_home=False,
    ),
    "acp": AgentCapabilities(
        has_tools=True,
        has_login=True,
        needs_sandbox=True,
        starts_fresh=True,
        reports_cost=False,
        shell_has_own_loopback=False,
        needs_network=True,
        has_own_home=True,
    ),
    "chat": AgentCapabilities(
        has_tools=False,
        has_login=False,
        needs_sandbox=False,
        starts_fresh=True,
        reports_cost=False,
        shell_has_own_loopback=False,
        needs_network=False,
        has_own_home=False,
    ),
    "command": AgentCapabilities(
        has_tools=True,
        has_login=False,
        needs_sandbox=True,
        starts_fresh=False,
        reports_cost=True,
        shell_has_own_loopback=False,
        needs_network=False,
        has_own_home=False,
    ),
}


class LandingRules(NamedTuple):
    moves_target: bool
    """Work that passes goes onto the target at once."""
    has_preview: bool
    """Work waits on the preview branch until the owner promotes it, and new work is built on that."""
    uses_forge: bool
    """Each changeset becomes a pull request."""


LANDING_RULES: dict[Land, LandingRules] = {
    "direct": LandingRules(moves_target=True, has_preview=False, uses_forge=False),
    "branch": LandingRules(moves_target=False, has_preview=True, uses_forge=False),
    "pull-request": LandingRules(moves_target=False, has_preview=False, uses_forge=True),
}
