"""An epoch of text fine-tuning through the Trainer, beside plain loops over the same MELD turns."""

import csv
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from harness import BART, BERT, ROBERTA, Cost, compare, fresh, measure, meld_dialogues, run


def _dialogues(data: Path, count: int) -> list[list[dict[str, Any]]]:
    return [dialogue["turns"] for dialogue in meld_dialogues(data)[:count]]


def _per_turn(cost: Cost, turns: int) -> Cost:
    return replace(cost, seconds=cost.seconds / turns)


def _write_table(folder: str, dialogues: Iterable[list[dict[str, Any]]]) -> None:
    """All for training, with one turn each to validate and test on."""
    with Path(folder, "turns.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["dialogue_id", "speaker", "text", "labels", "split"])
        rows.writerows(
            [n, t["speaker"], t["text"], t["majority"], "train"]
            for n, turns in enumerate(dialogues)
            for t in turns
        )
        rows.writerows([split, "Ana", "Hi.", "neutral", split] for split in ("validation", "test"))


def large_corpus(data: Path, count: int) -> Cost:
    """A run on `count` dialogues of 66 turns. The encoder has BERT's width, but no layers."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    from erc.datasets_scripts import read_corpus
    from erc.training.run import train

    turns = cycle(turn for turns in _dialogues(data, 280) for turn in turns)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ERC_CACHE"], encoder = f"{folder}/cache", f"{folder}/encoder"
        AutoModel.from_config(AutoConfig.from_pretrained(BERT, num_hidden_layers=0)).save_pretrained(encoder)
        AutoTokenizer.from_pretrained(BERT).save_pretrained(encoder)
        _write_table(folder, (list(islice(turns, 66)) for _ in range(count)))
        options = {"text_encoder": encoder, "max_steps": 10, "use_cpu": True}
        return measure(
            lambda: train(read_corpus("table", f"{folder}/turns.csv"), f"{folder}/run", "soft", **options)
        )


def trainer_epoch(data: Path, count: int, recipe: str, options: dict[str, Any]) -> Cost:
    from erc.datasets_scripts import read_corpus
    from erc.training.dialogues import Dialogues, make_folds
    from erc.training.fitting import Job, fit
    from erc.training.recipes import recipe_settings
    from erc.training.tasks import training_task

    dialogues = _dialogues(data, count)
    with tempfile.TemporaryDirectory() as folder:
        _write_table(folder, dialogues)
        corpus = read_corpus("table", folder)
        source = Dialogues(corpus, training_task(corpus, None, True))
        arguments = {"num_train_epochs": 1, "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
        settings = recipe_settings(recipe, modalities="text", **options)
        job = Job(settings, source, make_folds(source, None, None, None)[0], 0, arguments, Path(folder))
        parts = job.build()
        return _per_turn(measure(lambda: fit(job, *parts)), sum(map(len, dialogues)))


def _epoch(model: Any, loss: Any, batches: list[Any], turns: int) -> Cost:
    import torch

    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def epoch() -> None:
        for batch in batches:
            loss(batch).backward()
            optimizer.step()
            optimizer.zero_grad()

    return _per_turn(measure(epoch), turns)


def authors_cogbart(data: Path, count: int) -> Cost:
    """Every utterance padded to 128 tokens, and the encoder run for each of the two tasks."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from erc.losses import contrastive_loss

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

    texts = [f"A : {turn['text']}" for turns in _dialogues(data, count) for turn in turns]
    return _epoch(
        torch.nn.ModuleList([bart, layer, head]),
        loss,
        [texts[n : n + 8] for n in range(0, len(texts), 8)],
        len(texts),
    )


def plain_context(data: Path, count: int, per_turn: bool) -> Cost:
    """A 384-token input a turn in float32; or padded windows, under autocast if bfloat16 is fast."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    from erc.kernels import has_fast_bfloat16

    tokenizer, roberta = AutoTokenizer.from_pretrained(ROBERTA), AutoModel.from_pretrained(ROBERTA)
    dialogues = [[turn["text"] for turn in turns] for turns in _dialogues(data, count)]
    inputs = [
        "</s>".join(texts[: n + 1])
        for texts in dialogues
        for n in range(len(texts))
        if per_turn or n == len(texts) - 1
    ]

    def loss(texts: list[str]) -> Any:
        padding = "max_length" if per_turn else "longest"
        batch = tokenizer(texts, padding=padding, max_length=384, truncation=True, return_tensors="pt")
        with torch.autocast("cpu", enabled=not per_turn and has_fast_bfloat16(torch.device("cpu"))):
            return roberta(**batch).last_hidden_state.float().square().mean()

    return _epoch(
        roberta, loss, [inputs[n : n + 5] for n in range(0, len(inputs), 5)], sum(map(len, dialogues))
    )


def cogbart(data: Path) -> None:
    ours = fresh(trainer_epoch, data, 16, "cogbart", {"text_encoder": BART})
    compare("CoG-BART training, time a turn", ours, padded_twice=fresh(authors_cogbart, data, 3))


def context(data: Path) -> None:
    compare(
        "The default recipe's training, time a turn",
        fresh(trainer_epoch, data, 25, "default", {}),
        input_per_turn=fresh(plain_context, data, 1, True),
        padded_windows=fresh(plain_context, data, 25, False),
    )


def scale(data: Path) -> None:
    for count in (151, 1510):
        cost = fresh(large_corpus, data, count)
        print(f"A run on {count * 66:,} turns: {cost.seconds:.0f} s, peak {cost.peak:.2f} GB", flush=True)


if __name__ == "__main__":
    run(__doc__, {"cogbart": cogbart, "context": context, "scale": scale})
