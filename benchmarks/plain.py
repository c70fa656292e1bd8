"""The plain baseline, as a user would write it: stock encoders in float32, turn by turn, and an
`nn.Transformer` that decodes the whole prefix again at each turn."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from harness import BERT, WAV2VEC2, device
from torch import Tensor, nn
from transformers import AutoFeatureExtractor, AutoModel, AutoTokenizer

from erc.hub.pretrained import quietly
from erc.model.audio_erc import SAMPLE_RATE, read_clip

CLASSES, WIDTH = 5, 256

if device() != "cpu":
    torch.set_default_device(device())


class PlainDialogueModel(nn.Module):
    """The same sizes as the paper's recipes."""

    def __init__(self) -> None:
        super().__init__()
        self.transformer = nn.Transformer(WIDTH, 4, 4, 4, WIDTH, batch_first=True)
        self.embedding, self.head = nn.Linear(CLASSES, WIDTH), nn.Linear(WIDTH, CLASSES)

    def encode(self, vectors: Tensor) -> Tensor:
        return self.transformer.encoder(
            vectors, self.transformer.generate_square_subsequent_mask(vectors.shape[1])
        )

    def last_logits(self, memory: Tensor, previous: Tensor) -> Tensor:
        mask = self.transformer.generate_square_subsequent_mask(previous.shape[1])
        return self.head(
            self.transformer.decoder(self.embedding(previous), memory[:, : len(mask)], mask, mask)[:, -1]
        )

    def forward(self, vectors: Tensor, targets: Tensor | None = None, forcing: float = 0.0) -> Tensor:
        memory, previous, logits = self.encode(vectors), torch.zeros(len(vectors), 1, CLASSES), []
        for turn in range(vectors.shape[1]):
            logits.append(self.last_logits(memory, previous))
            fed = logits[-1].softmax(-1).detach()
            if targets is not None:
                fed = torch.where(torch.rand(len(fed), 1) < forcing, targets[:, turn], fed)
            previous = torch.cat([previous, fed[:, None]], 1)
        return torch.stack(logits, 1)


class PlainSystem:
    def __init__(self, audio: bool = True) -> None:
        with quietly():
            self.tokenizer, self.bert = AutoTokenizer.from_pretrained(BERT), AutoModel.from_pretrained(BERT)
            if audio:
                self.extractor = AutoFeatureExtractor.from_pretrained(WAV2VEC2)
                self.wav2vec2 = AutoModel.from_pretrained(WAV2VEC2)
        self.fusion, self.dialogue = nn.Linear(2 * 768, WIDTH), PlainDialogueModel().eval()
        self.vectors, self.previous = torch.zeros(1, 0, WIDTH), torch.zeros(1, 1, CLASSES)

    def text(self, turn: dict[str, Any]) -> Tensor:
        return self.bert(**self.tokenizer(turn["text"], return_tensors="pt")).last_hidden_state.mean(1)

    def audio(self, turn: dict[str, Any]) -> Tensor:
        if turn.get("audio") is None:
            return torch.zeros(1, 768)
        values = self.extractor(read_clip(turn), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self.wav2vec2(**values.to(device())).last_hidden_state.mean(1)

    def vector(self, turn: dict[str, Any]) -> Tensor:
        return self.fusion(torch.cat([self.text(turn), self.audio(turn)], 1))[:, None]

    @torch.no_grad()
    def __call__(self, dialogue: dict[str, Any]) -> Tensor:
        return self.dialogue(torch.cat([self.vector(turn) for turn in dialogue["turns"]], 1))

    @torch.no_grad()
    def push(self, turn: dict[str, Any]) -> Tensor:
        self.vectors = torch.cat([self.vectors, self.vector(turn)], 1)
        scores = self.dialogue.last_logits(self.dialogue.encode(self.vectors), self.previous).softmax(-1)
        self.previous = torch.cat([self.previous, scores[:, None]], 1)
        return scores


if __name__ == "__main__":  # the command line's baseline, for a JSON list of text dialogues
    system = PlainSystem(audio=False)
    for dialogue in json.loads(Path(sys.argv[1]).read_text()):
        print(system(dialogue).argmax(-1).tolist())
