"""A frozen encoder's vectors, computed once and then read from disk by every fold and recipe."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from erc import processes
from erc.evaluation.dialogues import Dialogues
from erc.model.batching_erc import ahead, batches
from erc.model.kernels_erc import prepared
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.model.turns_erc import Dialogue, modalities_of
from erc.model.windows_erc import packs
from erc.training import cache

SHARD_TURNS = 256
SAMPLE_SHARDS = 4


class FeatureStore:
    """Consecutive dialogues share a cache entry, so an interrupted extraction loses one shard at most."""

    def __init__(
        self,
        modality: str,
        model: ErcModel,
        processor: ErcProcessor,
        dialogues: Dialogues,
        needed: Sequence[int],
        bfloat16: bool,
    ) -> None:
        self.modality, self.reads_audio = modality, processor.reads_audio
        self.places: dict[int, tuple[Path, int]] = {}
        encoder = encoder_key(modality, model, processor, bfloat16)
        shards = []
        for numbers in _shards(dialogues, needed):
            path = cache.entry("features", encoder, [self._key(dialogues[n]) for n in numbers])
            shards.append((path, numbers))
            offset = 0
            for number in numbers:
                self.places[number] = path, offset
                offset += dialogues.lengths[number]

        # First each process takes its share; then it computes whatever it still cannot see,
        # which is nothing unless the processes have separate disks.
        for todo in (processes.share(shards), shards if processes.count() > 1 else []):
            missing = [(path, numbers) for path, numbers in todo if not cache.is_whole(path)]
            with prepared(model.eval()), torch.autocast(model.device.type, torch.bfloat16, enabled=bfloat16):
                for path, numbers in processes.progress(
                    missing, f"Encoding {modality}", "shard", shown=bool(missing)
                ):
                    cache.store(path, {"features": self._encode(model, processor, dialogues, numbers)})
            processes.wait()

    def read(self, number: int, start: int, stop: int) -> Tensor:
        path, offset = self.places[number]
        with safe_open(path, "pt") as file:
            return file.get_slice("features")[offset + start : offset + stop].clone()

    def _key(self, dialogue: Dialogue) -> list[Any]:
        if self.modality == "audio":
            return [cache.clip_key(turn) for turn in dialogue["turns"]]
        return [
            [turn["speaker"], turn["text"], self.reads_audio and modalities_of(turn) == ["audio"]]
            for turn in dialogue["turns"]
        ]

    def _encode(
        self, model: ErcModel, processor: ErcProcessor, dialogues: Dialogues, numbers: list[int]
    ) -> Tensor:
        rows = []
        for parts, inputs in ahead(
            lambda parts: processor(
                [p.dialogue for p in parts], [p.conversation for p in parts], [self.modality]
            ),
            batches(dialogues.numbered(numbers), model.config, self.modality == "audio"),
        ):
            inputs = inputs.to(model.device)
            if self.modality == "audio":
                features = model.encode_audio(inputs["input_values"], inputs["audio_lengths"])
            else:
                features, _ = model.encode_text(**inputs, conversations=[part.conversation for part in parts])
            rows.append(features.float().cpu())
        return torch.cat(rows)


def _shards(dialogues: Dialogues, needed: Sequence[int]) -> list[list[int]]:
    """The groups of consecutive dialogues that hold any of `needed`."""
    wanted = set(needed)
    return [
        numbers
        for split in dialogues.splits.values()
        for numbers in packs(split, SHARD_TURNS, dialogues.lengths.__getitem__)
        if wanted.intersection(numbers)
    ]


def spread_sample(dialogues: Dialogues, numbers: Sequence[int]) -> list[int]:
    """Those of `numbers` that lie in a few evenly spaced shards: enough for a mean and a deviation."""
    shards = _shards(dialogues, numbers)
    chosen = {number for shard in shards[:: math.ceil(len(shards) / SAMPLE_SHARDS)] for number in shard}
    return [number for number in numbers if number in chosen]


def encoder_key(modality: str, model: ErcModel, processor: ErcProcessor, bfloat16: bool) -> list[Any]:
    """Everything but the data that an encoder's vectors depend on."""
    config = model.config
    if modality == "audio":
        settings = [config.audio_normalize, config.audio_trim, config.audio_mix]
    else:
        settings = [
            config.text_context,
            processor.speaker_prefix,
            processor.tokenizer.backend_tokenizer.to_str(),
        ]
    architecture = getattr(config, f"{modality}_config").to_json_string()
    weights = cache.tensor_digest(getattr(model, modality).state_dict())
    return [cache.entry(modality, settings, architecture).stem, weights, bfloat16]
