"""Everyday tasks on the report, in Chromium."""

import io
import re

import numpy as np
import pytest
import soundfile
from chromium import PHONE, launched, visiting
from matplotlib.image import imread
from test_reports import dialogue, turn
from test_reports_page import ANGER, JOY

from erc.reports import views
from erc.reports.page import write_page

CALM, PEAK = (0.96, 0.02, 0.02), 1234


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@pytest.fixture
def report(browser, tmp_path):
    def show(*dialogues, at="", **settings):
        write_page(dialogues, tmp_path / "page.html", model_name="model")
        return visit((tmp_path / "page.html").as_uri() + at, **settings)

    with visiting(browser) as visit:
        yield show


@pytest.fixture
def calls(monkeypatch):
    """Five calls, of which the three that rank last are parsed on demand."""
    monkeypatch.setattr(views, "EAGER_TURNS", 4)
    return [
        dialogue(
            turn(f"Call {n} isn't over.", CALM, labels=["joy" if n == 1 else "neutral"]),
            turn(f"Worst of {n}.", (0.9 - n / 5, 0, 0.1 + n / 5)),
            turn("Bye.", JOY),
            source=f"{n}.txt",
            dialogue_id=n,
        )
        for n in range(5)
    ]


def long_call():
    return dialogue(*(turn("Enough!", ANGER) if n == PEAK else turn("Okay.", CALM) for n in range(1, 1501)))


def opened(tab):
    """The words of the turn that the page went to, once it is on the screen."""
    tab.wait_for_function(
        "() => { const box = document.querySelector('.turn:target')?.getBoundingClientRect();"
        "return box && box.height > 0 && box.top >= 0 && box.bottom <= innerHeight }"
    )
    return tab.inner_text(".turn:target .said p")


def shown(tab):
    return tab.evaluate(
        "[...document.querySelectorAll('.said p')].filter(p => p.checkVisibility()).map(p => p.textContent)"
    )


def place_of(tab, number):
    lane = tab.locator(".lane svg").first
    lane.scroll_into_view_if_needed()
    box = lane.bounding_box()
    return box["x"] + box["width"] * number / 1505, box["y"] + 20


def test_the_overview_leads_to_each_worst_moment_even_in_a_call_that_is_not_yet_parsed(report, calls):
    tab = report(*calls)
    assert tab.locator(".ranking .title").all_text_contents() == [f"{n}.txt" for n in (4, 3, 2, 1, 0)]
    assert tab.locator(".turn").count() == 6
    tab.click(".ranking >> text=Worst of 1.")
    assert opened(tab) == "Worst of 1."
    tab.click("#d5 summary")
    tab.wait_for_selector("#d5-1")
    assert opened(report(*calls, at="#d5-2")) == "Worst of 0."


def test_without_scripts_every_call_can_still_be_read(report, calls):
    tab = report(*calls, java_script_enabled=False)
    assert tab.locator(".turn").count() == 15
    assert not tab.is_visible("#search")


def test_filters_and_search_reach_every_call_and_a_link_lifts_them(report, calls):
    tab = report(*calls)
    assert "Model and raters disagree on 1 of 5 rated turns (20%)." in tab.inner_text(".tally")
    tab.click("#overview [data-filter=raters]")
    tab.click(".ranking .title:visible")
    assert shown(tab) == ["Call 1 isn't over."]
    tab.click("#d4 .review .moment")
    assert opened(tab) == "Worst of 1."
    tab.fill("#search", "0 ISN'T")
    assert tab.locator(".ranking .title:visible").all_text_contents() == ["0.txt"]
    assert tab.inner_text("#found") == "Showing 1 of 5."


def test_printing_takes_in_closed_calls_and_closes_them_again(report, calls):
    tab = report(*calls)
    tab.evaluate(
        "addEventListener('beforeprint', () => window.printed = document.querySelector('main').innerText)"
    )
    assert tab.pdf().startswith(b"%PDF")
    assert len(re.findall(r"Call \d isn't over.\s+neutral 96%\s+uncertainty", tab.evaluate("printed"))) == 5
    assert len(shown(tab)) == 3


def test_mouse_and_keyboard_open_the_peak_of_a_column(report):
    tab = report(long_call())
    tab.mouse.move(*place_of(tab, PEAK))
    assert "Enough!" in tab.inner_text("#tip")
    tab.mouse.click(*place_of(tab, PEAK))
    assert opened(tab) == "Enough!"

    tab.focus(".review .moment")
    for key in ["Tab", "End", *["PageDown"] * 4, "ArrowRight", "ArrowRight"]:
        tab.keyboard.press(key)
    assert "Enough!" in tab.get_attribute(".lane svg", "aria-valuetext")
    for key in ("Home", "ArrowRight", "Enter"):
        tab.keyboard.press(key)
    assert (opened(tab), tab.evaluate("document.activeElement.id")) == ("Okay.", "d1-14")


def test_a_finger_finds_a_thin_peak_and_slides_to_any_other_column(report):
    tab = report(long_call(), **PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    x, y = place_of(tab, PEAK)
    tab.touchscreen.tap(x - 10, y)
    assert opened(tab) == "Enough!"

    x, y = place_of(tab, PEAK - 18)
    screen = tab.context.new_cdp_session(tab)
    for kind, offsets in [("Start", [90]), ("Move", [50]), ("Move", [0]), ("End", [])]:
        points = [{"x": x - offset, "y": y} for offset in offsets]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    tab.wait_for_url("**#d1-1218")


def test_a_clip_stops_when_its_call_is_closed(report, tmp_path):
    soundfile.write(tmp_path / "a.wav", 0.1 * np.sin(np.arange(160_000) / 3), 8000)
    tab = report(dialogue(turn(audio=str(tmp_path / "a.wav"))), dialogue(turn()))
    tab.click(".play")
    tab.wait_for_function("() => player.currentTime > 0")
    tab.click("#d1 summary")
    tab.wait_for_function("() => player.paused", timeout=5000)
    assert tab.get_attribute(".play", "aria-pressed") == "false"


def test_forced_colours_keep_the_data(report):
    tab = report(dialogue(turn(p=ANGER), turn(p=JOY)), forced_colors="active", color_scheme="dark")
    for part in (".turn .stack", ".legend", ".lane svg"):
        pixels = imread(io.BytesIO(tab.locator(part).first.screenshot()))[..., :3] * 255
        assert (abs(pixels - [0xA5, 0x1A, 0x29]).max(axis=-1) < 2).sum() > 50, part
