"""Cuts any number of dialogues, of any length, into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from .audio_erc import clip_seconds
from .configuration_erc import ErcConfig
from .conversation_erc import Conversation
from .errors_erc import ErcError, located
from .turns_erc import Dialogue, check_turn, excerpt, place, turns_of
from .windows_erc import packs

T = TypeVar("T")
U = TypeVar("U")

BATCH_TURNS = 512
SECONDS_PER_TURN = 0.5  # this much audio counts as one more turn
CHARACTERS_PER_TURN = 500


@dataclass
class Part:
    """Turns `start` to `stop` of the dialogue with this `number`, which continue `conversation`."""

    number: int
    whole: Dialogue
    start: int
    stop: int
    conversation: Conversation

    @property
    def dialogue(self) -> Dialogue:
        return excerpt(self.whole, self.start, self.stop)


def batches(
    dialogues: Iterable[tuple[int, Dialogue]], config: ErcConfig, reads_audio: bool, size: int | None = None
) -> Iterator[list[Part]]:
    """Short dialogues share a batch, and a long one runs on into the next. An empty one is an empty part.

    A batch holds at most `size` turns. Without one, long texts and clips count as several turns.
    """
    if size is not None and size < 1:
        raise ErcError(f"batch_size is {size}, and must be at least 1")
    step = 1 if config.causal else config.window  # a two-sided window is never split

    def priced() -> Iterator[tuple[Part, float]]:
        for number, dialogue in dialogues:
            conversation, count = Conversation(), len(turns_of(dialogue))
            for start in range(0, max(count, 1), step):
                stop = min(start + step, count)
                cost = sum(_cost(dialogue, index, reads_audio) for index in range(start, stop))
                yield Part(number, dialogue, start, stop, conversation), stop - start if size else cost

    for pack in packs(priced(), size or BATCH_TURNS, lambda item: item[1]):
        runs = [list(run) for _, run in groupby((part for part, _ in pack), lambda part: part.number)]
        for run in runs:
            run[0].stop = run[-1].stop
        yield [run[0] for run in runs]


def _cost(dialogue: Dialogue, index: int, reads_audio: bool) -> float:
    turn = dialogue["turns"][index]
    with located(place(dialogue, turn, index)):
        check_turn(turn)
        seconds = clip_seconds(turn) if reads_audio and turn.get("audio") is not None else 0
    return 1 + len(turn.get("text") or "") / CHARACTERS_PER_TURN + seconds / SECONDS_PER_TURN


def ahead(prepare: Callable[[T], U], items: Iterable[T]) -> Iterator[tuple[T, U]]:
    """Each item with `prepare(item)`. The next is prepared, say decoded, while the caller computes."""
    with ThreadPoolExecutor(1) as worker:
        waiting = None
        for item in items:
            submitted = item, worker.submit(prepare, item)
            if waiting is not None:
                yield waiting[0], waiting[1].result()
            waiting = submitted
        if waiting is not None:
            yield waiting[0], waiting[1].result()
