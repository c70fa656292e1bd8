"""The `emotion-in-conversation` pipeline: whole dialogues, live turns and generated responses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from transformers import Pipeline

from .arguments_erc import as_dialogue, as_turn, predict_any
from .batching_erc import Part, ahead, batches
from .conversation_erc import Conversation
from .errors_erc import ErcError, located
from .kernels_erc import prepare
from .precision_erc import autocast, resolve_dtype
from .results_erc import RESULT_OPTIONS, describe, presented
from .turns_erc import Dialogue, Turn, check_turn, place


class ErcPipeline(Pipeline):
    """Predicts each turn's distribution of emotions. `erc.load` and `transformers.pipeline` make one."""

    _load_processor = True
    _load_tokenizer = False
    _load_feature_extractor = False
    _load_image_processor = False

    def __init__(
        self,
        *args: Any,
        dtype: str | torch.dtype | None = "auto",
        batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """`dtype` is the type that the encoders compute in. Options of `__call__` become its defaults."""
        super().__init__(*args, **kwargs)
        self.defaults: dict[str, Any] = {name: kwargs[name] for name in RESULT_OPTIONS if name in kwargs}
        self.defaults["batch_size"] = batch_size
        self.compute_dtype = resolve_dtype(self.model.stored_dtype or dtype, self.device)
        self.model.processor = self.processor
        prepare(self.model.eval())

    @property
    def labels(self) -> list[str]:
        return self.model.config.labels

    def __call__(self, inputs: Any, columns: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Predict one conversation, or a batch of them.

        Args:
            inputs: One conversation is a string, a clip, a turn, a list of these or of chat messages, or a
                dict with `turns` or `messages`. A list of conversations is a batch, and so is any other
                iterable. A DataFrame or a file's path may hold several conversations.
            columns: Which column of a file or a DataFrame holds which field, such as `{"text": "body"}`.
            batch_size: The most turns in one pass of the model. By default their length decides.
            top_k: Keep only this many classes in `scores`, the most probable first.
            output_hidden_states: Give each turn an `embedding`, the dialogue model's state.
            return_tensors: Give `scores` as one tensor in the order of `labels`, and `embedding` as another.

        Returns:
            For one conversation, a DataFrame or a file, a list of turns. Each has its own fields and `label`,
            `scores`, `entropy`, `agreement` and `modalities`. For a batch, a list of such lists, or an
            iterator over them if the batch was not a list.
        """
        predict = partial(self.predict_dialogues, **self.defaults | options)
        return predict_any(inputs, predict, "text" in self.model.config.modalities, columns)

    def predict_dialogues(
        self, dialogues: Iterable[Dialogue], batch_size: int | None = None, **options: Any
    ) -> Iterator[list[Turn]]:
        """Each dialogue's predicted turns, lazily. The options are those of `__call__`."""
        finished: list[Turn] = []
        for parts, turns in self.predict_batches(dialogues, batch_size, **options):
            results = iter(turns)
            for part in parts:
                finished += [next(results) for _ in range(part.start, part.stop)]
                if part.stop == len(part.whole["turns"]):
                    yield finished
                    finished = []

    def predict_batches(
        self, dialogues: Iterable[Dialogue], batch_size: int | None = None, **options: Any
    ) -> Iterator[tuple[list[Part], list[Turn]]]:
        """One pass of the model at a time: the parts of dialogues that it took, and their predicted turns."""
        for parts, inputs in ahead(
            lambda parts: self.preprocess([p.dialogue for p in parts], [p.conversation for p in parts]),
            batches(enumerate(dialogues), self.model.config, self.processor.reads_audio, batch_size),
        ):
            yield parts, self.postprocess(self._forward(inputs), **options)

    def push_together(self, streams: Sequence["Stream"], turns: Sequence[Any], **options: Any) -> list[Turn]:
        """Push one turn to each of several streams, in one pass. If any turn is refused, no stream moves."""
        continued = [stream.conversation.copy() for stream in streams]
        dialogues = [
            {"turns": [as_turn(turn)], "offset": s.pushed} for s, turn in zip(streams, turns, strict=True)
        ]
        defaults = {name: value for name, value in self.defaults.items() if name in RESULT_OPTIONS}
        results = self.postprocess(self._forward(self.preprocess(dialogues, continued)), **defaults | options)
        for stream, conversation in zip(streams, continued, strict=True):
            stream.conversation, stream.pushed = conversation, stream.pushed + 1
        return results

    def stream(self) -> "Stream":
        """A new live conversation. Any number of them can share this pipeline."""
        if not self.model.config.causal:
            raise ErcError("this model was trained with a two-sided window, so it cannot stream")
        return Stream(self)

    def respond(self, dialogue: Any, max_new_tokens: int = 48, num_beams: int = 4) -> str:
        """The text of the turn that a CoG-BART model expects after the last turn of one conversation."""
        if not self.model.config.generation_weight:
            raise ErcError("this model was not trained to generate responses; the cogbart recipe is")
        inputs = self.processor([as_dialogue(dialogue)], modalities=["text"])
        if not len(inputs["text_lengths"]) or not inputs["text_lengths"][-1]:
            raise ErcError("a response needs a last turn that has text")
        last = inputs["input_ids"][-inputs["text_lengths"][-1] :].tolist()
        with autocast(self.device, self.model.stored_dtype or torch.float32):
            tokens = self.model.text.respond(last, max_new_tokens, num_beams)
        return self.processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Write a whole checkpoint: the weights, the processor and the model's code."""
        self.model.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def preprocess(self, dialogues: Sequence[Dialogue], conversations: list[Conversation]) -> dict[str, Any]:
        reads = self.model.config.modalities
        for dialogue in dialogues:
            for index, turn in enumerate(dialogue["turns"]):
                with located(place(dialogue, turn, index)):
                    check_turn(turn)
                    if all(turn.get(name) is None for name in reads):
                        raise ErcError(f"the turn has no {reads[0]}, and this model reads nothing else")
        turns = [turn for dialogue in dialogues for turn in dialogue["turns"]]
        inputs = self.processor(dialogues, conversations)
        return {"turns": turns, "inputs": inputs, "conversations": conversations}

    def _forward(self, batch: dict[str, Any]) -> dict[str, Any]:
        if not batch["turns"]:
            return batch
        with torch.no_grad(), autocast(self.device, self.compute_dtype):
            output = self.model(**batch["inputs"], conversations=batch["conversations"], return_dict=True)
        return {**batch, "output": output}

    def postprocess(self, batch: dict[str, Any], **options: Any) -> list[Turn]:
        if not batch["turns"]:
            return []
        output, config = batch["output"], self.model.config
        states = output.states if options.get("output_hidden_states") else None
        apart = {
            name: self.model.calibration.reported(logits)
            for name, logits in (("text", output.text_logits), ("audio", output.audio_logits))
            if logits is not None
        }
        turns = describe(
            batch["turns"],
            config.labels,
            config.modalities,
            output.probabilities,
            output.agreement,
            states,
            apart,
        )
        for turn in turns if config.panel_needs_audio else ():
            if "audio" not in turn["modalities"]:
                turn["agreement"] = None
        return presented(turns, **options)


class Stream:
    """One conversation, scored a turn at a time with the results that the whole of it would get."""

    def __init__(self, pipeline: ErcPipeline) -> None:
        self.pipeline = pipeline
        self.conversation = Conversation(text_cache={})
        self.pushed = 0

    def push(self, turn: Any, **options: Any) -> Turn:
        """Predict the next turn: a dict, a string, a clip or a chat message.

        The options are `top_k`, `output_hidden_states` and `return_tensors`, as for the pipeline. A turn
        that raises an error leaves the conversation as it was.
        """
        return self.pipeline.push_together([self], [turn], **options)[0]

    def release_cache(self) -> None:
        """Free nearly all memory of an idle conversation. Its next turn is slower, with the same result."""
        self.conversation.text_cache = {}
