import pytest

from harness.model.config.families import find_family
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import Policy, Settings
from harness.model.gate.verdicts import can_be_reviewed, make_actor
from harness.project.policy import load_profiles


def test_a_family_is_told_from_the_models_own_name():
    names = {"openai/qwen3": "qwen", "DeepSeek-R1-Distill-Llama-8B": "deepseek", "meta-llama-3.1": "meta"}
    names |= {"devstral": "mistral", "gemma3:27b": "google", "ollama": None, "octopus": None, "video3": None}

    assert {name: find_family(name) for name in names} == names


def can_review(model, builder):
    agents = {"builder": builder, "chat": {"kind": "chat", "url": "http://127.0.0.1/v1", "model": model}}
    written = Policy(check=(), agents=agents, roles={"build": ["builder"], "review": ["chat"]})
    policy = apply_settings(written, Settings(), load_profiles())
    return can_be_reviewed([make_actor("builder", policy)], policy, installed=agents)


@pytest.mark.parametrize(
    ("builder", "model"),
    [
        ({"kind": "codex", "command": "true"}, "gpt-5"),
        ({"kind": "claude", "command": "true", "sandbox": False}, "us.anthropic.claude-sonnet-4-5-v1:0"),
        ({"kind": "codex", "command": "true", "model": "qwen3-coder:30b"}, "Qwen/Qwen2.5-72B"),
        ({"command": "true --model=o3"}, "openai/gpt-oss-120b"),
        ({"command": "true", "family": "OpenAI"}, "o4-mini"),
    ],
)
def test_a_chat_model_cannot_review_a_builder_from_its_maker(builder, model):
    assert not can_review(model, builder) and can_review("gemma3", builder)
