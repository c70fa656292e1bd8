"""Turns dialogues into the tensors that `ErcModel` takes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from string import ascii_uppercase
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BatchFeature, PreTrainedTokenizerFast, ProcessorMixin

from .audio_erc import read_clip
from .conversation_erc import Conversation
from .errors_erc import located
from .turns_erc import Dialogue, Turn, check_turn, modalities_of, place, turns_of

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


class ErcProcessor(ProcessorMixin):
    """`speaker_prefix` is "none", "letter" (A, B, … by first appearance) or "name"."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerFast | None = None,
        reads_audio: bool = False,
        speaker_prefix: str = "none",
    ) -> None:
        super().__init__()
        self.tokenizer: Any = tokenizer
        self.reads_audio, self.speaker_prefix = reads_audio, speaker_prefix

    def __call__(
        self,
        dialogues: Dialogue | Sequence[Dialogue],
        conversations: Sequence[Conversation] | None = None,
        modalities: Sequence[str] = ("text", "audio"),
        return_tensors: str = "pt",
    ) -> BatchFeature:
        """Prepare the inputs of `ErcModel`.

        Args:
            dialogues: A dict with `turns`, or a list of such dicts.
            conversations: One state for each dialogue, which carries on its numbering of the speakers.
            modalities: Which of the text and the audio to prepare.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.

        Returns:
            All turns as one packed sequence, without padding: `speakers`, `turn_counts`, `input_ids` with
            `text_lengths`, and `input_values` with `audio_lengths`.
        """
        dialogues = [dialogues] if isinstance(dialogues, Mapping) else dialogues
        turns, places = [], []
        for dialogue in dialogues:
            for index, turn in enumerate(turns_of(dialogue)):
                places.append(place(dialogue, turn, index))
                with located(places[-1]):
                    check_turn(turn)
                turns.append(turn)
        clips = _clips(turns, places) if self.reads_audio and "audio" in modalities else []
        conversations = conversations or [Conversation() for _ in dialogues]
        speakers = [
            conversation.speaker_number(turn.get("speaker"))
            for dialogue, conversation in zip(dialogues, conversations, strict=True)
            for turn in dialogue["turns"]
        ]
        inputs = {
            "speakers": _numbers(speakers),
            "turn_counts": _numbers([len(d["turns"]) for d in dialogues]),
        }
        if self.tokenizer is not None and "text" in modalities:
            tokens = self._tokens(turns, speakers)
            inputs["input_ids"] = _numbers([token for ids in tokens for token in ids])
            inputs["text_lengths"] = _numbers([len(ids) for ids in tokens])
        if clips:
            inputs["input_values"] = torch.from_numpy(np.concatenate(clips))
            inputs["audio_lengths"] = _numbers([len(clip) for clip in clips])
        return BatchFeature(inputs, tensor_type=return_tensors)

    def _tokens(self, turns: list[Turn], speakers: list[int]) -> list[list[int]]:
        """Each turn's tokens and a separator; nothing for a turn that will be judged by its audio alone."""
        if not turns:
            return []
        texts = [
            self._prefix(turn, number) + (turn.get("text") or "").strip()
            for turn, number in zip(turns, speakers, strict=True)
        ]
        encoded = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        separator = self.tokenizer.sep_token_id
        return [
            [] if self.reads_audio and modalities_of(turn) == ["audio"] else [*ids, separator]
            for turn, ids in zip(turns, encoded, strict=True)
        ]

    def _prefix(self, turn: Turn, number: int) -> str:
        if self.speaker_prefix == "none":
            return ""
        named = self.speaker_prefix == "name" and turn.get("speaker") is not None
        return f"{turn['speaker'] if named else ascii_uppercase[number % 26]} : "

    # The tokenizer is optional, which `ProcessorMixin` does not provide for, so it is stored here.

    @classmethod
    def get_attributes(cls) -> list[str]:
        return []

    def to_dict(self) -> dict[str, Any]:
        return {
            "processor_class": "ErcProcessor",
            "auto_map": {"AutoProcessor": "processing_erc.ErcProcessor"},
            "reads_text": self.tokenizer is not None,
            "reads_audio": self.reads_audio,
            "speaker_prefix": self.speaker_prefix,
        }

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> list[str]:
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(save_directory)
        return super().save_pretrained(str(save_directory), **kwargs)

    @classmethod
    def from_pretrained(cls, name: Any, **kwargs: Any) -> "ErcProcessor":
        options = {key: kwargs[key] for key in HUB_OPTIONS if kwargs.get(key) is not None}
        settings, _ = cls.get_processor_dict(name, **options)
        if "reads_text" not in settings:
            raise OSError(f"{name} has no processor_config.json; save the model's processor there too")
        tokenizer = (
            PreTrainedTokenizerFast.from_pretrained(name, **options) if settings["reads_text"] else None
        )
        return cls(tokenizer, settings["reads_audio"], settings["speaker_prefix"])


def _clips(turns: list[Turn], places: list[str]) -> list[np.ndarray]:
    def read(turn: Turn, where: str) -> np.ndarray:
        with located(where):
            return np.zeros(0, np.float32) if turn.get("audio") is None else read_clip(turn)

    if len(turns) < 2:
        return list(map(read, turns, places))
    with ThreadPoolExecutor(torch.get_num_threads()) as decoders:
        return list(decoders.map(read, turns, places))


def _numbers(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.long)


ErcProcessor.register_for_auto_class("AutoProcessor")
