"""Greedy decoding with a Whisper checkpoint, which also tells where in the audio each token was heard."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoTokenizer, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from erc.hub.pretrained import load_options, loading, resolve_device
from erc.model.errors_erc import ErcError
from erc.model.precision_erc import resolve_dtype
from erc.speech.products import int8_works
from erc.speech.whisper_network import Decoder, Encoded, Network, first_states

WINDOW_SECONDS = 30
POSITIONS_PER_SECOND = 50

# Indic scripts take about three tokens a character. Only a decoder that is caught in a loop writes more.
_MAX_TOKENS_PER_SECOND = 70
_LOOP_TOKENS, _LOOP_REPEATS = 32, 4  # a phrase that is repeated for this long, and this often, is a loop
_KNOWN_TOKENS = 224  # half of what the decoder has room for
_ENGLISH_VOCABULARY = 51_864
_LOADING = Lock()


@dataclass
class Hypothesis:
    """What was heard in one window. `attention` has, for each token, a weight per encoder position."""

    no_speech: float
    finished: bool = False
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    attention: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))


class Whisper:
    """It keeps no state between calls, so any number of threads can share it."""

    def __init__(self, name: str, device: str | None = None, dtype: str = "auto") -> None:
        """With `dtype="auto"`, an x86 processor multiplies in 8-bit integers."""
        self.name, self.device = name, resolve_device(device)
        self.int8 = dtype == "auto" and self.device.type == "cpu" and int8_works()
        self.dtype = torch.float32 if self.int8 else resolve_dtype(dtype, self.device)
        with loading(name), torch.inference_mode(False), torch.no_grad():
            options = load_options(name, "tokenizer.json", "generation_config.json")
            config = AutoConfig.from_pretrained(name, **options)
            if config.model_type != "whisper":
                raise ValueError(f"it is a {config.model_type} model, not a Whisper model")
            self.tokenizer = AutoTokenizer.from_pretrained(name, **options)
            model = WhisperForConditionalGeneration.from_pretrained(name, dtype=self.dtype, **options)
            settings = model.generation_config
            self.network = Network(model.to(self.device), _alignment_heads(config, settings), self.int8)
        # Fine-tuned checkpoints often lack the generation settings that name these, but never the tokens.
        self.token = self.tokenizer.get_vocab()
        is_multilingual = getattr(settings, "is_multilingual", config.vocab_size > _ENGLISH_VOCABULARY)
        self.languages = [code for code in LANGUAGES if is_multilingual and f"<|{code}|>" in self.token]
        self.pinned_language = self._pinned_language(settings, config)
        self.start, self.ends = settings.decoder_start_token_id, np.atleast_1d(settings.eos_token_id).tolist()
        self.suppressed = torch.zeros(config.vocab_size, device=self.device)
        self.suppressed[self.token["<|endoftext|>"] + 1 :] = -torch.inf  # languages, tasks and timestamps
        self.suppressed[settings.suppress_tokens or []] = -torch.inf
        self.suppressed[self.ends] = 0

    def language_code(self, language: str) -> str:
        """The code, such as "de", for a code, a locale such as "de-AT", or an English name."""
        name = language.strip().lower().replace("_", "-").partition("-")[0]
        code = TO_LANGUAGE_CODE.get(name, name)
        if code not in (known := self.languages or ["en"]):
            raise ErcError(f"{self.name} has no language {language!r}; it has: {', '.join(sorted(known))}")
        return code

    def text(self, tokens: list[int]) -> str:
        return self.tokenizer.backend_tokenizer.decode(tokens)

    @torch.inference_mode()
    def encode(self, samples: np.ndarray) -> Encoded:
        """At most 30 s of audio, as the other methods take it."""
        return self.network.encode(samples)

    @torch.inference_mode()
    def language_scores(self, window: Encoded, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """For each span of encoder positions, the log probability of each of `languages`."""
        vectors = self.network.tokens[[self.token[f"<|{code}|>"] for code in self.languages]]
        states = first_states(self.network, window, self.start, spans)
        return (states.float() @ vectors.float().T).log_softmax(-1).cpu().numpy()

    @torch.inference_mode()
    def decode(
        self, windows: Sequence[Encoded], languages: Sequence[str], known: str = ""
    ) -> list[Hypothesis]:
        """A hypothesis for each window. It continues the `known` words, with which each window begins."""
        said = self.tokenizer.backend_tokenizer.encode(known and f" {known}", add_special_tokens=False).ids
        prompts = [[*self._task(language), *said[-_KNOWN_TOKENS:]] for language in languages]
        prompted, seconds = len(prompts[0]), [window.length / POSITIONS_PER_SECOND for window in windows]
        room = len(self.network.positions) - prompted
        limits = [min(room, int(_MAX_TOKENS_PER_SECOND * (s + 1))) for s in seconds]
        decoder = Decoder(self.network, windows, prompted + max(limits))
        states = decoder.step(prompts)
        first, logits = self.network.logits(states[:, [0, -1]]).float().unbind(1)
        no_speech = first.softmax(-1)[:, self.token["<|notimestamps|>"] - 1]  # the token just before it
        hypotheses = [Hypothesis(probability) for probability in no_speech.tolist()]
        running = list(zip(hypotheses, limits, strict=True))
        while True:
            scores = (logits + self.suppressed).log_softmax(-1).cpu().numpy()
            for row in reversed(range(len(running))):
                (hypothesis, limit), token = running[row], int(scores[row].argmax())
                if (
                    self._append(hypothesis, token, float(scores[row, token]))
                    or len(hypothesis.tokens) >= limit
                ):
                    attention = decoder.attention(row, prompted - 1)[: len(hypothesis.tokens)]
                    hypothesis.attention = attention.cpu().numpy()
                    decoder.drop(row)
                    running[row] = running[-1]
                    running.pop()
            if not running:
                return hypotheses
            states = decoder.step([hypothesis.tokens[-1:] for hypothesis, _ in running])
            logits = self.network.logits(states[:, 0]).float()

    def _append(self, hypothesis: Hypothesis, token: int, score: float) -> bool:
        """Whether the token ends the hypothesis. A loop ends it too, and is cut to two rounds."""
        hypothesis.log_probabilities.append(score)
        hypothesis.finished = token in self.ends
        if hypothesis.finished:
            return True
        hypothesis.tokens.append(token)
        surplus = _looped(hypothesis.tokens)
        if surplus:
            del hypothesis.tokens[-surplus:], hypothesis.log_probabilities[-surplus:]
        return bool(surplus)

    def _task(self, language: str) -> list[int]:
        names = [language, "transcribe", "notimestamps"] if self.languages else ["notimestamps"]
        return [self.start, *(self.token[f"<|{name}|>"] for name in names)]

    def _pinned_language(self, settings: Any, config: Any) -> str | None:
        """The language that the checkpoint was trained or fine-tuned for, if there is only one."""
        if not self.languages:
            return "en"
        if named := getattr(settings, "language", None):
            return self.language_code(named.strip("<|>"))
        prompts = (getattr(source, "forced_decoder_ids", None) for source in (settings, config))
        forced = {token for _, token in next((prompt for prompt in prompts if prompt), [])}
        return next((code for code in self.languages if self.token[f"<|{code}|>"] in forced), None)


_loaded = cache(Whisper)


def load_whisper(name: str, device: str | None = None, dtype: str = "auto") -> Whisper:
    """The process's one copy of the checkpoint."""
    with _LOADING:
        return _loaded(name, str(resolve_device(device)), dtype)


def _looped(tokens: list[int]) -> int:
    """How many of the last tokens only go on repeating a phrase, or 0 if they are no loop."""
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        length = max(_LOOP_TOKENS, _LOOP_REPEATS * period)
        if length <= len(tokens) and tokens[-length:-period] == tokens[period - length :]:
            return length - 2 * period
    return 0


def _alignment_heads(config: Any, settings: Any) -> list[tuple[int, int]]:
    """The layers and heads that follow the audio: those the checkpoint names, or else the upper half's."""
    layers = config.decoder_layers
    named = [
        (layer, head) for layer, head in getattr(settings, "alignment_heads", None) or [] if layer < layers
    ]
    return named or [
        (i, j) for i in range(layers // 2, layers) for j in range(config.decoder_attention_heads)
    ]
