"""Where requests and keys go, and how failures are reported. The server is a stub."""

import copy
import json
import pickle
import threading
import traceback

import pytest
from servers import find_free_port
from sklearn.base import clone
from stub_server import Response, create_chat_response, run_stub_server

from course_lib import PromptClassifier, ServerModel, load_classifier, save_classifier
from course_lib.scoring.engine import EngineError

API_KEY = "sk-secret-1234"
YES = create_chat_response({"yes": -0.5, "no": -2.0})
IMMEDIATE_RETRY = {"retry-after-ms": "1"}


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.delenv("COURSE_SERVER_URL", raising=False)
    with run_stub_server(lambda request: YES) as server:
        yield server


def create_classifier(base_url, **options):
    model = ServerModel(base_url, "stub", **options)
    return PromptClassifier(model, "{text} {label}", {"no": "no", "yes": "yes"}, chat=True)


def get_text(request):
    return request.body["messages"][-1]["content"]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_temporary_failure_is_retried(stub, status):
    responses = iter([Response({}, status, IMMEDIATE_RETRY)] * 2 + [YES])
    stub.respond = lambda request: next(responses)
    assert create_classifier(stub.base_url).predict(["a"]).tolist() == ["yes"]
    assert len(stub.requests) == 3


@pytest.mark.parametrize(
    ("response", "message", "request_count"),
    [
        (Response({}, 429, IMMEDIATE_RETRY), "HTTP 429.*max_retries=1", 2),
        (Response({"error": {"message": "out of memory"}}, 500, IMMEDIATE_RETRY), "memory", 2),
        (Response({"error": {"message": "too long"}}, 400), r"HTTP 400 \(too long\)", 1),
        (Response("Not found", 404), "usually ends in /v1", 1),
        (Response("<html>Log in</html>"), "not a JSON object", 1),
        (Response({"choices": []}), "malformed", 1),
        (Response({"choices": [{"logprobs": None}]}), "no log-probabilities", 1),
        (create_chat_response({"yes": -0.1}), "ignores top_logprobs", 1),
        (create_chat_response({"yes": 12.0, "no": 9.0}), "not a log-probability", 1),
    ],
)
def test_failure_names_the_example_and_the_cause(stub, response, message, request_count):
    stub.respond = lambda request: response if get_text(request) == "c" else YES
    with pytest.raises(EngineError, match=f"^Example 1: .*{message}"):
        create_classifier(stub.base_url, max_retries=1).predict(["b", "c", "a"])
    assert list(map(get_text, stub.requests)).count("c") == request_count


@pytest.mark.parametrize(
    ("extra_body", "expected"),
    [
        ({"max_tokens": 9}, {"max_tokens": 1}),
        ({"max_completion_tokens": 9}, {"max_completion_tokens": 1}),
    ],
)
def test_request_has_one_token_limit(stub, extra_body, expected):
    create_classifier(stub.base_url, extra_body=extra_body).predict(["a"])
    body = stub.requests[0].body
    assert {name: value for name, value in body.items() if name.startswith("max_")} == expected


def test_timeout_is_named(stub):
    finished = threading.Event()
    stub.respond = lambda request: finished.wait(30) and YES
    with pytest.raises(EngineError, match="timeout=0.05 seconds"):
        create_classifier(stub.base_url, timeout=0.05, max_retries=0).predict(["a"])
    finished.set()


def test_stopped_server_is_named():
    with pytest.raises(EngineError, match="Check that the server is running"):
        create_classifier(f"http://127.0.0.1:{find_free_port()}/v1", max_retries=0).predict(["a"])


def test_requests_run_concurrently_up_to_the_bound_after_the_first(stub):
    barrier, active, peaks = threading.Barrier(3, timeout=30), [], []

    def respond(request):
        active.append(request)
        peaks.append(len(active))
        if get_text(request) != "0":
            barrier.wait()
        active.pop()
        return create_chat_response({"yes": -1 - int(get_text(request)), "no": -20})

    stub.respond = respond
    clf = create_classifier(stub.base_url, max_concurrency=3, max_retries=0)
    assert clf.label_scores(list("6543210"))[:, 1] == pytest.approx([-7, -6, -5, -4, -3, -2, -1])
    assert peaks[:2] == [1, 1] and max(peaks) == 3


def test_redirect_and_ambient_settings_send_nothing_elsewhere(stub, monkeypatch):
    with run_stub_server(lambda request: YES) as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.base_url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "")
        location = {"Location": f"{other.base_url}/chat/completions"}
        stub.respond = lambda request: Response({}, 307, location)
        with pytest.raises(EngineError, match="redirect"):
            create_classifier(stub.base_url, api_key=API_KEY).predict(["a"])
    assert (len(stub.requests), other.requests) == (1, [])


def test_given_proxy_is_used(stub):
    base_url = f"http://127.0.0.1:{find_free_port()}/v1"
    create_classifier(base_url, proxy=stub.base_url.removesuffix("/v1")).predict(["a"])
    assert stub.requests[0].path == f"{base_url}/chat/completions"


def test_environment_key_goes_only_to_its_own_server(stub, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", API_KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {API_KEY}")
    monkeypatch.setenv("COURSE_SERVER_API_KEY", API_KEY)
    clf = create_classifier(stub.base_url)
    for url in ("", stub.base_url.removesuffix("/v1"), f"{stub.base_url}/"):
        monkeypatch.setenv("COURSE_SERVER_URL", url)
        clf.predict(["a"])
    assert [API_KEY in str(request.headers) for request in stub.requests] == [False, False, True]
    assert stub.requests[2].headers["Authorization"] == f"Bearer {API_KEY}"


def test_loaded_classifier_keeps_its_address_and_gets_no_other_key(stub, tmp_path, monkeypatch):
    original = create_classifier(stub.base_url, extra_body={"seed": 1}, top_logprobs=5)
    save_classifier(original, tmp_path / "clf")
    monkeypatch.setenv("COURSE_SERVER_URL", f"http://127.0.0.1:{find_free_port()}/v1")
    monkeypatch.setenv("COURSE_SERVER_API_KEY", API_KEY)
    loaded = load_classifier(tmp_path / "clf")
    assert loaded.model == original.model and not stub.requests
    for clf in (loaded, pickle.loads(pickle.dumps(original))):
        clf.predict(["a"])
        assert "Authorization" not in stub.requests[-1].headers
        assert stub.requests[-1].body.items() >= {"seed": 1, "top_logprobs": 5}.items()


def test_a_saved_remote_address_must_be_confirmed(stub, tmp_path, monkeypatch):
    """Loading sends no request, so the remote address is never contacted."""
    save_classifier(create_classifier(stub.base_url), tmp_path / "clf")
    path, remote_url = tmp_path / "clf" / "classifier.json", "https://server.invalid/v1"
    path.write_bytes(path.read_bytes().replace(stub.base_url.encode(), remote_url.encode()))
    with pytest.raises(ValueError, match=f"would send your texts to {remote_url}"):
        load_classifier(tmp_path / "clf")
    monkeypatch.setenv("COURSE_SERVER_URL", remote_url)
    assert load_classifier(tmp_path / "clf").model.base_url == remote_url


def test_saved_classifier_cannot_choose_a_proxy(stub, tmp_path):
    save_classifier(create_classifier(stub.base_url), tmp_path / "clf")
    path = tmp_path / "clf" / "classifier.json"
    manifest = json.loads(path.read_bytes())
    manifest["server_model"]["proxy"] = stub.base_url
    path.write_text(json.dumps(manifest), encoding="utf-8")
    with pytest.raises(ValueError, match="classifier.json has an invalid server_model"):
        load_classifier(tmp_path / "clf")


def test_key_is_kept_by_copies_but_never_shown_or_stored(stub, tmp_path):
    clf = create_classifier(stub.base_url, api_key=API_KEY)
    for duplicate in (clf, clone(clf), copy.deepcopy(clf)):
        duplicate.predict(["a"])
        assert stub.requests[-1].headers["Authorization"] == f"Bearer {API_KEY}"
    save_classifier(clf, tmp_path / "clf")
    stored = [pickle.dumps(clf), *(path.read_bytes() for path in (tmp_path / "clf").iterdir())]
    assert API_KEY not in str([stored, clf, clf.get_params(), clf._repr_html_()])


@pytest.mark.parametrize("status", [400, 401])
def test_key_quoted_by_the_server_is_not_in_the_error(stub, status):
    stub.respond = lambda request: Response({"error": {"message": f"Bad {API_KEY}"}}, status)
    with pytest.raises(EngineError, match=f"HTTP {status}") as caught:
        create_classifier(stub.base_url, api_key=API_KEY).predict(["a"])
    assert API_KEY not in "".join(traceback.format_exception(caught.value))


def test_invalid_key_is_rejected_without_quoting_it(stub):
    with pytest.raises(ValueError, match="API key must be") as caught:
        create_classifier(stub.base_url, api_key=f"{API_KEY}\nX: y").predict(["a"])
    assert API_KEY not in str(caught.value) and not stub.requests


@pytest.mark.parametrize(
    "base_url",
    [None, "", "127.0.0.1:80", f"http://me:{API_KEY}@127.0.0.1", f"http://127.0.0.1?key={API_KEY}"],
)
def test_invalid_address_is_rejected_without_quoting_it(base_url):
    with pytest.raises(ValueError, match="base_url must be") as caught:
        ServerModel(base_url, "stub")
    assert API_KEY not in str(caught.value)


@pytest.mark.parametrize("name", ["timeout", "max_concurrency", "max_retries", "top_logprobs"])
def test_invalid_limit_is_rejected(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        ServerModel("http://127.0.0.1/v1", "stub", **{name: -1})


@pytest.mark.parametrize("address", ["http://127.0.0.1:8080/v1", "localhost:11434"])
def test_address_as_model_points_to_server_model(address):
    with pytest.raises(ValueError, match="ServerModel"):
        PromptClassifier(address, "{text} {label}", {0: "a", 1: "b"}).predict(["a"])
