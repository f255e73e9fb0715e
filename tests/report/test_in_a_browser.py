"""The page of entities and the page of surprisals, as long as a novel, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import cli, released_model

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, errors = browser.new_page(viewport={"width": 1200, "height": 700}, has_touch=True), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []


def novel():
    """Its first half has short lines, so that a word's place and its pixel's differ widely."""
    chapters = []
    for number in range(1, 21):
        filler = "Rain fell.\n\n" * 1000 if number <= 10 else "The rain fell on. " * 600 + "\n\n"
        talk = '"I am wet," said [Ida]1.\n\n"So am I," said [Al Roe]2. [Al]2 left.\n\n'
        chapters.append(f"Chapter {number}\n\n{talk}{filler}")
    return "".join(chapters)


def test_the_strip_the_speeches_and_the_keys(page, book, tmp_path):
    (tmp_path / "novel.txt").write_text(book(novel()))
    cli(tmp_path, "annotate", "novel.txt", "--out", "page.html", "--entities", "e.csv")
    page.goto((tmp_path / "page.html").as_uri())
    entry = page.locator("#entities button", has_text="Al Roe")
    number = next(x for x in (tmp_path / "e.csv").read_text().splitlines() if "Al Roe" in x).split(
        ","
    )[1]
    assert f"#{number}" in entry.inner_text()
    entry.click()
    assert page.locator("#chapters span").count() == 20
    strip = page.locator("#strip").bounding_box()
    for chapter in range(1, 21):
        x = strip["x"] + strip["width"] * ((chapter - 1) / 20 + 0.002)
        page.mouse.click(x, strip["y"] + strip["height"] / 2)
        assert page.inner_text("#where").endswith(f"Chapter {chapter}")
        assert page.locator("#here").bounding_box()["x"] == pytest.approx(x, abs=6)
    page.click("#speeches")
    assert page.inner_text("#where") == "20 of 20, Chapter 20"
    assert page.evaluate("String([...CSS.highlights.get('current')][0])") == '"So am I,"'
    entry.click()
    top = page.evaluate("scrollY")
    page.keyboard.press("ArrowDown")
    page.wait_for_function(f"scrollY > {top}")
    page.keyboard.press("Escape")
    assert page.locator("#bar").is_hidden()
    assert page.locator("mark.chosen").count() == 0


def test_several_texts_have_an_index(page, book, tmp_path):
    (tmp_path / "texts").mkdir()
    for name in "ab":
        (tmp_path / f"texts/{name}.txt").write_text(
            book("[Ida]1 sat. [She]1 ate.\n\n" + "Rain fell.\n\n" * 99)
        )
    cli(tmp_path, "annotate", "texts", "--out", "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.click("#index >> text=b.txt")
    page.wait_for_function("scrollY > 1000")
    page.locator(".text[data-text='2'] mark").first.click()
    assert page.inner_text("#where") == "1 of 2"


def test_surprisals_are_read_by_touch_by_key_and_from_the_list(page, tmp_path):
    (tmp_path / "story.txt").write_text(
        "The man met a woman, and he said that she was late. " * 4000
    )
    cli(tmp_path, "score", released_model("rnn_small"), "story.txt", "--out", "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    words = page.locator(".text span")
    words.nth(1).tap()
    assert page.inner_text("#value") == f"man: {words.nth(1).get_attribute('title')}"
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#value").startswith("met: ")
    highest = page.locator("#highest button").first
    highest.click()
    assert page.inner_text("#value") == highest.inner_text()
    values = page.evaluate(
        "[...document.querySelectorAll('.text span')].map(x => parseFloat(x.title) || 0)"
    )
    assert f": {max(values):.1f} bits" in highest.inner_text()
