"""Maps each kind of agent to its translator. The output of any other kind is shown as plain lines."""

from harness.agents.adapters.transcripts.acp import AcpTranslator
from harness.agents.adapters.transcripts.claude import ClaudeTranslator
from harness.agents.adapters.transcripts.codex import CodexTranslator
from harness.agents.adapters.transcripts.protocol import Translator

TRANSLATORS: dict[str, type[Translator]] = {"codex": CodexTranslator, "claude": ClaudeTranslator, "acp": AcpTranslator}
