"""An epoch of each recipe through the Trainer, small and large, beside plain loops. Times are for a turn."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from harness import (
    BART,
    BERT,
    WAV2VEC2,
    Cost,
    compare,
    conversation,
    device,
    fresh,
    measure,
    meld_dialogues,
    run,
    training_table,
)

Dialogues = list[list[dict[str, Any]]]


def _short(data: Path, count: int) -> Dialogues:
    return [dialogue["turns"] for dialogue in meld_dialogues(data)[:count]]


def _long(data: Path, count: int) -> Iterator[list[dict[str, Any]]]:
    """Dialogues of IEMOCAP's length."""
    turns = cycle(turn for dialogue in meld_dialogues(data) for turn in dialogue["turns"])
    return (list(islice(turns, 66)) for _ in range(count))


@contextmanager
def _layerless_encoder() -> Iterator[str]:
    """BERT's width at no cost, where extracting the features is not what is being timed."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        AutoModel.from_config(AutoConfig.from_pretrained(BERT, num_hidden_layers=0)).save_pretrained(folder)
        AutoTokenizer.from_pretrained(BERT).save_pretrained(folder)
        yield folder


def _epoch(dialogues: Dialogues, recipe: str, **options: Any) -> Cost:
    from transformers import PrinterCallback

    from erc.evaluation.tasks import training_task
    from erc.training.arguments import run_arguments
    from erc.training.assembly import assembled
    from erc.training.examples import Segments
    from erc.training.recipes import recipe_settings
    from erc.training.schedules import schedule
    from erc.training.trainer import ErcTrainer

    given = {"num_train_epochs": 1, "use_cpu": device() == "cpu", "disable_tqdm": True}
    settings = recipe_settings(recipe, **{"modalities": "text", "calibrate": False, **options})
    with training_table(dialogues) as corpus, tempfile.TemporaryDirectory() as work:
        task, train = training_task(corpus, None, True), corpus.split("train")
        model, processor = assembled(settings, task, max(map(len, dialogues)))

        def epoch() -> None:
            plan = schedule(settings, Segments(train, task.learned, model.config.window, False, 0), given, 1)
            args = run_arguments(Path(work), plan | {"save_strategy": "no", "eval_strategy": "no"})
            trainer = ErcTrainer(model, args, None, train, corpus.split("validation"), processor, task=task)
            trainer.remove_callback(PrinterCallback)
            trainer.train()

        return measure(epoch, ours=True).per(sum(map(len, dialogues)))


def epochs(data: Path, recipe: str, sizes: tuple[int, int]) -> list[Cost]:
    if recipe == "default":
        return [_epoch(_short(data, size), recipe) for size in sizes]
    if recipe == "cogbart":
        return [_epoch(_short(data, size), recipe, text_encoder=BART) for size in sizes]
    if recipe == "utterance":
        clips = [[conversation(data, size)["turns"]] for size in sizes]
        return [_epoch(turns, recipe, modalities="audio", audio_encoder=WAV2VEC2) for turns in clips]
    with _layerless_encoder() as encoder:
        return [_epoch(list(_long(data, size)), recipe, text_encoder=encoder) for size in sizes]


def plain(name: str, *arguments: Any) -> Cost:
    import plain_training

    return getattr(plain_training, name)(*arguments)


def _compare(data: Path, recipe: str, sizes: tuple[int, int], unit: str, **baselines: Cost) -> None:
    for size, cost in zip(sizes, fresh(epochs, data, recipe, sizes), strict=True):
        compare(f"The {recipe} recipe on {size} {unit}, time a turn", cost, **baselines)


def default(data: Path) -> None:
    per_turn, windows = (fresh(plain, "plain_context", data, *case) for case in ((1, True), (30, False)))
    _compare(data, "default", (5, 30), "dialogues", input_per_turn=per_turn, padded_windows=windows)


def cogbart(data: Path) -> None:
    _compare(data, "cogbart", (3, 16), "dialogues", padded_twice=fresh(plain, "authors_cogbart", data, 3))


def utterance(data: Path) -> None:
    _compare(data, "utterance", (8, 24), "clips", padded_clips=fresh(plain, "padded_clips", data, 8))


def distributions(data: Path) -> None:
    baseline = fresh(plain, "scheduled_sampling", 3)
    for recipe in ("dpn-kl", "soft", "hard"):
        _compare(data, recipe, (12, 120), "dialogues of 66 turns", plain=baseline)


def large_corpus(data: Path, count: int) -> Cost:
    from erc.training.run import train

    with (
        _layerless_encoder() as encoder,
        training_table(_long(data, count)) as corpus,
        tempfile.TemporaryDirectory() as output,
    ):
        return measure(
            lambda: train(
                corpus, output, "soft", text_encoder=encoder, max_steps=10, use_cpu=device() == "cpu"
            )
        )


def scale(data: Path) -> None:
    for count in (151, 1510):
        cost = fresh(large_corpus, data, count)
        print(f"A run on {count * 66:,} turns: {cost.seconds:.0f} s, peak {cost.peak:.2f} GB", flush=True)


if __name__ == "__main__":
    run(__doc__, {work.__name__: work for work in (default, cogbart, utterance, distributions, scale)})
