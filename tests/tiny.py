"""Tiny random encoders, models and invented dialogues."""

import csv
import json
import random

import numpy as np
import soundfile
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from erc.cli import main
from erc.evaluation.tasks import Classes, Task
from erc.model.pipeline_erc import ErcPipeline
from erc.model.votes_erc import Panel
from erc.training.assembly import assembled
from erc.training.recipes import recipe_settings

WORDS = [
    "yes",
    "no",
    "good",
    "bad",
    "great",
    "awful",
    "the",
    "bus",
    "left",
    "again",
    "we",
    "won",
    "sorry",
    "why",
    "A",
    "B",
    "C",
    "D",
    ":",
    "Ana",
    "Ben",
    "Cy",
]
LABELS = ("angry", "happy", "neutral")
SMALL = {"hidden_size": 16, "feedforward_size": 16, "dialogue_heads": 2}

_LAYERS = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
_TEXT = {
    **_LAYERS,
    "vocab_size": 32,
    "max_position_embeddings": 66,
    "pad_token_id": 1,
    "initializer_range": 0.2,
}
_MODERN = {**_TEXT, "bos_token_id": 0, "eos_token_id": 2}
_SPEECH = {**_LAYERS, "conv_dim": [8] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
_SEQ2SEQ = {
    "d_model": 24,
    "encoder_layers": 2,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "vocab_size": 32,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "decoder_start_token_id": 2,
    "init_std": 0.2,
}
TEXT_CONFIGS = {
    "bert": transformers.BertConfig(**_TEXT),
    "roberta": transformers.RobertaConfig(**_TEXT),
    "xlm-roberta": transformers.XLMRobertaConfig(**_TEXT),
    "albert": transformers.AlbertConfig(**_TEXT, embedding_size=8),
    "distilbert": transformers.DistilBertConfig(dim=24, n_layers=2, n_heads=2, hidden_dim=32, vocab_size=32),
    "modernbert": transformers.ModernBertConfig(**_MODERN, local_attention=8, cls_token_id=0, sep_token_id=2),
    "deberta-v3": transformers.DebertaV2Config(
        **_TEXT,
        relative_attention=True,
        position_buckets=8,
        position_biased_input=False,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        type_vocab_size=0,
    ),
    "llama": transformers.LlamaConfig(**_MODERN, num_key_value_heads=1),
    "qwen": transformers.Qwen3Config(
        **_MODERN,
        num_key_value_heads=1,
        head_dim=12,
        use_sliding_window=True,
        sliding_window=5,
        max_window_layers=1,
    ),
    "gpt2": transformers.GPT2Config(**_MODERN),
    "mpnet": transformers.MPNetConfig(**_TEXT),
    "convbert": transformers.ConvBertConfig(**_TEXT, embedding_size=24),
    "t5": transformers.T5Config(vocab_size=32, d_model=24, d_kv=12, d_ff=32, num_layers=2, num_heads=2),
    "bart": transformers.BartConfig(**_SEQ2SEQ, max_position_embeddings=64),
}
AUDIO_CONFIGS = {
    "wav2vec2": transformers.Wav2Vec2Config(**_SPEECH),
    "wav2vec2-layer-norm": transformers.Wav2Vec2Config(
        **_SPEECH, feat_extract_norm="layer", do_stable_layer_norm=True
    ),
    "hubert": transformers.HubertConfig(**_SPEECH),
    "hubert-batch-norm": transformers.HubertConfig(**_SPEECH, conv_pos_batch_norm=True),
    "wavlm": transformers.WavLMConfig(**_SPEECH),
    "whisper": transformers.WhisperConfig(**_SEQ2SEQ, begin_suppress_tokens=None),
}


def write_encoders(folder):
    torch.manual_seed(0)
    specials = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate([*specials.values(), *WORDS])}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    for name, config in {**TEXT_CONFIGS, **AUDIO_CONFIGS}.items():
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
        if name in TEXT_CONFIGS:
            transformers.PreTrainedTokenizerFast(tokenizer_object=words, **specials).save_pretrained(
                folder / name
            )
        else:
            kind = (
                transformers.WhisperFeatureExtractor
                if name == "whisper"
                else transformers.Wav2Vec2FeatureExtractor
            )
            kind().save_pretrained(folder / name)
    return {path.name: str(path) for path in folder.iterdir()}


def tiny_settings(encoders, recipe, text="bert", audio="wav2vec2", **changes):
    modalities = "both" if text and audio else "text" if text else "audio"
    names = {f"{kind}_encoder": encoders[name] for kind, name in (("text", text), ("audio", audio)) if name}
    small = {"hidden_size": 16} if recipe == "utterance" else SMALL
    return {"modalities": modalities, **names, **small, **changes}


def tiny_pipeline(encoders, recipe, text="bert", audio="wav2vec2", **changes):
    """An untrained model in which every weight, those that start at zero too, has an effect."""
    torch.manual_seed(0)
    options = tiny_settings(
        encoders, recipe, text, audio, **{"window": 6, "text_context": 24 * (recipe == "default"), **changes}
    )
    classes = Classes(LABELS, {name: index for index, name in enumerate(LABELS)})
    model, processor = assembled(recipe_settings(recipe, **options), Task(classes, classes, Panel(3)), 99)
    for parameter in model.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.1)
    return ErcPipeline(model=model, processor=processor, dtype="float32", device="cpu")


def tone(pitch, seconds=0.1, rate=16_000, seed=0):
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.01, len(time))
    return (0.3 * np.sin(2 * np.pi * pitch * time) + noise).astype(np.float32)


def dialogue(length, seed=0, audio=True):
    chance = random.Random(seed)
    turns = []
    for _ in range(length):
        turn = {
            "speaker": chance.choice(["Ana", "Ben", "Cy"]),
            "text": " ".join(chance.choices(WORDS[:14], k=chance.randint(1, 7))),
        }
        clip = tone(chance.randint(100, 3000), chance.uniform(0.03, 0.2), seed=seed)
        turns.append({**turn, "audio": (clip, 16_000)} if audio else turn)
    return {"turns": turns}


def scores(predictions):
    return np.array([list(turn["scores"].values()) for turn in predictions])


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_table(folder, dialogues=30):
    """The emotion is whether the word and the pitch go together, so neither alone says anything."""
    chance, rows = random.Random(0), []
    for take in range(8):
        soundfile.write(folder / f"{take}.wav", tone((300, 2500)[take % 2], seed=take), 16_000)
    for number in range(dialogues):
        for turn in range(chance.randint(5, 12)):
            word, take = chance.randrange(2), chance.randrange(8)
            label = "happy" if word == take % 2 else "angry"
            votes = [label, label, label] if chance.random() < 0.9 else list(LABELS)
            rows.append(
                {
                    "dialogue_id": f"d{number}",
                    "speaker": ("Ana", "Ben")[turn % 2],
                    "text": ("good", "bad")[word],
                    "audio": f"{take}.wav",
                    "labels": ";".join(votes),
                    "split": ("train", "train", "train", "validation", "test")[number % 5],
                }
            )
    return write_rows(folder / "turns.csv", rows)


def flags(**options):
    """Command-line flags from keyword arguments."""
    parts = []
    for name, value in options.items():
        parts += (
            [f"--{name}"]
            if value is True
            else [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
        )
    return parts


def train_flags(encoders, data, output, recipe="default", text="bert", audio="wav2vec2", **options):
    settings = tiny_settings(encoders, recipe, text, audio, **{"max_steps": 4, **options})
    return flags(data_dir=data, output_dir=output, recipe=recipe, use_cpu=True, bf16="false", **settings)


def train(encoders, data, output, *args, **options):
    """Run `erc train` and return its results."""
    assert main(["train", *train_flags(encoders, data, output, *args, **options)]) == 0
    return json.loads((output / "results.json").read_text())


def saved_predictions(fold):
    return [json.loads(line) for line in (fold / "predictions.jsonl").read_text().splitlines()]
