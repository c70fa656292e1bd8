import numpy as np
import pytest
from sounds import TINY, noise

from erc.speech.detection import Utterance
from erc.speech.languages import follow
from erc.speech.segments import Segment
from erc.speech.transcription import Transcriber, best_path, pack
from erc.speech.whisper import Hypothesis, load_whisper


class Scripted:
    """Stands in for Whisper: each window gets the next reply, a list of (piece of text, second)."""

    def __init__(self, *replies):
        self.replies, self.pieces = list(replies), []

    def language_code(self, language):
        return language

    def text(self, tokens):
        return "".join(self.pieces[token] for token in tokens)

    def encode(self, samples):
        return samples

    def decode(self, windows, *_):
        return [self.hypothesis(self.replies.pop(0)) for _ in windows]

    def hypothesis(self, reply):
        words = [] if reply == "loop" else reply
        tokens = [len(self.pieces) + number for number in range(len(words))]
        self.pieces += [piece for piece, _ in words]
        attention = np.eye(1500)[[int(second * 50) for _, second in words]]
        return Hypothesis(0.0, reply != "loop", tokens, [0.0], attention)


def texts(whisper, samples, segments, language="en"):
    clips = Utterance(Segment(0, len(samples) / 16000, 0), samples, None).clip
    return {
        one.segment: one.text for one in sorted(Transcriber(whisper, language).transcribe(segments, clips))
    }


def test_noise_that_passes_for_speech_gets_no_words():
    assert texts(load_whisper(TINY), noise(3), [Segment(0, 3, 0)]) == {Segment(0, 3, 0): ""}


def test_windows_hold_one_channel_and_at_most_thirty_seconds():
    a, b, c, d = Segment(0, 20, 0), Segment(5, 6, 1), Segment(40, 49, 0), Segment(60, 61, 0)
    assert list(pack([a, b, c, d])) == [[a, c], [d], [b]]


def test_words_never_go_back_in_time_or_break_apart():
    scores = np.array([[1, 0, 0], [0, 0, 0.6], [0.1, 1, 0], [0, 0, 0.2], [0, 0, 1]])
    assert best_path(scores, [True, True, True, False, True])[2:] == [1, 1, 2]


@pytest.mark.parametrize(
    ("language", "replies", "expected"),
    [
        ("en", [[(" No", 1), (".", 3), (" Why", 3), ("?", 20)]], ["No.", "Why?"]),
        ("en", [[(" 715", 1), ("-", 1), ("139", 3)]], ["715-", "139"]),
        ("zh", [[("好", 1), ("。", 3), ("再见", 3)]], ["好。", "再见"]),
        ("en", [[(" Why", 3)], [(" Skipped", 1)]], ["Skipped", "Why"]),
        ("en", [[(" Why", 3)], []], ["", "Why"]),
        ("en", ["loop", [(" No", 1)], "loop"], ["No", ""]),
    ],
)
def test_words_return_to_their_segments_and_failures_are_heard_again(language, replies, expected):
    whisper = Scripted(*replies)
    heard = texts(whisper, noise(9), [Segment(0, 2, 0), Segment(6, 8, 0)], language)
    assert (list(heard.values()), whisper.replies) == (expected, [])


def test_a_long_segment_that_loops_is_split_at_its_pause():
    samples, whisper = np.r_[noise(5), np.zeros(1600), noise(7)], Scripted("loop", [(" a", 1)], [(" b", 1)])
    assert texts(whisper, samples, [Segment(0, 12, 0)]) == {
        Segment(0, 5.05, 0): "a",
        Segment(5.05, 12, 0): "b",
    }


def test_a_language_changes_on_a_sentence_but_not_on_a_word():
    def after(beliefs, *guesses, channel=0):
        segments = [Segment(0, seconds, channel) for seconds, _ in guesses]
        return follow(beliefs, segments, np.log(np.eye(3)[[guess for _, guess in guesses]] + 1e-4))

    beliefs, path = after({}, (0.5, 2), (9, 1), (0.6, 2), (3, 1), (2, 0), (2, 0))
    assert path == [1, 1, 1, 1, 0, 0]
    assert after(beliefs, (0.8, 2))[1] == after(beliefs, (0.8, 2), channel=1)[1] == [0]
    assert after(beliefs, (3, 2))[1] == [2]
