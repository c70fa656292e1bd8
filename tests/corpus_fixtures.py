"""An invented corpus in the exact form of IEMOCAP's release, with its quirks, and helpers for data tests."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RATE = 16_000
CLIP_SECONDS = 0.3

# The three raters' lines, and words to go with them.
TURNS = {
    "neu": (("Neutral;", "Neutral;", "Neutral;"), "The office opens at nine."),
    "hap": (("Happiness;", "Happiness; Excited;", "Neutral;"), "I am so glad that you came."),
    "exc": (("Excited;", "Excited;", "Happiness;"), "We won, we really won!"),
    "sad": (("Sadness;", "Sadness;", "Other;"), "I miss him every day."),
    "ang": (("Anger;", "Anger; Disgust; Frustration; Other;", "Anger;"), "Get out of my house!"),
    "fru": (("Frustration; Anger;", "Frustration;", "Other;"), "The bus left without me."),
    "sur": (("Surprise;", "Surprise;", "Fear;"), "You did what?"),
    "fea": (("Fear;", "Fear;", "Sadness;"), "Somebody is downstairs."),
    "tie": (("Neutral;", "Sadness;", "Anger;"), "Well: if you say so."),
    # No majority, though there would be one if happy and excited were merged before voting.
    "mix": (("Happiness;", "Excited;", "Neutral;"), "That could be fun."),
    "tag": (("Neutral;", "Neutral;", "Sadness;"), "[BREATHING]"),
}
DIALOGUES = {
    "F_impro01": ("fru", "neu", "hap", "exc", "tie", "sad", "ang", "sur"),
    "M_impro05a": ("neu", "sad", "mix", "ang", "fru", "hap"),
    "M_script01_1b": ("exc", "hap", "tag", "fea", "ang", "tie", "sad", "neu", "fru", "mix"),
}
COMMENTS = ("()", "(a bit worn out; Anger; maybe)", "(puzzled)")


def shared_data(name):
    """The folder of a public corpus. The test is skipped where it is absent."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"needs the public corpus in ../shared/data/{name}")
    return SHARED_DATA / name


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Import this into a test module to give each of its tests an empty datasets cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", folder)
    return folder


def turns_in(dialogues):
    return [turn for dialogue in dialogues for turn in dialogue["turns"]]


def write_iemocap(folder, *, audio=True, sessions=(1, 2, 3, 4, 5)) -> Path:
    """Write three dialogues, 24 turns, for each session, and return the release's folder."""
    root = Path(folder) / "IEMOCAP_full_release"
    for session in sessions:
        for suffix, kinds in DIALOGUES.items():
            _write_dialogue(root / f"Session{session}", f"Ses0{session}{suffix}", kinds, session, audio)
    return root


def _write_dialogue(folder, dialogue, kinds, session, audio):
    starts = [0.1 + 0.25 * index for index in range(len(kinds))]  # Turns overlap,
    starts[2], starts[3] = starts[3], starts[2]  # and the transcript is not in order of time.
    spoken, blocks, clips = [], {}, {}
    numbers = Counter()
    for index, (kind, start) in enumerate(zip(kinds, starts, strict=True)):
        speaker = "FMMF"[index % 4]
        name = f"{dialogue}_{speaker}{numbers[speaker]:03d}"
        numbers[speaker] += 1
        end = start + CLIP_SECONDS
        spoken.append(f"{name} [{start:08.4f}-{end:08.4f}]: {TURNS[kind][1]}")
        blocks[name] = _label_block(name, kind, start, end, index)
        clips[name] = start, _clip(kind, [session, len(kinds), index])
    spoken[1:1] = ["M: Uh-huh.", f"{dialogue}_MXX0 [000.5000-000.9000]: [LAUGHTER]"]
    spoken.append("F :Mm.")

    labels = folder / "dialog" / "EmoEvaluation"
    head = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
    _write(labels / f"{dialogue}.txt", (head + "\n".join(blocks[name] for name in sorted(blocks))).encode())
    for other in ("Attribute", "Categorical", "Self-evaluation"):
        _write(labels / other / f"{dialogue}_e1_cat.txt", f"{dialogue}_F000 :Neutral state; ()\n".encode())
    transcripts = folder / "dialog" / "transcriptions"
    _write(transcripts / f"{dialogue}.txt", "".join(f"{line}\r\n" for line in spoken).encode())
    for place in (labels, transcripts):
        _write(place / f"._{dialogue}.txt", b"\x00\x05\x16\x07\xff\xfe")
    if audio:
        _write_audio(folder, dialogue, clips)


def _label_block(name, kind, start, end, index):
    code = {"tie": "xxx", "mix": "xxx", "tag": "neu"}.get(kind, kind)
    lines = [f"[{start:.4f} - {end:.4f}]\t{name}\t{code}\t[2.0000, 3.5000, 3.0000]"]
    for rater, votes, comment in zip((1, 2, 4), TURNS[kind][0], COMMENTS, strict=True):
        lines.append(f"C-E{rater}:\t{votes}\t{comment}")
    lines.append(f"C-{name[-4]}1:\t{';' if index == 1 else 'Neutral;'}\t()")
    lines.append(f"A-E3:\tval 2; act 4; dom {'' if index == 2 else ' 3'};\t()")
    return "".join(f"{line}\n" for line in lines)


def _clip(kind, seed):
    """A tone whose pitch gives the kind of turn away, in a little noise."""
    time = np.arange(int(RATE * CLIP_SECONDS)) / RATE
    tone = 0.3 * np.sin(2 * np.pi * 150 * (1 + list(TURNS).index(kind)) * time)
    return tone + np.random.default_rng(seed).normal(0, 0.01, len(time))


def _write_audio(folder, dialogue, clips):
    sentences = folder / "sentences" / "wav" / dialogue
    _write(sentences / f"._{dialogue}_F000.wav", b"\x00\x05\x16\x07")
    whole = np.zeros((int(RATE * (max(start for start, _ in clips.values()) + 2 * CLIP_SECONDS)), 2))
    for name, (start, samples) in clips.items():
        soundfile.write(sentences / f"{name}.wav", samples, RATE)
        whole[round(start * RATE) :][: len(samples), "FM".index(name[-4])] += samples
    (folder / "dialog" / "wav").mkdir(exist_ok=True)
    soundfile.write(folder / "dialog" / "wav" / f"{dialogue}.wav", whole, RATE)


def _write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
