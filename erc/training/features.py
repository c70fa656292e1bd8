"""A frozen encoder's vectors, computed once and then read from disk by every fold and recipe."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from erc import processes
from erc.model.batching_erc import ahead, batches
from erc.model.kernels_erc import prepared
from erc.model.modeling_erc import ErcModel
from erc.model.precision_erc import autocast
from erc.model.processing_erc import ErcProcessor
from erc.model.turns_erc import Dialogue, modalities_of
from erc.model.windows_erc import packs
from erc.training import cache

SHARD_TURNS = 256
SAMPLE_SHARDS = 4


class FeatureStore:
    """Consecutive dialogues share a cache entry, so an interrupted extraction loses one shard at most."""

    def __init__(self, modality: str, model: ErcModel, processor: ErcProcessor, dtype: torch.dtype) -> None:
        self.modality, self.model, self.processor, self.dtype = modality, model, processor, dtype
        self.encoder = encoder_key(modality, model, processor, dtype)
        self.places: dict[Any, tuple[Path, int, Dialogue]] = {}

    def add(self, dialogues: Sequence[Dialogue], needed: Sequence[Dialogue] | None = None) -> None:
        """Encode and cache the shards of `dialogues` that hold any of `needed` (default: all)."""
        wanted = {_name(one) for one in (dialogues if needed is None else needed) if not self._has(one)}
        shards = [
            (cache.entry("features", self.encoder, list(map(self._key, shard))), shard)
            for shard in _shards(dialogues)
            if wanted.intersection(map(_name, shard))
        ]
        for path, shard in shards:
            offset = 0
            for dialogue in shard:
                self.places[_name(dialogue)] = path, offset, dialogue
                offset += len(dialogue["turns"])
        # First each process takes its share; then it computes whatever it still cannot see,
        # which is nothing unless the processes have separate disks.
        for todo in (processes.share(shards), shards if processes.count() > 1 else []):
            if missing := [(path, shard) for path, shard in todo if not cache.is_whole(path)]:
                with prepared(self.model.eval()), autocast(self.model.device, self.dtype):
                    for path, shard in processes.progress(missing, f"Encoding {self.modality}", "shard"):
                        cache.store(path, {"features": self._encode(shard)})
            processes.wait()

    def read(self, dialogue: Dialogue, start: int = 0, stop: int | None = None) -> Tensor:
        path, offset, _ = self.places[_name(dialogue)]
        stop = len(dialogue["turns"]) if stop is None else stop
        with safe_open(path, "pt") as file:
            return file.get_slice("features")[offset + start : offset + stop].clone()

    def _has(self, dialogue: Dialogue) -> bool:
        return _name(dialogue) in self.places and self.places[_name(dialogue)][2] == dialogue

    def _key(self, dialogue: Dialogue) -> list[Any]:
        if self.modality == "audio":
            return [cache.clip_key(turn) for turn in dialogue["turns"]]
        return [
            [turn["speaker"], turn["text"], self.processor.reads_audio and modalities_of(turn) == ["audio"]]
            for turn in dialogue["turns"]
        ]

    def _encode(self, shard: list[Dialogue]) -> Tensor:
        model, rows = self.model, []
        for parts, inputs in ahead(
            lambda parts: self.processor(
                [p.dialogue for p in parts], [p.conversation for p in parts], [self.modality]
            ),
            batches(enumerate(shard), model.config, self.modality == "audio"),
        ):
            if self.modality == "audio":
                features = model.encode_audio(inputs["input_values"], inputs["audio_lengths"])
            else:
                features, _ = model.encode_text(**inputs, conversations=[part.conversation for part in parts])
            rows.append(features.float().cpu())
        return torch.cat(rows)


def even_sample(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """A few evenly spaced shards of `dialogues`: enough for a mean and a deviation."""
    shards = _shards(dialogues)
    return [dialogue for shard in shards[:: math.ceil(len(shards) / SAMPLE_SHARDS)] for dialogue in shard]


def encoder_key(modality: str, model: ErcModel, processor: ErcProcessor, dtype: torch.dtype) -> list[Any]:
    """Everything but the data that an encoder's vectors depend on."""
    config = model.config
    if modality == "audio":
        settings = [config.audio_normalize, config.audio_trim, config.audio_mix, config.audio_pooled_layers]
    else:
        tokenizer = processor.tokenizer.backend_tokenizer.to_str()
        settings = [config.text_context, config.text_route, processor.speaker_prefix, tokenizer]
    architecture = getattr(config, f"{modality}_config").to_json_string()
    weights = cache.tensor_digest(getattr(model, modality).state_dict())
    return [cache.entry(modality, settings, architecture).stem, weights, str(dtype)]


def _shards(dialogues: Sequence[Dialogue]) -> list[list[Dialogue]]:
    return list(packs(dialogues, SHARD_TURNS, lambda dialogue: len(dialogue["turns"])))


def _name(dialogue: Dialogue) -> tuple[str, str]:
    return dialogue["source"], dialogue["dialogue_id"]
