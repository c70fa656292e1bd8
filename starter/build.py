"""Rebuild the starter model in erc/hub/starter, with its card. Repeating the command resumes it."""

import argparse
import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from statistics import fmean

import torch
from card import card_text
from languages import fit_language_check
from tone import Listener, fit_tone, training_clips, votes_of
from words import SETTINGS, train_words

import erc
from erc.datasets_scripts.folds import sample
from erc.files import read_json, write_json
from erc.hub.starter_model import FOLDER, pack_starter
from erc.model.losses_erc import dirichlet_multinomial_loss
from erc.model.modeling_erc import ErcModel

# Half of CREMA-D's votes are for neutral, and far more of a real conversation is.
TONE_NEUTRAL_ODDS = 1.5
CALLS = {
    "name": "calls",
    "credit": "Gridspace-Stanford Harper Valley (Wu, Nafziger, Scodary and Maas, 2020)",
    "licence": "CC BY 4.0",
}
AUDIO_FIELDS = ("audio_config", "audio_encoder_id", "audio_normalize", "audio_trim", "audio_pooled_layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds the corpora: see docs/starter.md")
    parser.add_argument(
        "--output_dir", type=Path, default=Path("runs/starter"), help="for the work in between"
    )
    args = parser.parse_args()
    checkpoint = train_words(args.data_dir, args.output_dir / "words")
    cremad = erc.read_corpus("cremad", args.data_dir / "cremad")
    clips, held_out = (
        training_clips(cremad, args.output_dir / "telephone"),
        sample(cremad.split("validation"), 300),
    )
    listener = Listener(cremad)
    vectors, validation = listener.vectors(clips), listener.vectors(held_out)
    calls = [
        listener.vectors(erc.read_conversations(path))
        for path in sorted((args.data_dir / "calls").glob("*.csv"))
    ]
    model = joined(erc.load(checkpoint, device="cpu").model, listener.model.cpu(), cremad.panel.size)
    labels, words = model.config.labels, erc.load(checkpoint)
    logits = fit_tone(model.tone, labels, vectors, votes_of(clips, labels), calls)
    alarms = fmean(labels[best] not in ("neutral", "joy") for best in logits.argmax(-1))
    fit_concentration(model, validation, votes_of(held_out, labels))
    scenes = erc.read_corpus("meld", args.data_dir / "meld").split("train")
    declined = fit_language_check(model.language, words, scenes)
    pack_starter(model, words.processor, SETTINGS["lora_rank"])

    record = read_json(checkpoint / "training.json")
    also = [*record["also"], {name: getattr(cremad, name) for name in ("name", "credit", "licence")}, CALLS]
    sources = {name: record[name] for name in ("recipe", "corpus", "fold", "seed", "versions")} | {
        "also": also
    }
    write_json(FOLDER / "training.json", sources)
    script = Path(__file__).parent.parent / "benchmarks/starter.py"
    flags = ["--data_dir", args.data_dir, "--device", str(words.device), "--json"]
    scores = subprocess.check_output([sys.executable, script, *flags])
    (FOLDER / "README.md").write_text(
        card_text(sources, json.loads(scores), declined | {"alarms": alarms}), encoding="utf-8"
    )


@torch.no_grad()
def joined(words: ErcModel, speech: ErcModel, panel_size: int) -> ErcModel:
    """The text model beside the speech encoder, with its calibration folded into its head."""
    config = deepcopy(words.config)
    config.update({name: getattr(speech.config, name) for name in AUDIO_FIELDS})
    config.update(
        {"audio_fusion": "late", "tone_neutral_odds": TONE_NEUTRAL_ODDS, "language_check": True}
        | {"panel_size": panel_size, "panel_needs_audio": True, "name_or_path": ""}
    )
    config.text_config = words.text.backbone.config
    model = ErcModel(config, words.text.backbone, lambda: None).eval()
    model.text, model.audio, model.fusion = words.text, speech.audio, words.fusion
    model.dialogue = dialogue = deepcopy(words.dialogue)
    for weight in (dialogue.head.weight, dialogue.head.bias, dialogue.direct.weight):
        weight.mul_(words.calibration.log_scale.exp())
    dialogue.head.bias.add_(words.calibration.bias)
    return model


@torch.no_grad()
def fit_concentration(model: ErcModel, vectors: torch.Tensor, votes: torch.Tensor) -> None:
    """The one Dirichlet concentration under which these votes are likeliest. It gives `agreement`."""
    shares = model.tone.eval()(vectors, torch.ones(len(vectors))).softmax(-1).double()
    tried = torch.linspace(0, 6, 61)
    losses = torch.stack([dirichlet_multinomial_loss(shares * value.exp(), votes).sum() for value in tried])
    model.calibration.spread[0] = tried[losses.argmin()]


if __name__ == "__main__":
    main()
