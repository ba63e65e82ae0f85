"""Loading a model, and rejecting one that cannot score labels."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from oracle import (
    BYTE_CAUSAL,
    TEMPLATE,
    TEXTS,
    VERBALIZER,
    assert_close,
    build_tiny_causal,
    build_tiny_masked,
    compute_plain_scores,
    copy_pair,
    save_pair,
)

from course_lib import MODELS, PromptClassifier, load_model
from course_lib.models import devices
from tools.quiet import QUIET


def compute_scores(model):
    return PromptClassifier(model, TEMPLATE, VERBALIZER).label_scores(TEXTS)


def test_a_bfloat16_checkpoint_is_loaded_in_float32():
    assert hf.AutoConfig.from_pretrained(MODELS["chat_small"]).dtype == torch.bfloat16
    assert load_model(MODELS["chat_small"])[0].dtype == torch.float32


def test_a_callers_model_is_scored_in_float32_without_dropout_and_is_not_modified():
    model, tokenizer = copy_pair(build_tiny_causal())
    model.bfloat16().train()
    scores = compute_scores((model, tokenizer))
    assert model.training and model.dtype == torch.bfloat16
    assert all(weight.requires_grad for weight in model.parameters())
    assert not any("forward" in vars(module) or module._forward_hooks for module in model.modules())
    pair = model.float().eval(), tokenizer
    assert_close(scores, compute_plain_scores(pair, TEMPLATE, ["terrible", "great"], TEXTS))


def test_scores_that_are_not_finite_are_an_error():
    model, tokenizer = copy_pair(build_tiny_causal())
    model.transformer.ln_f.weight.data[0] = float("nan")
    with pytest.raises(ValueError, match="not finite"):
        compute_scores((model, tokenizer))


@pytest.mark.parametrize("auto_class", [hf.AutoModel, hf.AutoModelForSequenceClassification])
@pytest.mark.parametrize("build_pair", [build_tiny_masked, build_tiny_causal])
def test_a_checkpoint_without_a_language_modeling_head_is_rejected(
    auto_class, build_pair, tmp_path
):
    headless, tokenizer = (
        auto_class.from_config(copy.deepcopy(build_pair()[0].config)),
        build_pair()[1],
    )
    with pytest.raises(ValueError, match="no language-modeling head"):
        compute_scores((headless, tokenizer))
    with pytest.raises(ValueError, match=f"{tmp_path.name} has no language-modeling head"):
        compute_scores(save_pair((headless, tokenizer), tmp_path))


def test_a_checkpoint_with_missing_head_weights_is_rejected(tmp_path):
    model, tokenizer = copy_pair(build_tiny_masked())
    save_pair((model.base_model, tokenizer), tmp_path)
    model.config.architectures = ["RobertaForMaskedLM"]
    model.config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="lacks lm_head"):
        compute_scores(tmp_path)


def test_an_encoder_decoder_is_rejected(tmp_path):
    hf.T5Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="encoder-decoder"):
        compute_scores(tmp_path)


def test_a_directory_without_its_tokenizer_is_rejected(tmp_path):
    build_tiny_causal()[0].save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="tokenizer"):
        compute_scores(tmp_path)


@pytest.mark.slow
def test_loading_prints_no_progress_bar(tmp_path):
    directory = save_pair(build_tiny_causal(), tmp_path)
    environment = {name: value for name, value in os.environ.items() if name not in QUIET}
    code = f"import course_lib; course_lib.load_model({str(directory)!r})"
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert result.returncode == 0 and b"Loading weights" not in result.stderr


def test_a_directory_may_begin_with_a_tilde(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    directory = save_pair(build_tiny_causal(), tmp_path / "model")
    assert_close(compute_scores("~/model"), compute_scores(directory))


def test_a_directory_that_is_saved_again_is_loaded_again(tmp_path):
    model, tokenizer = copy_pair(build_tiny_causal())
    before = compute_scores(save_pair((model, tokenizer), tmp_path))
    model.transformer.ln_f.weight.data *= 2
    after = compute_scores(save_pair((model, tokenizer), tmp_path))
    assert_close(after, compute_scores((model, tokenizer)))
    assert np.abs(after - before).max() > 0.1


@pytest.mark.parametrize(
    "filename", ["model.safetensors", "pytorch_model.bin", "tokenizer.json", "config.json"]
)
def test_error_names_a_truncated_file(filename, tmp_path):
    pair = build_tiny_causal(BYTE_CAUSAL)
    path = save_pair(pair, tmp_path) / filename
    if filename.endswith(".bin"):
        (tmp_path / "model.safetensors").unlink()
        torch.save(pair[0].state_dict(), path)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match=f"{filename} is damaged or incomplete"):
        load_model(tmp_path)


def test_gpu_without_kernels_is_not_selected(monkeypatch):
    create_ones = torch.ones

    def fail_on_cuda(*shape, device=None):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nMore details")
        return create_ones(*shape, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_on_cuda)
    monkeypatch.setattr(devices, "is_cuda_usable", devices.is_cuda_usable.__wrapped__)
    assert devices.select_device().type == "cpu"
    with pytest.raises(ValueError, match=r"device='cuda' \(CUDA error: no kernel image"):
        devices.select_device("cuda")
