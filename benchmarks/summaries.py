"""How well `review_score` finds the support chats that have an unhappy customer, beside simple baselines."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from support_chats import read_chats

import erc
from erc.reports.emotions import negative_labels

RESAMPLES = 2_000


def report(name: str, unhappy: np.ndarray, values: list[float | None]) -> None:
    """The AUROC, with a 95% interval from resampling the chats. A chat without a score ranks last."""
    scores = np.array([-1 if value is None else value for value in values])
    draws = np.random.default_rng(0).integers(len(scores), size=(RESAMPLES, len(scores)))
    low, high = np.percentile([roc_auc_score(unhappy[draw], scores[draw]) for draw in draws], [2.5, 97.5])
    print(f"  {name:<42}{roc_auc_score(unhappy, scores):.3f} ({low:.2f} to {high:.2f})")


def predicted_chats(args: argparse.Namespace) -> list[Any]:
    if args.predictions and args.predictions.exists():
        return json.loads(args.predictions.read_text(encoding="utf-8"))
    chats, pipe = read_chats(args.data_dir / "support-chats", args.original), erc.load(args.model)
    chats = [{**chat, "turns": turns} for chat, turns in zip(chats, pipe(chats), strict=True)]
    if args.predictions:
        args.predictions.write_text(json.dumps(chats), encoding="utf-8")
    return chats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds support-chats/")
    parser.add_argument("--model", help="a checkpoint (default: the starter model)")
    parser.add_argument("--original", action="store_true", help="read the chats in the customers' languages")
    parser.add_argument("--predictions", type=Path, help="a JSON file that keeps them for the next run")
    args = parser.parse_args()
    chats = predicted_chats(args)
    unhappy = np.array([any(turn.get("unhappy") for turn in chat["turns"]) for chat in chats])
    print(f"AUROC on {len(chats)} chats, of which {unhappy.sum()} have an unhappy customer")

    rows = [erc.summarize(chat)[0] for chat in chats]
    report("review_score", unhappy, [row["review_score"] for row in rows])
    own = [erc.summarize(chat, watch_speaker="customer")[0]["review_score"] for chat in chats]
    report("review_score, --watch_speaker customer", unhappy, own)
    means = [sum(row["scores"][label] for label in negative_labels(row["scores"])) for row in rows]
    report("The mean probability of negative labels", unhappy, means)
    report("The number of turns", unhappy, [row["turns"] for row in rows])
    words = [sum(len(turn["text"].split()) for turn in chat["turns"]) for chat in chats]
    report("The number of words", unhappy, words)


if __name__ == "__main__":
    main()
