"""CREMA-D and GoEmotions, from invented files in their formats and from the real ones."""

import json

import numpy as np
import pytest
import soundfile
import torch
from corpus_fixtures import SHARED_DATA
from tiny import saved_predictions, tiny_settings, tone

import erc
from erc.datasets_scripts.stats import corpus_stats
from erc.model.calibration_erc import majority_probability
from erc.model.votes_erc import Panel

VOTES = {"IEO_NEU_XX": "0,0,0,1,8,0", "DFA_ANG_XX": "2,2,0,0,0,0", "ITH_SAD_XX": "0,0,1,0,2,6"}


@pytest.fixture
def cremad(tmp_path):
    folder, actors = tmp_path / "CREMA-D", range(1001, 1015)
    for name in ("processedResults", "AudioWAV", "AudioMP3"):
        (folder / name).mkdir(parents=True)
    lines = ['"","A","D","F","H","N","S","fileName","numResponses"']
    for actor in actors:
        for clip, votes in VOTES.items():
            lines += [
                f'"1{len(lines):05}",{votes},"{actor}_{clip}",9',
                f'"2{len(lines):05}",9,0,0,0,0,0,"{actor}_{clip}",9',
            ]
            name = f"{actor}_{clip}".replace("1002_ITH_SAD_XX", "1002_ITH_SAD_X")
            soundfile.write(folder / f"AudioWAV/{name}.wav", tone(actor), 16_000)
            (folder / f"AudioMP3/{name}.mp3").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (folder / "processedResults/tabulatedVotes.csv").write_text("\r\n".join(lines))
    people = [f'{actor},{actor - 980},"{("Male", "Female")[actor % 2]}"' for actor in actors]
    (folder / "VideoDemographics.csv").write_text("\n".join(['"ActorID","Age","Sex"', *people]))
    return folder


def test_cremad_has_the_voice_only_votes_the_sentences_and_splits_by_actor(cremad):
    corpus = erc.read_corpus("cremad", cremad.parent)
    speakers = {
        split: {one["turns"][0]["speaker"] for one in rows} for split, rows in corpus.dialogues.items()
    }
    assert (speakers["test"], speakers["validation"]) == ({"1001", "1008"}, {"1002", "1009"})
    neutral, tie, sad = (one["turns"][0] for one in corpus.split("validation")[:3])
    assert (neutral["text"], neutral["labels"]) == ("It's eleven o'clock.", ["neutral"] * 8 + ["joy"])
    assert (tie["majority"], sad["majority"]) == (None, "sadness") and sad["audio"].endswith("SAD_X.wav")
    assert (
        corpus.panel == Panel(9, varies=True) and corpus.split("test")[0]["subset"] == "female; age under 30"
    )


def test_a_clone_without_git_lfs_is_explained(cremad):
    for clip in cremad.glob("AudioWAV/*"):
        clip.unlink()
    with pytest.raises(erc.ErcError, match="git lfs pull"):
        erc.read_corpus("cremad", cremad)


def test_agreement_is_for_each_clips_own_panel_and_scores_are_by_sex_and_age(encoders, cremad, tmp_path):
    options = tiny_settings(encoders, "default", None, "whisper", max_steps=2, bf16=False)
    del options["modalities"]
    results = erc.train(erc.read_corpus("cremad", cremad), tmp_path / "run", **options)
    fold = results["folds"][0]
    assert results["modalities"] == ["audio"] and fold["resampled"] == "speaker" and "ece_votes" in fold
    assert {name: one["turns"] for name, one in fold["subsets"].items()} == {
        "age under 30": 6,
        "female": 3,
        "male": 3,
    }
    pipe = erc.load(tmp_path / "run/fold-1", dtype="float32")
    logits = pipe.model(**pipe.processor(erc.read_corpus("cremad", cremad).split("test")[:2])).logits
    alpha = pipe.model.calibration.concentrations(logits).detach()
    expected = torch.cat(
        [majority_probability(row[None], Panel(size)) for row, size in zip(alpha, (9, 4), strict=True)]
    )
    np.testing.assert_allclose(
        [t["agreement"] for t in saved_predictions(tmp_path / "run/fold-1")[:2]], expected, atol=1e-3
    )
    assert json.loads((tmp_path / "run/fold-1/training.json").read_text())["overlap"]["shared_speakers"] == 0


def test_goemotions_keeps_every_label_and_names_a_bad_row(tmp_path):
    (tmp_path / "train.tsv").write_text('"So ""good"", thanks"\t0,15\tid1\r\nIt is Monday.\t27\tid2\r\n')
    both, one = (row["turns"][0] for row in erc.read_corpus("goemotions", tmp_path).split("train"))
    assert (both["text"], both["labels"], both["majority"]) == (
        'So "good", thanks',
        ["admiration", "gratitude"],
        None,
    )
    assert one["majority"] == "neutral"
    (tmp_path / "dev.tsv").write_text("Fine\t27\tid3\nOdd\t28\tid4\n")
    with pytest.raises(erc.ErcError, match=r"dev\.tsv, row 2"):
        erc.read_corpus("goemotions", tmp_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cremad", {"turns": 7442, "votes": 68_568, "no_majority": 644, "with_audio": 7442}),
        ("goemotions", {"turns": 54_263}),
    ],
)
def test_the_published_counts(name, expected):
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    assert expected.items() <= corpus_stats(erc.read_corpus(name, SHARED_DATA / name)).items()
