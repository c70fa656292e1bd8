"""The server's page, in Chromium, with a synthetic voice as its microphone."""

import re
import threading

import pytest
import soundfile
from chromium import PHONE, launched, visiting
from serving import TOKEN, WHISPER, eventually, held, serving, spoken
from test_late_fusion import late

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def pipe(encoders):
    return late(encoders)


@pytest.fixture(scope="module")
def client(pipe):
    with serving(lambda: pipe, asr_model=WHISPER) as client:
        yield client


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    samples, rate = spoken()
    soundfile.write(
        voice := tmp_path_factory.mktemp("microphone") / "voice.wav", samples.sum(1, "int16"), rate
    )
    flags = "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}"
    with launched(*flags) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    with visiting(browser) as visit:
        yield visit


def send(tab, text):
    tab.fill("#text", text)
    tab.press("#text", "Enter")


def says(tab, words):
    tab.wait_for_selector(f"#status:has-text('{words}')")


def test_typed_turns_get_the_librarys_scores_on_a_phone_even_after_the_conversation_expired(
    visit, client, pipe
):
    tab, addresses = visit(client.url, **PHONE), []
    turns = [("Customer", "the bus left again"), ("Agent", "sorry <img src=x>"), ("Customer", "why")]
    tab.on("request", lambda request: addresses.append(request.url))
    for number, (_, text) in enumerate(turns, 1):
        send(tab, text)
        tab.wait_for_selector(f"#d1-{number}")
        if number == 2:
            client.delete(f"/v1/conversations/{next(iter(client.service.conversations._open))}")
    expected = pipe([{"speaker": speaker, "text": text} for speaker, text in turns])
    assert tab.locator(".turn .said p").all_text_contents() == [text for _, text in turns]
    assert tab.locator(".reading > .likely > :first-child").all_text_contents() == [
        f"{turn['label']} {max(turn['scores'].values()):.0%}" for turn in expected
    ]
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert all(address.startswith(client.url) for address in addresses)

    with tab.expect_download() as saved:
        tab.click("#save")
    assert saved.value.path().read_text(encoding="utf-8").count("<article") == 3
    tab.click("#clear")
    eventually(lambda: not len(client.service.conversations))
    assert not tab.locator(".turn").count()


def test_a_dropped_file_becomes_its_report_and_a_broken_one_says_why(visit, client, monkeypatch):
    tab = visit(client.url)
    with held(monkeypatch, client.service.engine.loaded.result(), "_forward"):
        tab.evaluate(DROP, ["chats.csv", "dialogue_id,speaker,text\na,Ana,good\nb,Ben,awful\n"])
        says(tab, "Reading and scoring chats.csv")
    says(tab, "Scored chats.csv")
    tab.click(".ranking >> text=awful")
    assert tab.inner_text(".turn:target .said") == "awful"
    tab.set_input_files("#file", {"name": "broken.wav", "mimeType": "audio/wav", "buffer": b"RIFF rubbish"})
    assert tab.inner_text("#state.failed").startswith("broken.wav: ")


def test_the_page_waits_for_the_model_and_asks_for_the_token(visit, pipe):
    gate = threading.Event()
    with serving(lambda: gate.wait(60) and pipe, token=TOKEN) as guarded:
        tab = visit(guarded.url)
        says(tab, "Loading the model")
        gate.set()
        for token, answer in (("wrong", "#state.failed"), (TOKEN, "#composer")):
            tab.fill("#token", token)
            tab.press("#token", "Enter")
            tab.wait_for_selector(answer)
        send(tab, "good")
        tab.wait_for_selector(".turn")


def test_speech_appears_turn_by_turn_with_words_and_tone_side_by_side(visit, client):
    pytest.importorskip("silero_vad", reason="needs the recordings extra")
    tab = visit(client.url, permissions=["microphone"])
    tab.click("#speak")
    turn = tab.wait_for_selector(".turn:has-text('table')", timeout=120_000)  # while it is still listening
    assert re.search(r"Words\s+\w+ \d+%\s+Tone\s+\w+ \d+%", turn.text_content())
    tab.click("#speak")
    says(tab, "Stopped listening")
    eventually(lambda: not client.service.slots.taken["live calls"])
