"""Skipping the tests that download a model where the Hugging Face hub cannot be reached."""

from functools import cache

import pytest

SMALL_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def need_hub(model=SMALL_TEXT_MODEL):
    """Return the model's name, or skip the test, within seconds, if it cannot be downloaded."""
    pytest.importorskip("transformers")
    if problem := _problem(SMALL_TEXT_MODEL) or _problem(model):  # a hub that is down is waited for once
        pytest.skip(f"{model} cannot be fetched from the Hugging Face hub ({problem})")
    return model


@cache
def _problem(model):
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(model, "config.json"), timeout=5)
    except Exception as error:
        return type(error).__name__
    return None
