"""Training loops as a user, or a paper's authors, would write them. Each gives its time a turn."""

from pathlib import Path
from typing import Any

import torch
from harness import BART, ROBERTA, WAV2VEC2, Cost, conversation, device, measure, meld_dialogues
from plain import CLASSES, WIDTH, PlainDialogueModel
from transformers import (
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForAudioClassification,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.losses_erc import contrastive_loss
from erc.model.precision_erc import autocast, resolve_dtype


def _epoch(model: Any, loss: Any, batches: list[Any], turns: int) -> Cost:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def epoch() -> None:
        for batch in batches:
            loss(batch).backward()
            optimizer.step()
            optimizer.zero_grad()

    return measure(epoch).per(turns)


def authors_cogbart(data: Path, count: int) -> Cost:
    """Every utterance padded to 128 tokens, and the encoder run for each of the two tasks."""

    tokenizer, bart = AutoTokenizer.from_pretrained(BART), AutoModelForSeq2SeqLM.from_pretrained(BART)
    layer, head = torch.nn.TransformerEncoderLayer(768, 8, batch_first=True), torch.nn.Linear(768, 7)

    def loss(texts: list[str]) -> Any:
        inputs = tokenizer(texts, padding="max_length", max_length=128, truncation=True, return_tensors="pt")
        states = bart.model(**inputs).last_hidden_state.masked_fill(
            inputs.attention_mask[..., None] == 0, -1e9
        )
        states, labels = layer(states.amax(1)[None])[0], torch.arange(len(texts)) % 7
        generation = bart(**inputs, labels=inputs.input_ids.roll(-1, 0)).loss
        return (
            0.7 * torch.nn.functional.cross_entropy(head(states), labels)
            + 0.2 * contrastive_loss(states, labels, 0.07)
            + 0.1 * generation
        )

    texts = [f"A : {turn['text']}" for dialogue in meld_dialogues(data)[:count] for turn in dialogue["turns"]]
    return _epoch(
        torch.nn.ModuleList([bart, layer, head]),
        loss,
        [texts[n : n + 8] for n in range(0, len(texts), 8)],
        len(texts),
    )


def plain_context(data: Path, count: int, per_turn: bool) -> Cost:
    """A 384-token input a turn in float32; or padded windows, under autocast if bfloat16 is fast."""

    tokenizer, roberta = AutoTokenizer.from_pretrained(ROBERTA), AutoModel.from_pretrained(ROBERTA)
    dialogues = [[turn["text"] for turn in dialogue["turns"]] for dialogue in meld_dialogues(data)[:count]]
    inputs = [
        "</s>".join(texts[: n + 1])
        for texts in dialogues
        for n in range(len(texts))
        if per_turn or n == len(texts) - 1
    ]

    def loss(texts: list[str]) -> Any:
        padding = "max_length" if per_turn else "longest"
        batch = tokenizer(texts, padding=padding, max_length=384, truncation=True, return_tensors="pt")
        with autocast(roberta.device, resolve_dtype("float32" if per_turn else "auto", roberta.device)):
            return roberta(**batch).last_hidden_state.float().square().mean()

    return _epoch(
        roberta, loss, [inputs[n : n + 5] for n in range(0, len(inputs), 5)], sum(map(len, dialogues))
    )


def scheduled_sampling(steps: int) -> Cost:
    """Batches of 8 x 24 turns, from ready vectors."""
    model = PlainDialogueModel()

    def loss(_: int) -> Any:
        targets = torch.randn(8, 24, CLASSES).softmax(-1)
        logits = model(torch.randn(8, 24, WIDTH), targets, forcing=0.2)
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(0, 1))

    return _epoch(model, loss, list(range(steps)), steps * 8 * 24)


def padded_clips(data: Path, count: int) -> Cost:
    """The stock audio classifier with its convolutions frozen, on batches of eight clips."""
    extractor, turns = AutoFeatureExtractor.from_pretrained(WAV2VEC2), conversation(data, count)["turns"]
    model = AutoModelForAudioClassification.from_pretrained(WAV2VEC2, layerdrop=0.0, apply_spec_augment=False)
    model.freeze_feature_encoder()

    def loss(turns: list[Any]) -> Any:
        clips = [read_clip(turn) for turn in turns]
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt")
        return model(**inputs.to(device()), labels=torch.arange(len(clips)) % 2).loss

    return _epoch(model, loss, [turns[n : n + 8] for n in range(0, count, 8)], count)
