"""The `emotion-in-conversation` pipeline: whole dialogues, live turns and generated responses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from transformers import Pipeline

from .batching_erc import ahead, batches
from .conversation_erc import Conversation
from .errors_erc import ErcError, located
from .kernels_erc import prepare, use_bfloat16
from .turns_erc import Dialogue, Turn, modalities_of, place, turns_of

Prediction = dict[str, Any]


class ErcPipeline(Pipeline):
    _load_processor = True
    _load_tokenizer = False
    _load_feature_extractor = False
    _load_image_processor = False

    def __init__(self, *args: Any, dtype: str | torch.dtype | None = "auto", **kwargs: Any) -> None:
        """With `dtype="auto"` the encoders run in bfloat16 where the hardware has it."""
        super().__init__(*args, **kwargs)
        self.bfloat16 = use_bfloat16(dtype, self.device)
        prepare(self.model.eval())

    def __call__(self, inputs: Dialogue | Iterable[Dialogue], batch_size: int | None = None) -> Any:
        """A dict for each turn of a dialogue. A list of dialogues gives a list; other iterables, an iterator.

        Batches are sized by their turns and audio, so `batch_size` is not needed and has no effect.
        """
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            return next(self._predict([inputs]))
        if not isinstance(inputs, list | tuple):
            return self._predict(inputs)
        numbered = ({"dialogue_id": n, **d} if isinstance(d, Mapping) else d for n, d in enumerate(inputs, 1))
        return list(self._predict(numbered))

    def stream(self) -> "Stream":
        """A new live conversation. Any number of them can share this pipeline."""
        if not self.model.config.causal:
            raise ErcError("this model was trained with a two-sided window, so it cannot stream")
        return Stream(self)

    def respond(self, dialogue: Dialogue, max_new_tokens: int = 48, num_beams: int = 4) -> str:
        """The turn that a CoG-BART model expects after the dialogue's last."""
        if not self.model.config.generation_weight:
            raise ErcError("this model was not trained to generate responses; the cogbart recipe is")
        inputs = self.processor(dialogue, modalities=["text"])
        if not len(inputs["text_lengths"]) or not inputs["text_lengths"][-1]:
            raise ErcError("a response needs a last turn that has text")
        last = inputs["input_ids"][-inputs["text_lengths"][-1] :].tolist()
        tokens = self.model.text.respond(last, max_new_tokens, num_beams)
        return self.processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _predict(self, dialogues: Iterable[Any]) -> Iterator[list[Prediction]]:
        finished: list[Prediction] = []
        for parts, inputs in ahead(
            lambda parts: self.preprocess(
                [part.dialogue for part in parts], [part.conversation for part in parts]
            ),
            batches(enumerate(dialogues), self.model.config, self.processor.reads_audio),
        ):
            results = iter(self.postprocess(self._forward(inputs)))
            for part in parts:
                finished += [next(results) for _ in range(part.start, part.stop)]
                if part.stop == len(part.whole["turns"]):
                    yield finished
                    finished = []

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def preprocess(self, dialogues: Sequence[Dialogue], conversations: list[Conversation]) -> dict[str, Any]:
        inputs = self.processor(dialogues, conversations)
        reads = self.model.config.modalities
        for dialogue in dialogues:
            for index, turn in enumerate(turns_of(dialogue)):
                if all(turn.get(name) is None for name in reads):
                    with located(place(dialogue, turn, index)):
                        raise ErcError(f"the turn has no {reads[0]}, and this model reads nothing else")
        turns = [turn for dialogue in dialogues for turn in dialogue["turns"]]
        return {"turns": turns, "inputs": inputs, "conversations": conversations}

    def _forward(self, batch: dict[str, Any]) -> dict[str, Any]:
        if not batch["turns"]:
            return batch
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            output = self.model(**batch["inputs"].to(self.device), conversations=batch["conversations"])
        return {**batch, "probabilities": output.probabilities, "agreement": output.agreement}

    def postprocess(self, batch: dict[str, Any]) -> list[Prediction]:
        if not batch["turns"]:
            return []
        return describe(batch["turns"], batch["probabilities"], batch["agreement"], self.model.config)


class Stream:
    """One conversation, scored a turn at a time with the results that the whole of it would get."""

    def __init__(self, pipeline: ErcPipeline) -> None:
        self.pipeline = pipeline
        self.conversation = Conversation(text_cache={})
        self.pushed = 0

    def push(self, turn: Turn) -> Prediction:
        """Score the next turn. One that is refused leaves the conversation as it was."""
        pipeline = self.pipeline
        batch = pipeline.preprocess([{"turns": [turn], "offset": self.pushed}], [self.conversation])
        self.pushed += 1
        return pipeline.postprocess(pipeline._forward(batch))[0]

    def release_cache(self) -> None:
        """Free nearly all memory of an idle conversation. Its next turn is slower, with the same result."""
        self.conversation.text_cache = {}


def describe(
    turns: Sequence[Turn], probabilities: torch.Tensor, agreement: torch.Tensor | None, config: Any
) -> list[Prediction]:
    """Each turn's own fields, with the model's label, scores, entropy, agreement and what it read."""
    labels, reads = config.labels, config.modalities
    columns = zip(
        turns,
        probabilities.argmax(-1).tolist(),
        probabilities.tolist(),
        torch.special.entr(probabilities).sum(-1).tolist(),
        [None] * len(turns) if agreement is None else agreement.tolist(),
        strict=True,
    )
    return [
        {
            **turn,
            "label": labels[best],
            "scores": dict(zip(labels, scores, strict=True)),
            "entropy": entropy,
            "agreement": agreed,
            "modalities": [name for name in modalities_of(turn) if name in reads],
        }
        for turn, best, scores, entropy, agreed in columns
    ]
