"""Given an installed `erc` and the example call, checks the starter's voice and the server's page."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/reports"))
from chromium import launched, visiting


def check_voice(erc: str, mono: Path) -> None:
    """In mono, so that the weights that tell voices apart are needed too."""
    flags = "--speakers", "agent", "customer", "--no_cache", "--format", "jsonl"
    turns = list(map(json.loads, subprocess.check_output([erc, "predict", mono, *flags]).splitlines()))
    assert {turn["speaker"] for turn in turns} == {"agent", "customer"}, turns
    assert all(turn["text_scores"] and turn["agreement"] for turn in turns), turns
    assert len({round(turn["audio_scores"]["neutral"], 3) for turn in turns}) > 1, "the tone is constant"


def check_page(address: str, mono: Path) -> None:
    microphone = "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={mono}"
    with launched(*microphone) as browser, visiting(browser) as visit:
        visit(f"{address}/docs").wait_for_selector("text=v1/predict")
        tab = visit(address, permissions=["microphone"])
        tab.set_default_timeout(300_000)
        tab.fill("#text", "That is wonderful, thank you so much!")
        tab.click("text=Send")
        assert "joy" in tab.inner_text(".turn .likely >> nth=0")
        tab.click("#speak")
        tab.wait_for_selector(".turn:has-text('help you') .sides")
        tab.set_input_files("#file", mono)
        tab.wait_for_selector(".turn:has-text('excuses'):has(.play) .sides")


def main(erc: str, call: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        samples, rate = soundfile.read(call)
        soundfile.write(mono := Path(folder) / "call.wav", samples.sum(axis=1), rate)
        check_voice(erc, mono)
        with subprocess.Popen([erc, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
            try:
                (address,) = re.findall(r"http://\S+", server.stderr.readline())
                check_page(address, mono)
            finally:
                server.terminate()
                print(server.communicate()[1], file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
