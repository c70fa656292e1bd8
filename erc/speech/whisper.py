"""Greedy decoding with a Whisper checkpoint, which also tells where in the audio each token was heard.

`generate` reports that only with eager attention throughout, and keeps finished rows in the batch.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from erc.hub.pretrained import load_options, loading, resolve_device
from erc.model.audio_erc import SAMPLE_RATE
from erc.model.errors_erc import ErcError
from erc.model.kernels_erc import prepare
from erc.model.precision_erc import resolve_dtype

WINDOW_SECONDS = 30
POSITIONS_PER_SECOND = 50

# Indic scripts take about three tokens a character. Only a decoder that is caught in a loop writes more.
_MAX_TOKENS_PER_SECOND = 70
_ENGLISH_VOCABULARY = 51_864


@dataclass
class Hypothesis:
    """What was heard in one window. `attention` has, for each token, a weight per encoder position."""

    no_speech: float
    finished: bool = False
    log_probability: float = 0.0
    tokens: list[int] = field(default_factory=list)
    attention: list[np.ndarray] = field(default_factory=list)


class Whisper:
    def __init__(self, name: str, device: str | None = None, dtype: str = "auto") -> None:
        self.name, self.device = name, resolve_device(device)
        self.dtype = resolve_dtype(dtype, self.device)
        with loading(name), torch.inference_mode(False):
            options = load_options(
                name, "tokenizer.json", "preprocessor_config.json", "generation_config.json"
            )
            config = AutoConfig.from_pretrained(name, **options)
            if config.model_type != "whisper":
                raise ValueError(f"it is a {config.model_type} model, not a Whisper model")
            self.processor = WhisperProcessor.from_pretrained(name, **options)
            model = WhisperForConditionalGeneration.from_pretrained(name, dtype=self.dtype, **options)
            self.model, self.settings = model.to(self.device).eval(), model.generation_config
        # Fine-tuned checkpoints often lack the generation settings that name these, but never the tokens.
        self.token = self.processor.tokenizer.get_vocab()
        is_multilingual = getattr(self.settings, "is_multilingual", config.vocab_size > _ENGLISH_VOCABULARY)
        codes = [code for code in LANGUAGES if is_multilingual and f"<|{code}|>" in self.token]
        self.languages = {code: self.token[f"<|{code}|>"] for code in codes}
        self.ends = np.atleast_1d(self.settings.eos_token_id).tolist()
        self.alignment_heads = _alignment_heads(config, self.settings)
        prepare(self.model)

    @property
    def pinned_language(self) -> str | None:
        """The language that the checkpoint was fine-tuned for, if it names one."""
        if not self.languages:
            return None
        if named := getattr(self.settings, "language", None):
            return self.language_code(named.strip("<|>"))
        prompts = (
            getattr(source, "forced_decoder_ids", None) for source in (self.settings, self.model.config)
        )
        forced = {token for _, token in next((prompt for prompt in prompts if prompt), [])}
        return next((code for code, token in self.languages.items() if token in forced), None)

    def language_code(self, language: str) -> str:
        """The code, such as "de", for a code or an English name."""
        code = TO_LANGUAGE_CODE.get(language.lower(), language.lower())
        if code not in (known := self.languages or ["en"]):
            raise ErcError(f"{self.name} has no language {language!r}; it has: {', '.join(sorted(known))}")
        return code

    def text(self, tokens: list[int]) -> str:
        return self.processor.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    @torch.inference_mode()
    def transcribe(self, windows: list[np.ndarray], language: str | None) -> tuple[list[Hypothesis], str]:
        """A hypothesis per window of at most 30 s, and their language, which is detected if not given."""
        settings, no_timestamps = self.settings, self.token["<|notimestamps|>"]
        language = language or self.pinned_language
        seconds = [len(window) / SAMPLE_RATE for window in windows]
        decoder = _Decoder(self.model, torch.cat([self._encode(w) for w in windows]), self.alignment_heads)
        logits, _ = decoder.step([[settings.decoder_start_token_id]] * len(windows))
        no_speech = logits.softmax(-1)[:, no_timestamps - 1]  # the token just before it
        hypotheses = [Hypothesis(p) for p in no_speech.tolist()]
        prompt = [no_timestamps]
        if self.languages:
            votes = np.dot(seconds, logits[:, list(self.languages.values())].softmax(-1).cpu().numpy())
            language = language or list(self.languages)[votes.argmax()]
            prompt = [self.languages[language], self.token["<|transcribe|>"], *prompt]

        room = self.model.config.max_target_positions - len(prompt) - 1
        limits = [min(room, int(_MAX_TOKENS_PER_SECOND * (s + 1))) for s in seconds]
        running, inputs = list(zip(hypotheses, limits, strict=True)), [prompt] * len(windows)
        # Language, task and timestamp tokens follow the end of text.
        special = torch.arange(logits.shape[1], device=self.device) > self.token["<|endoftext|>"]
        special[self.ends] = False
        while running:
            logits, attention = decoder.step(inputs)
            logits[:, special] = -torch.inf
            logits[:, settings.suppress_tokens or []] = -torch.inf
            scores, tokens = logits.log_softmax(-1).max(-1)
            for (hypothesis, _), token, score, weights in zip(
                running, tokens.tolist(), scores.tolist(), attention.cpu().numpy(), strict=True
            ):
                hypothesis.log_probability += score
                hypothesis.finished = token in self.ends
                if not hypothesis.finished:
                    hypothesis.tokens.append(token)
                    hypothesis.attention.append(weights)
            rows = [i for i, (h, limit) in enumerate(running) if not h.finished and len(h.tokens) < limit]
            if len(rows) < len(running):
                running = [running[row] for row in rows]
                decoder.keep(rows)
            inputs = [hypothesis.tokens[-1:] for hypothesis, _ in running]
        return hypotheses, language or "en"

    def _encode(self, window: np.ndarray) -> torch.Tensor:
        features = self.processor.feature_extractor(window, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        mel = features.input_features.to(self.model.device, self.model.dtype)
        return self.model.model.encoder(mel).last_hidden_state


@cache
def load_whisper(name: str, device: str | None = None, dtype: str = "auto") -> Whisper:
    return Whisper(name, device, dtype)


class _Decoder:
    """One batch's keys and values, each of shape (batch, heads, positions, head size)."""

    def __init__(self, model: Any, encoded: torch.Tensor, alignment_heads: dict[int, list[int]]) -> None:
        self.model, self.alignment_heads = model, alignment_heads
        self.audio = [
            [self._heads(project(encoded)).contiguous() for project in (cross.k_proj, cross.v_proj)]
            for cross in (layer.encoder_attn for layer in model.model.decoder.layers)
        ]
        self.text = [[part[:, :, :0].clone() for part in pair] for pair in self.audio]

    def step(self, tokens: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Append tokens to each row. Returns the next token's logits and its attention over the audio."""
        decoder, device = self.model.model.decoder, self.model.device
        past, new = self.text[0][0].shape[2], len(tokens[0])
        x = decoder.embed_tokens(torch.tensor(tokens, device=device))
        x = x + decoder.embed_positions.weight[past : past + new]
        causal = torch.ones(new, past + new, dtype=torch.bool, device=device).tril(past)
        alignment = []
        for index, (layer, text, audio) in enumerate(zip(decoder.layers, self.text, self.audio, strict=True)):
            own, cross, h = layer.self_attn, layer.encoder_attn, layer.self_attn_layer_norm(x)
            for part, project in enumerate((own.k_proj, own.v_proj)):
                text[part] = torch.cat([text[part], self._heads(project(h))], dim=2)
            h = F.scaled_dot_product_attention(self._heads(own.q_proj(h)), text[0], text[1], causal)
            x = x + own.out_proj(h.transpose(1, 2).flatten(2))
            query = self._heads(cross.q_proj(layer.encoder_attn_layer_norm(x))) * cross.scaling
            weights = (query @ audio[0].mT).softmax(-1)
            alignment += [weights[:, head, -1] for head in self.alignment_heads[index]]
            x = x + cross.out_proj((weights @ audio[1]).transpose(1, 2).flatten(2))
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        logits = self.model.proj_out(decoder.layer_norm(x[:, -1]))
        return logits.float(), torch.stack(alignment).mean(0).float()

    def keep(self, rows: list[int]) -> None:
        for pair in self.audio + self.text:
            pair[:] = [part[rows] for part in pair]

    def _heads(self, x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(2, (self.model.config.decoder_attention_heads, -1)).transpose(1, 2)


def _alignment_heads(config: Any, settings: Any) -> dict[int, list[int]]:
    """By layer, the heads that follow the audio: those the checkpoint names, or else the upper half's."""
    layers, heads = config.decoder_layers, defaultdict(list)
    named = [pair for pair in getattr(settings, "alignment_heads", None) or [] if pair[0] < layers]
    upper = [(i, j) for i in range(layers // 2, layers) for j in range(config.decoder_attention_heads)]
    for layer, head in named or upper:
        heads[layer].append(head)
    return heads
