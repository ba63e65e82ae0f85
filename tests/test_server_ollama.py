"""`ServerModel` against a real Ollama, on loopback with its cloud features off."""

import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from gguf_model import MODEL, gguf_path  # noqa: F401
from servers import find_free_port, run_server

from course_lib import PromptClassifier, ServerModel
from course_lib.scoring.engine import EngineError

pytestmark = pytest.mark.skipif(not shutil.which("ollama"), reason="needs ollama")


@pytest.fixture(scope="module")
def server(gguf_path, tmp_path_factory):  # noqa: F811
    port, home = find_free_port(), tmp_path_factory.mktemp("ollama")
    settings = {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "256",
    }
    modelfile = f"FROM {gguf_path}\nPARAMETER num_thread 1\n"
    (home / "Modelfile").write_text(modelfile, encoding="utf-8")
    with run_server(["ollama", "serve"], port, home, settings):
        command = ["ollama", "create", "smollm2"]
        subprocess.run(command, cwd=home, env=os.environ | settings, check=True)
        yield ServerModel(f"http://127.0.0.1:{port}/v1", "smollm2")
    shutil.rmtree(home)


def create_classifier(model):
    verbalizer = {False: "No", True: "Yes"}
    return PromptClassifier(
        model, "Is {text}?\n{label}", verbalizer, instruction="Reply Yes or No.", chat=True
    )


def test_scores_match_the_local_model(server):
    texts = ["snow hot", "grass green"]
    actual, expected = (create_classifier(model).label_scores(texts) for model in (server, MODEL))
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_tokenizer_is_refused_with_the_remedy(server):
    with pytest.raises(EngineError, match="is Ollama.*leave out tokenizer"):
        create_classifier(replace(server, tokenizer=MODEL)).predict(["snow hot"])


def test_silent_truncation_is_an_error(server):
    with pytest.raises(EngineError, match="Example 0: .* truncated a prompt"):
        create_classifier(server).predict(["snow hot or is grass green " * 60])
