"""Each lesson's quiz and deck, and the commands that export them."""

import re
from pathlib import Path

import nbformat
import pytest
from servers import browser  # noqa: F401
from typer.testing import CliRunner

from course_lib.cli.app import app
from course_lib.cli.quizzes import format_question
from course_lib.teaching.quiz import Option, Question, load_quiz
from course_lib.teaching.slides.outline import build_slides

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("[0-9][0-9]_*.ipynb"))
each_lesson = pytest.mark.parametrize("lesson_path", LESSONS, ids=lambda path: path.stem)


@each_lesson
def test_a_lesson_shows_five_questions_with_one_correct_option_each(lesson_path):
    number = lesson_path.name[:2]
    cells = nbformat.read(lesson_path, as_version=4).cells
    (cell,) = [cell for cell in cells if f'show_quiz("{number}")' in cell.source]
    questions = load_quiz(number)
    assert len(questions) == 5
    for question in questions:
        assert len(question.options) >= 3
        assert sum(option.correct for option in question.options) == 1
        assert all(option.explanation for option in question.options)
    # The site shows the saved output, so it must be that of the current questions.
    saved_words = set(re.findall(r"[A-Za-z]+", str(cell.outputs)))
    assert set(re.findall(r"(?<=\s)[a-z]{4,}(?=\s)", str(questions))) <= saved_words


def test_the_gift_export_marks_the_correct_options_and_overwrites_nothing(tmp_path):
    path = tmp_path / "quizzes.txt"
    assert CliRunner().invoke(app, ["quizzes", "--to", str(path)]).exit_code == 0
    blocks = re.findall(r"^::.*?^}", path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    questions = [question for lesson in LESSONS for question in load_quiz(lesson.name[:2])]
    actual = [[line[0] == "=" for line in block.splitlines()[1:-1]] for block in blocks]
    assert actual == [[option.correct for option in item.options] for item in questions]
    assert isinstance(CliRunner().invoke(app, ["quizzes", "--to", str(path)]).exception, OSError)


def test_gift_control_characters_and_html_stay_text():
    question = Question("`{text}` <b>", [Option("a=b", "#1\n~2", correct=True)])
    assert format_question("1", question).splitlines() == [
        r"::1::[html]<code>\{text\}</code> &lt;b&gt; {",
        r"=[html]a&\#61;b#[html]\#1 \~2",
        "}",
    ]


def test_a_long_table_is_split_over_slides_and_its_prose_goes_in_the_notes():
    source = "## Guide\n\nBefore.\n\n| a |\n|---|\n| 1 |\n| 2 |\n| 3 |\n| 4 |\n\nAfter."
    cell = nbformat.v4.new_markdown_cell(source, metadata={"tags": ["slide"]})
    first, second = build_slides(nbformat.v4.new_notebook(cells=[cell]))
    assert first.content == "## Guide\n\n| a |\n|---|\n| 1 |\n| 2 |\n| 3 |"
    assert second.content == "## Guide\n\n| a |\n|---|\n| 4 |"
    assert first.notes.split() == ["##", "Guide", "Before.", "After."]


def test_an_opening_cell_may_hold_only_the_title():
    cell = nbformat.v4.new_markdown_cell("# Title", metadata={"tags": ["slide"]})
    title_slide, *_ = build_slides(nbformat.v4.new_notebook(cells=[cell]))
    assert title_slide.content == "# Title"


@pytest.fixture(scope="module")
def deck_directory(tmp_path_factory):
    pytest.importorskip("sphinx_revealjs")
    directory = tmp_path_factory.mktemp("slides")
    assert CliRunner().invoke(app, ["slides", "--to", str(directory)]).exit_code == 0
    return directory


@pytest.mark.slow
@each_lesson
def test_a_deck_works_offline_and_fits_a_projector(deck_directory, lesson_path, browser):  # noqa: F811
    with browser.new_page(viewport={"width": 1280, "height": 720}, offline=True) as page:
        failed_requests = []
        page.on("requestfailed", lambda request: failed_requests.append(request.url))
        page.goto((deck_directory / f"{lesson_path.stem}.html").as_uri())
        page.wait_for_function("Reveal.isReady()")
        heights = page.evaluate(
            "Reveal.getSlides().map((slide, i) => (Reveal.slide(i), slide.scrollHeight))"
        )
        assert max(heights) <= 720
        assert page.locator("img.figure").count() >= 2
        assert page.locator("aside.notes:has(p)").count() >= 3
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert "$$" not in page.locator(".slides").text_content()
        assert page.locator("a[href*='.ipynb'], a[href*='.md']").count() == 0
        assert not failed_requests
