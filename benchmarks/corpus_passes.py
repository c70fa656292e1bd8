"""Encoders, feature extraction and evaluation, small and large, beside stock encoders run turn by turn."""

from pathlib import Path

from harness import Cost, compare, conversation, device, fresh, measure, meld_dialogues, run, training_table
from harness import untrained_pipeline as pipeline

EXTRACTIONS = {
    "BERT": ("soft", "text", (30, 300)),
    "wav2vec2-base": ("soft", "audio", (3, 30)),
    "the default speech encoder": ("default", "audio", (15, 150)),
}


def extraction(data: Path, recipe: str, modality: str, sizes: tuple[int, int]) -> list[Cost]:
    """Into an empty cache, with the digest of the encoder's weights."""
    from erc.training.features import FeatureStore

    pipe = pipeline(recipe, modalities=modality)

    def cost(size: int) -> Cost:
        with training_table([conversation(data, size)["turns"]]) as corpus:
            parts, train = (modality, pipe.model, pipe.processor, pipe.compute_dtype), corpus.split("train")
            return measure(lambda: FeatureStore(*parts).add(train), ours=True).per(size)

    return [cost(size) for size in sizes]


def plain_extraction(data: Path, modality: str, size: int) -> Cost:
    import torch
    from plain import PlainSystem

    encode, turns = getattr(PlainSystem(), modality), conversation(data, size)["turns"]
    with torch.no_grad():
        return measure(lambda: [encode(turn) for turn in turns], lambda: encode(turns[0])).per(size)


def features(data: Path) -> None:
    plain = {name: fresh(plain_extraction, data, name, size) for name, size in (("text", 100), ("audio", 15))}
    for title, (recipe, modality, sizes) in EXTRACTIONS.items():
        for size, cost in zip(sizes, fresh(extraction, data, recipe, modality, sizes), strict=True):
            compare(f"Features of {size} turns from {title}, time a turn", cost, plain=plain[modality])


def encoding(data: Path, recipe: str, modality: str, size: int) -> Cost:
    """The encoder alone, on tokens or samples that are ready."""
    import torch

    from erc.model.precision_erc import autocast

    pipe = pipeline(recipe, modalities=modality)
    inputs, model = pipe.processor(conversation(data, size)), pipe.model

    def encode() -> None:
        if modality == "text":
            model.encode_text(**inputs)
        else:
            model.encode_audio(inputs["input_values"], inputs["audio_lengths"])

    with torch.no_grad(), autocast(pipe.device, pipe.compute_dtype):
        return measure(encode, encode, repeats=3, ours=True).per(size)


def encoders(data: Path) -> None:
    cases = {**EXTRACTIONS, "the default text encoder": ("default", "text", (30, 300))}
    for title, (recipe, modality, (_, size)) in cases.items():
        compare(f"{size} turns through {title}, time a turn", fresh(encoding, data, recipe, modality, size))


def scoring(data: Path, sizes: tuple[int, int]) -> list[Cost]:
    """What `erc evaluate` does with the starter model, once that is loaded, but for the intervals."""
    import erc
    from erc.evaluation.comparison import predictions_of_model

    pipe, dialogues = erc.load(device=device()), [dialogue["turns"] for dialogue in meld_dialogues(data)]

    def cost(size: int) -> Cost:
        with training_table(dialogues[:size]) as corpus:
            return measure(
                lambda: predictions_of_model(pipe, corpus, corpus.split("train"), {}).scores(), ours=True
            )

    return [cost(size) for size in sizes]


def plain_scoring(data: Path, sizes: tuple[int, int]) -> list[Cost]:
    from plain import PlainSystem

    system, dialogues = PlainSystem(audio=False), meld_dialogues(data)
    return [measure(lambda size=size: list(map(system, dialogues[:size]))) for size in sizes]


def evaluation(data: Path) -> None:
    sizes = (4, 40)
    for size, ours, plain in zip(
        sizes, fresh(scoring, data, sizes), fresh(plain_scoring, data, sizes), strict=True
    ):
        compare(f"Evaluating {size} text dialogues", ours, plain=plain)


if __name__ == "__main__":
    run(__doc__, {"encoders": encoders, "features": features, "evaluation": evaluation})
