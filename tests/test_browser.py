"""The tour and lesson 12 as a learner meets them: in JupyterLab, in a real browser."""

import re
import secrets
import shutil
import sys
from contextlib import contextmanager
from itertools import takewhile

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect
from servers import ROOT, browser, find_free_port, run_server  # noqa: F401

from course_lib import load_task, sample
from course_lib.teaching.quiz import load_quiz

pytestmark = pytest.mark.slow

TOUR = "notebooks/00_tour.ipynb"
LESSON_12 = "notebooks/12_your_own_data.ipynb"
ERROR_SELECTOR = "[data-mime-type='application/vnd.jupyter.stderr']"
TIMEOUT_MS = 600_000  # The first run downloads a model


@contextmanager
def open_lesson(browser, directory, lesson_path, end_heading=None):  # noqa: F811
    """Serve a copy of the lesson with no outputs, cut at `end_heading`. Its end prints a marker."""
    shutil.copytree(ROOT / "figures", directory / "figures")
    shutil.copytree(ROOT / "notebooks" / "data", directory / "notebooks" / "data")
    lesson = nbformat.read(ROOT / lesson_path, as_version=4)
    if end_heading:
        lesson.cells = list(takewhile(lambda cell: end_heading not in cell.source, lesson.cells))
    for cell in lesson.cells:
        if cell.cell_type == "code":  # so that whatever the tests see was computed just now
            cell.outputs, cell.execution_count = [], None
    lesson.cells.append(nbformat.v4.new_code_cell("print('The', 'end')"))
    nbformat.write(lesson, directory / lesson_path)

    # By default, JupyterLab draws only the cells in view.
    home, port, token = directory / "jupyter", find_free_port(), secrets.token_hex()
    settings_directory = home / "lab" / "user-settings" / "@jupyterlab" / "notebook-extension"
    settings_directory.mkdir(parents=True)
    (settings_directory / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
    ]
    settings = {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": home, "JUPYTER_DATA_DIR": home}
    with run_server(command, port, directory, settings):
        page = browser.new_page(viewport={"width": 1200, "height": 1200})
        page.set_default_timeout(TIMEOUT_MS / 2)
        page.goto(f"http://127.0.0.1:{port}/lab/tree/{lesson_path}?token={token}")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle", timeout=TIMEOUT_MS)
        yield page
        page.close()


def click_run_command(page, command):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text(command, exact=True).click()


def wait_for_end_or_error(page):
    """Return the texts of the errors and warnings."""
    errors = page.locator(ERROR_SELECTOR)
    end_or_error = page.get_by_text("The end", exact=True).or_(errors).first
    expect(end_or_error).to_be_attached(timeout=TIMEOUT_MS)
    return errors.all_inner_texts()


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):  # noqa: F811
    """The tour, after Run All."""
    with open_lesson(browser, tmp_path_factory.mktemp("course"), TOUR) as page:
        click_run_command(page, "Run All Cells")
        assert not wait_for_end_or_error(page)
        yield page


def fill_textbox(page, control, text, expected_text):
    page.get_by_role("textbox", name=control, exact=True).fill(text)
    output = page.locator(".course-output")
    expect(output).to_contain_text(expected_text, timeout=60_000)
    return output


def test_the_playground_follows_what_is_typed(page):
    expect(page.locator(".course-output")).to_contain_text("delicious", timeout=60_000)
    output = fill_textbox(page, "Text", "The thunder kept me awake.", "␣awake")
    expect(output).not_to_contain_text("delicious")


def test_markup_typed_in_the_playground_stays_text(page):
    output = fill_textbox(page, "Text", "<b>$x$ and $y$</b>", "<b>$x$␣and␣$y$</b>")
    # An error message quotes the text whole, where the prompt shows it token by token.
    fill_textbox(page, "Label words", "<b>$x$ and $y$</b>", "Got '<b>$x$ and $y$</b>'")
    page.wait_for_timeout(1000)  # MathJax would typeset a moment later
    expect(output).to_contain_text("<b>$x$ and $y$</b>")
    expect(output.locator("mjx-container")).to_have_count(0)
    fill_textbox(page, "Label words", "negative: terrible\npositive: great", "terrible")


def test_a_live_widget_shows_its_takeaway_but_not_its_snapshot(page):
    expect(page.get_by_text("What this widget shows:").first).to_be_visible()
    expect(page.locator("img[alt*='initial state']")).to_have_count(0)


def test_the_quiz_marks_and_explains_each_option(page):
    for option in load_quiz("00")[0].options:
        page.locator(".MCButton", has_text=option.text.replace("`", "")).first.click()
        verdict = "Correct." if option.correct else "Incorrect."
        explanation = option.explanation.replace("`", "")
        expect(page.locator(".Feedback").first).to_have_text(f"{verdict} {explanation}")


def test_figures_carry_their_alt_text(page):
    figures = page.locator(".jp-OutputArea-output img").all()
    assert figures
    assert all(len(figure.get_attribute("alt") or "") > 20 for figure in figures)


def find_code_cell(page, source):
    return page.locator(".jp-CodeCell", has=page.locator(".cm-content", has_text=source))


def upload_workbook(page, path, columns):
    """Return the settings that the upload widget suggests."""
    pd.DataFrame(columns).to_excel(path, index=False, startrow=1)
    with page.expect_file_chooser() as chooser:
        page.locator("button.widget-upload").click()
    chooser.value.set_files(path)
    settings = page.locator(".course-output pre", has_text=path.name)
    return settings.inner_text()


def run_with_settings(page, settings):
    """Replace the settings cell, and run it and all cells below. Return the errors."""
    cell = find_code_cell(page, "FILE = ")
    cell.locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(settings)
    prompt = cell.locator(".jp-InputPrompt")
    previous_prompt = prompt.inner_text()
    click_run_command(page, "Run Selected Cell and All Below")
    # When the cell has a new number, the earlier outputs below it have been cleared.
    expect(prompt).not_to_have_text(previous_prompt, timeout=60_000)
    expect(prompt).to_have_text(re.compile(r"\d"), timeout=60_000)
    return wait_for_end_or_error(page)


def test_lesson_12_takes_one_workbook_after_another_in_one_kernel(browser, tmp_path):  # noqa: F811
    classes = ["change_pin", "exchange_rate", "request_refund"]
    messages = load_task("support")["test"].filter(lambda row: row["label"] in classes)
    labelled, unlabelled = sample(messages, 30)[:], sample(messages, 12, seed=1)[:]
    output_directory = tmp_path / "notebooks" / "my-work"

    with open_lesson(browser, tmp_path, LESSON_12, "## In another language") as page:
        find_code_cell(page, "FILE = ").locator(".cm-content").click()
        click_run_command(page, "Run All Above Selected Cell")

        # Other headings: the suggested settings work as they are.
        columns = {"Comment": labelled["text"], "Category": labelled["label"]}
        settings = upload_workbook(page, tmp_path / "first.xlsx", columns)
        assert not run_with_settings(page, settings)
        expect(find_code_cell(page, "require_test_set")).to_contain_text("macro_f1")
        exported = pd.read_excel(output_directory / "first-predictions.xlsx", engine="openpyxl")
        assert exported["Comment"].tolist() == labelled["text"]
        assert (exported["prediction"] == exported["Category"]).mean() > 0.8

        # A file that fails to load: the first file's classifier is not saved under its name.
        settings = upload_workbook(page, tmp_path / "second.xlsx", {"Message": unlabelled["text"]})
        [error] = run_with_settings(page, settings.replace("'Message'", "'Mesage'"))
        assert "no column is headed 'Mesage'" in error
        save_cell = find_code_cell(page, "run_course_classify")
        save_cell.locator(".cm-content").click()
        page.keyboard.press("Shift+Enter")
        expect(save_cell).to_contain_text("NameError", timeout=60_000)
        assert not list(output_directory.glob("second-*"))

        # No labels: each class is predicted, and the run stops before the test.
        descriptions = {name: name.replace("_", " ") for name in classes}
        settings = settings.partition("CLASSES")[0] + f"CLASSES = {descriptions}"
        [error] = run_with_settings(page, settings)
        assert error.startswith("Your predictions are saved, but their accuracy is unknown.")
        expect(save_cell).to_contain_text("Predictions: change_pin")
        exported = pd.read_excel(output_directory / "second-predictions.xlsx", engine="openpyxl")
        assert exported["Message"].tolist() == unlabelled["text"]
        assert sorted(set(exported["prediction"])) == classes
        assert (exported["prediction"] == unlabelled["label"]).mean() > 0.6
