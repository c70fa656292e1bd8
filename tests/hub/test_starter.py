"""What the starter model does with lines that are not in its training data."""

from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import scores

import erc
from erc.hub.starter_model import FOLDER

ROOT = Path(__file__).parents[2]
EMODB = ROOT.parent / "shared/data/emodb/audio"
NEGATIVE = {"anger", "disgust", "fear", "sadness"}
LINES = {
    "This is the third invoice with the same mistake on it.": NEGATIVE,
    "Thanks a lot for your help.": {"neutral", "joy"},
    "nobody ever called me back and i am sick of chasing you": {"anger"},
    "😡😡😡": {"anger"},
    "¡Son unos ladrones, los odio!": {"anger"},
    "Já é a quarta vez que reclamo e ninguém resolve nada": {"anger"},
    "Ich bin wirklich enttäuscht von diesem Sofa.": {"sadness"},
    "My order number is 48213!": {"neutral"},
    "Could you send the slides before the Tuesday review?": {"neutral"},
    "Quisiera cambiar la dirección de entrega.": {"neutral"},
    "That fixed it, you have made my day": {"joy"},
    "Merci mille fois, je suis ravie du résultat.": {"joy"},
    "ང་ཁྱེད་རང་ལ་ཧ་ཅང་ཁོང་ཁྲོ་ལངས་ཀྱི་འདུག": {None},  # Tibetan
    "Inú mi kò dùn rárá sí iṣẹ́ tí ẹ ṣe fún mi lánàá": {None},  # Yoruba
}


@pytest.fixture(scope="module")
def starter():
    return erc.load()


def test_the_lines_are_new_to_it():
    written = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "starter").rglob("*.tsv"))
    assert len(written) > 100_000 and not [line for line in LINES if line in written]


@pytest.mark.parametrize("line", LINES)
def test_words(starter, line):
    assert starter(line)[0]["label"] in LINES[line]


@pytest.mark.xfail(strict=True, reason="the starter does not yet read a polite escalation as a complaint")
def test_asking_for_a_manager(starter):
    assert starter("I'd like to speak to your manager, please")[0]["label"] in NEGATIVE


def test_punctuation_does_not_decide(starter):
    for line in ("The parcel goes to 14 Mill Lane", "You have charged me twice again and I want it back"):
        versions = [[line], [f"{line}."], [f"{line}!"], [line.lower()]]
        assert len({turn["label"] for (turn,) in starter(versions)}) == 1


def test_text_alone_leaves_the_speech_encoder_alone_and_has_no_agreement(starter):
    assert starter("Hello")[0]["agreement"] is None
    assert not hasattr(starter.model.audio, "backbone")


def test_a_calm_call_stays_calm(starter):
    (call,) = erc.read_conversations(ROOT / "examples/call.csv")
    turns = starter([turn | {"text": "The reference is on the second page."} for turn in call["turns"]])
    assert {turn["label"] for turn in turns} == {"neutral"}
    assert all(0 < turn["agreement"] < 1 for turn in turns)
    (angry,) = starter([call["turns"][0] | {"text": "This is outrageous and I want my money back."}])
    assert (
        angry["label"] == "anger" and max(angry["audio_scores"], key=angry["audio_scores"].get) == "neutral"
    )


@pytest.mark.skipif(not EMODB.exists(), reason="needs EmoDB's clips in ../shared/data")
def test_an_angry_voice_registers_under_calm_words_and_alone(starter):
    clip = {"audio": str(EMODB / "03a01Wa.ogg")}
    (both,), (alone,) = starter([[clip | {"text": "The meeting is at ten on Thursday."}], [clip]])
    assert both["label"] == alone["label"] == "anger" and both["text_scores"]["neutral"] > 0.5


def test_it_is_small():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 25_000_000


def test_it_keeps_the_promised_tolerance(starter):
    tolerance = 1e-4 if starter.compute_dtype == torch.float32 else 0.02
    first, second = erc.read_conversations(ROOT / "examples/turns.csv")[:2]
    together = starter([first, second])[1]
    for alone in (starter(second["turns"][:3]), list(map(starter.stream().push, second["turns"]))):
        np.testing.assert_allclose(scores(alone), scores(together[: len(alone)]), atol=tolerance)
