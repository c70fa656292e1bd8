"""Rebuild the starter model in erc/hub/starter, with its card. Repeating the command resumes it."""

import argparse
import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import torch
from card import card_text
from languages import fit_language_check
from tone import Listener, by_telephone, fit_tone, votes_of
from words import SETTINGS, train_words

import erc
from erc.files import read_json, write_json
from erc.hub.starter_model import FOLDER, pack_starter
from erc.model.losses_erc import dirichlet_multinomial_loss
from erc.model.modeling_erc import ErcModel

# Half of CREMA-D's votes are for neutral, and far more of a real conversation is.
TONE_NEUTRAL_ODDS = 3.0
AUDIO_FIELDS = ("audio_config", "audio_encoder_id", "audio_normalize", "audio_trim", "audio_pooled_layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds the corpora: see docs/starter.md")
    parser.add_argument(
        "--output_dir", type=Path, default=Path("runs/starter"), help="for the work in between"
    )
    args = parser.parse_args()
    checkpoint = train_words(args.data_dir, args.output_dir / "words")
    words, cremad = erc.load(checkpoint), erc.read_corpus("cremad", args.data_dir / "cremad")
    listener = Listener(cremad)
    model = joined(words.model, listener.model, cremad.panel.size)

    clips = cremad.split("train")
    heard = [clips, by_telephone(clips, args.output_dir / "telephone")]
    vectors, labels = torch.cat(list(map(listener.vectors, heard))), model.config.labels
    fit_tone(model.tone.features, model.tone.head, vectors, votes_of(clips * 2, labels))
    clips = cremad.split("validation")
    fit_concentration(model, listener.vectors(clips), votes_of(clips, labels))
    scenes = erc.read_corpus("meld", args.data_dir / "meld").split("train")
    declined = fit_language_check(model.language, words, scenes)
    pack_starter(model, words.processor, SETTINGS["lora_rank"])

    record = read_json(checkpoint / "training.json")
    also = [*record["also"], {name: getattr(cremad, name) for name in ("name", "credit", "licence")}]
    sources = {name: record[name] for name in ("recipe", "corpus", "fold", "seed", "versions")} | {
        "also": also
    }
    write_json(FOLDER / "training.json", sources)
    script = Path(__file__).parent.parent / "benchmarks/starter.py"
    scores = subprocess.check_output([sys.executable, script, "--data_dir", args.data_dir, "--json"])
    (FOLDER / "README.md").write_text(card_text(sources, json.loads(scores), declined), encoding="utf-8")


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
