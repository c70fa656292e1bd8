"""The starter model's scores, in and out of the domains that it was trained on."""

import argparse
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from harness import add_device_flag, device
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from support_chats import read_chats

import erc
from erc.evaluation.comparison import predictions_of_model
from erc.model.audio_erc import SAMPLE_RATE, read_clip

NEGATIVE = ("anger", "disgust", "fear", "sadness")
FOUR = {"neutral": "neutral", "joy": "happy", "sadness": "sad", "anger": "angry"}  # and RAVDESS's names

Row = tuple[str, int, dict[str, float]]  # what was scored, its number of turns, and the scores


def meld(pipe: Any, data: Path) -> Iterator[Row]:
    corpus = erc.read_corpus("meld", data / "meld")
    plain = str.maketrans("", "", ".,!?…")
    bare = [
        one | {"turns": [turn | {"text": turn["text"].translate(plain).lower()} for turn in one["turns"]]}
        for one in corpus.split("test")
    ]
    for title, dialogues in (("", corpus.split("test")), (", in lower case without punctuation", bare)):
        found = predictions_of_model(pipe, corpus, dialogues, {})
        yield f"MELD's test split{title}", len(found.turns), {"weighted F1": found.scores()["weighted_f1"]}


def chats(pipe: Any, data: Path) -> Iterator[Row]:
    english, original = (read_chats(data / "support-chats", own) for own in (False, True))
    for name, dialogues in {
        "English": english,
        "Portuguese": [one for one in original if one["language"] == "pt"],
    }.items():
        turns = [turn for result in pipe(dialogues) for turn in result if "unhappy" in turn]
        unhappy = [turn["unhappy"] for turn in turns]
        negative = [
            sum(turn["scores"][label] for label in NEGATIVE) if turn["label"] else 0 for turn in turns
        ]
        scores = {
            "average precision": average_precision_score(unhappy, negative),
            "the same by length alone": average_precision_score(
                unhappy, [len(turn["text"]) for turn in turns]
            ),
            "F1 of a negative top label": f1_score(unhappy, [turn["label"] in NEGATIVE for turn in turns]),
            "share declined": np.mean([turn["label"] is None for turn in turns]),
        }
        yield f"Unhappy customers in support chats, {name}", len(turns), scores


def cremad(pipe: Any, data: Path) -> Iterator[Row]:
    corpus = erc.read_corpus("cremad", data / "cremad")
    clips = [one | {"turns": [one["turns"][0] | {"text": None}]} for one in corpus.split("test")]
    report = predictions_of_model(pipe, corpus, clips, {}).report()
    for name, own in {"all": report, **report["subsets"]}.items():
        yield f"CREMA-D's test actors by voice, {name}", own["turns"], {"WA": own["wa"], "KL": own["kl"]}


def voices(pipe: Any, data: Path) -> Iterator[Row]:
    for name, title in (("ravdess", "RAVDESS"), ("emodb", "EmoDB, in German,")):
        dialogues = erc.read_corpus("table", data / name / "turns.csv", split_seed=None).split("all")
        turns = [
            one["turns"][0] for one in dialogues if one["turns"][0]["majority"] in [*FOUR, *FOUR.values()]
        ]
        for channel, read in (("by voice", read_clip), ("through 8 kHz μ-law", _through_mu_law)):
            results = [one for (one,) in pipe([[{"audio": (read(turn), SAMPLE_RATE)}] for turn in turns])]
            areas = [
                roc_auc_score(
                    [turn["majority"] in names for turn in turns],
                    [one["scores"][names[0]] for one in results],
                )
                for names in FOUR.items()
            ]
            yield (
                f"{title} {channel}",
                len(turns),
                {"AUROC over neutral, joy, sadness and anger": np.mean(areas)},
            )


def calls(pipe: Any, data: Path) -> Iterator[Row]:
    dialogues = [
        one for path in sorted((data / "calls").glob("*.csv")) for one in erc.read_conversations(path)
    ]
    turns = [turn for result in pipe(dialogues) for turn in result]
    scores = {"share with a negative top label": np.mean([turn["label"] in NEGATIVE for turn in turns])}
    for name, field in (("words", "text_scores"), ("tone", "audio_scores")):
        tops = [max(turn[field], key=turn[field].get) for turn in turns if field in turn]
        scores[f"by the {name} alone"] = np.isin(tops, NEGATIVE).mean()
    yield "Ten calm bank calls, with their transcripts", len(turns), scores


def _through_mu_law(turn: Any) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(
        file, soxr.resample(read_clip(turn), SAMPLE_RATE, 8000).clip(-1, 1), 8000, "ULAW", format="WAV"
    )
    return soxr.resample(soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0], 8000, SAMPLE_RATE)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (meld, chats, cremad, voices, calls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds the corpora: see docs/starter.md")
    parser.add_argument("--model", help="a checkpoint to score in place of the starter model")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_device_flag(parser)
    args = parser.parse_args()
    pipeline = erc.load(args.model, device=device())
    rows = {name: list(PARTS[name](pipeline, args.data_dir)) for name in args.only}
    if args.json:
        print(json.dumps(rows, default=float))
    else:
        for title, count, scores in (row for part in rows.values() for row in part):
            print(
                f"{title}, {count:,} turns:",
                "; ".join(f"{name} {value:.3f}" for name, value in scores.items()),
            )
