"""The report in a real browser: on a phone, in the dark and on paper."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
A4_WIDTH = 703  # pixels between its margins
# Whatever reaches beyond its card or the screen, or must be scrolled to.
CUT_OFF = """() => [...document.querySelectorAll('td, th, text, code, b, li')].filter(each => {
    const inner = each.getBoundingClientRect();
    const outer = each.closest('.card, figure, .errors div, body').getBoundingClientRect();
    const right = Math.min(outer.right, innerWidth);
    return inner.width && (inner.left < outer.left || inner.right > right);
}).map(each => each.textContent)"""
SMALLEST = """() => Math.min(...[...document.querySelectorAll('.chart text')].map(
    each => each.getBoundingClientRect().height))"""
BROKEN_NUMBERS = """() => [...document.querySelectorAll('td, .errors b')].filter(each => {
    const range = document.createRange();
    range.selectNodeContents(each);
    return /^[\\d.,]+\\w*$/.test(each.textContent) && !each.children.length
        && range.getClientRects().length > 1;
}).length"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


def brightness(page, selector, colour):
    value = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{colour}")
    return sum(map(int, re.findall(r"\d+", value)[:3])) / 3


def test_all_of_it_can_be_read_on_a_dark_phone_and_on_paper(browser, network, fifteen):
    page = browser.new_page(color_scheme="dark")
    for report in network, fifteen[0]:
        page.set_content(report.source)
        for media, width in ("screen", 390), ("print", A4_WIDTH):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == []
            assert page.evaluate(SMALLEST) >= 11 and not page.evaluate(BROKEN_NUMBERS)
            ink, paper = (brightness(page, "figure", key) for key in ("color", "backgroundColor"))
            assert (ink - paper if media == "screen" else paper - ink) > 150
        shaded = page.locator(".bars div").first
        assert shaded.evaluate("each => getComputedStyle(each).printColorAdjust") == "exact"
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4
