"""A small language model from transformers, with random weights."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from .data import popular_ids
from .program import Step, drop_in, training

VOCABULARY = 8192


def _llama() -> Any:
    config = AutoConfig.for_model(
        "llama",
        vocab_size=VOCABULARY,
        hidden_size=256,
        intermediate_size=768,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=4,
        pad_token_id=0,
    )
    return AutoModelForCausalLM.from_config(config)


def lm_training() -> Step:
    model, tokens = _llama(), popular_ids(VOCABULARY, 4, 256)

    def loss() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            value: Tensor = model(input_ids=tokens, labels=tokens).loss
        return value

    return training(model, torch.optim.AdamW(model.parameters(), lr=3e-4), loss)


def lm_generation() -> Step:
    model, prompts = _llama().eval(), popular_ids(VOCABULARY, 4, 32)
    return lambda: [
        model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            min_new_tokens=32,
            max_new_tokens=32,
            repetition_penalty=1.2,
        )
    ]


PROGRAMS = (
    # One bfloat16 rounding that falls the other way is a relative change of 2**-8.
    drop_in(lm_training, "7M-parameter Llama, bfloat16 autocast", 1, tolerance=2e-2),
    drop_in(lm_generation, "32 new tokens for 4 prompts", 1),
)
