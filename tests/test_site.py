"""The site builds without warnings, and holds what it should and nothing more."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from servers import browser, find_free_port, run_server  # noqa: F401

from course_lib.teaching.quiz import load_quiz

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb"))
PHONE = {"width": 375, "height": 700}
NEW_PAGE = """\
# A new page

[Code](../course_lib/template.py), [a folder](../course_lib/fast/),
[data](../course_lib/data/sets/news/test.csv), [a lab](../labs/source/lab1/lab1.ipynb),
[the labs](../labs) and [private](../notebooks/my-work/inbox.csv).
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("myst_nb")
    clone = tmp_path_factory.mktemp("site") / "clone"
    ignored = shutil.ignore_patterns(
        ".git", ".venv", ".*_cache", "__pycache__", "_build", "my-work"
    )
    shutil.copytree(ROOT, clone, ignore=ignored)
    (clone / "docs/new.md").write_text(NEW_PAGE, encoding="utf-8")
    (clone / "notebooks/my-work").mkdir()
    (clone / "notebooks/my-work/inbox.csv").write_text("private", encoding="utf-8")
    command = [sys.executable, "-m", "sphinx", "-W", "-q", "-c", "website", ".", "website/_build"]
    result = subprocess.run(command, cwd=clone, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return clone / "website/_build"


def read_page(page):
    from bs4 import BeautifulSoup

    return BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser")


def test_every_lesson_and_page_is_in_the_contents(site):
    links = {link["href"] for link in read_page(site / "index.html").select("nav.bd-links a")}
    pages = [*LESSONS, *ROOT.glob("docs/*.md"), ROOT / "docs/new.md"]
    assert {path.relative_to(ROOT).with_suffix(".html").as_posix() for path in pages} <= links


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_keeps_its_figures_and_folds_its_solutions(site, path):
    article = read_page(site / "notebooks" / f"{path.stem}.html").article
    cells = nbformat.read(path, as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    described = [
        o.metadata["image/png"]["alt"] for o in outputs if "image/png" in o.get("data", {})
    ]
    figures = article.select(".cell_output img")
    assert len(figures) == len(described)
    assert all(alt in figure["alt"] for alt, figure in zip(described, figures, strict=True))
    prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    folds = article.select("details:not([open])")
    assert len(folds) == prose.count("<details>")
    assert all(len(fold.text.strip()) > len(fold.summary.text) for fold in folds)
    assert len(article.select("div.math")) == prose.count("$$") / 2
    assert "google.colab" not in article.text


def test_links_to_files_lead_somewhere(site):
    for page in [site / "index.html", *site.glob("docs/*.html"), *site.glob("files/*.html")]:
        for link in read_page(page).article.select("a[href]"):
            address = urlsplit(link["href"])
            if address.path and not address.scheme:
                assert (page.parent / unquote(address.path)).is_file(), (page.name, link["href"])
    assert "class Template" in read_page(site / "files/course_lib/template.py.html").article.text


def test_the_reference_and_the_search_know_the_classifier(site):
    assert read_page(site / "website/api.html").find(id="course_lib.PromptClassifier.predict_proba")
    assert "PromptClassifier" in (site / "searchindex.js").read_text(encoding="utf-8")


def test_the_build_leaves_nothing_beside_its_output(site):
    names = {path.name for path in site.parent.iterdir()} - {"__pycache__", "_build"}
    assert names <= {path.name for path in (ROOT / "website").iterdir()} - {"jupyter_execute"}


@pytest.fixture
def open_page(site, browser):  # noqa: F811
    """A function that opens a page of the site, served on loopback, at the size of a phone."""
    port = find_free_port()
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    with run_server(command, port, site, {}), browser.new_page(viewport=PHONE) as page:
        page.set_default_timeout(120_000)
        page.route("https://**", lambda route: route.abort())

        def open_path(path):
            page.goto(f"http://127.0.0.1:{port}/{path}")
            return page

        yield open_path


def test_a_quiz_marks_an_answer(open_page):
    page = open_page("notebooks/02_the_verbalizer.html")
    for option in load_quiz("02")[0].options:
        page.locator(".MCButton", has_text=option.text.replace("`", "")).first.click()
        feedback = page.locator(".Feedback").first.inner_text()
        assert feedback.startswith("Correct." if option.correct else "Incorrect.")


def test_search_snippets_hold_no_navigation_text(open_page):
    snippets = open_page("search.html?q=calibration").locator(".context")
    snippets.nth(5).wait_for()
    assert not [text for text in snippets.all_inner_texts() if re.search(r"Contents|\.pdf", text)]


def test_the_glossary_fits_a_phone(open_page):
    cells = open_page("docs/glossary.html").locator("article td")
    right_edges = cells.evaluate_all("cells => cells.map(c => c.getBoundingClientRect().right)")
    assert max(right_edges) <= PHONE["width"]


def test_solutions_and_private_files_stay_out(site):
    files = [path for path in site.rglob("*") if path.is_file()]
    assert not [path for path in files if path.name.startswith(("inbox", "lab1", "help_desk"))]
    secret = "Marking notes.**"
    assert secret in (ROOT / "labs/source/lab1/lab1.ipynb").read_text(encoding="utf-8")
    assert not [path for path in files if secret.encode() in path.read_bytes()]
