from harness.model.config.families import find_family


def test_a_family_is_told_from_the_models_own_name():
    names = {"openai/qwen3": "qwen", "DeepSeek-R1-Distill-Llama-8B": "deepseek", "meta-llama-3.1": "meta"}
    names |= {"devstral": "mistral", "gemma3:27b": "google", "ollama": None, "octopus": None, "video3": None}

    assert {name: find_family(name) for name in names} == names
