"""The page in Chromium, under a path prefix and a key. Screenshots go to target/screenshots."""

import shutil

import pytest
from conftest import SMALL_MODEL
from playwright.sync_api import expect, sync_playwright
from service import ROOT, Service

expect.set_options(timeout=60_000)
SCREENS = {"desk": {"width": 1180, "height": 640}, "phone": {"width": 360, "height": 740}}
HOSTILE = "<img src=x onerror=alert(1)> 😀 We left, because it was late."


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def address():
    with Service(SMALL_MODEL, "--api-keys=open-sesame", "--path-prefix=/rst") as service:
        yield f"http://127.0.0.1:{service.port}/rst"


@pytest.fixture(params=SCREENS)
def page(browser, address, request):
    page, faults = browser.new_page(viewport=SCREENS[request.param]), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith((address, "blob:")) or faults.append(sent))
    page.goto(address)
    page.get_by_label("needs a key").fill("open-sesame")
    page.keyboard.press("Enter")
    expect(page.get_by_label("needs a key")).to_be_hidden()
    yield page
    name = request.node.originalname.split("_")[1]
    page.screenshot(path=ROOT / f"target/screenshots/{name}-{request.param}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_complete_shows_each_relation_and_its_steps_by_keyboard(page):
    page.get_by_label("Opening").focus()
    press(page, "Enter")
    expect(page.get_by_role("status")).to_contain_text("Done")
    expect(page.locator(".card")).to_have_count(6)
    expect(page.locator(".card").first).to_contain_text("holds")
    assert page.locator(".token.moved").count() >= 3
    press(page, "Tab", "Tab", "Tab", "Tab", "ArrowRight")
    assert (
        page.locator("tr.chosen td").first.text_content() == page.locator(":focus").text_content()
    )
    press(page, "ArrowLeft")


def test_parse_links_the_tree_to_the_text(page):
    page.get_by_role("tab", name="Complete").focus()
    press(page, "ArrowRight")
    box, passage = page.get_by_role("textbox", name="Text"), page.locator("#parse .passage")
    for text in [HOSTILE, box.input_value()]:
        box.fill(text)
        press(page, "Tab", "Enter")
        expect(passage).to_have_text(text)
        expect(page.get_by_role("status")).to_contain_text("Done")
        assert passage.locator("img").count() == 0
    page.wait_for_function("() => document.querySelector('figure img').naturalWidth > 0")
    passage.locator(".edu").nth(1).click()
    expect(page.locator(".tree li:focus")).to_contain_text("because engineers")
    press(page, "ArrowUp", "ArrowUp")
    expect(passage.locator(".nucleus")).to_have_text("The council closed the bridge on Monday,")


def test_compose_writes_an_edited_plan(page):
    page.get_by_role("tab", name="Compose").click()
    page.get_by_role("button", name="Split").last.click()
    expect(page.locator("select:focus")).to_have_value("Elaboration_NS")
    page.get_by_role("button", name="Compose").click()
    expect(page.locator("#compose .edu")).to_have_count(4)
    expect(page.locator("#compose .passage")).to_contain_text("The plan looked cheap, ")


def test_the_api_page_finds_its_description_under_the_prefix(browser, address):
    page = browser.new_page()
    page.goto(f"{address}/docs")
    expect(page.locator(".opblock-summary-path", has_text="/compose")).to_be_visible()
    expect(page.locator(".servers select")).to_have_value("/rst")


def test_punctuate_restores_a_transcript_and_moves_its_phrases(page):
    page.get_by_role("tab", name="Punctuate").click()
    box, written = page.get_by_role("textbox", name="Transcript"), page.locator(".written")
    box.fill(HOSTILE)
    page.get_by_role("button", name="Analyze").click()
    expect(written).to_have_text(HOSTILE)
    assert page.locator("#punctuate img").count() == 0
    box.fill("if it rains we will stay at home")
    page.get_by_role("button", name="Restore").click()
    expect(written).to_have_text("If it rains, we will stay at home.")
    page.get_by_role("button", name="Last").click()
    expect(written).to_have_text("We will stay at home, if it rains.")
