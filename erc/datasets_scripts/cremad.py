"""CREMA-D: 91 actors say 12 sentences, and listeners vote. https://github.com/CheyneyComputerScience/CREMA-D"""

import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import Conventions, Request, counted, new_dialogue
from erc.datasets_scripts.split_files import SPLITS
from erc.inputs.cells import parse_id
from erc.inputs.columns import named_column, plain_name
from erc.inputs.grids import csv_grid, grid_records
from erc.inputs.notes import Notes
from erc.inputs.text_files import levels, read_text
from erc.model.audio_decoding_erc import SOUND_SUFFIXES
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, new_turn
from erc.model.votes_erc import Panel

_COLUMNS = {"N": "neutral", "H": "joy", "S": "sadness", "F": "fear", "A": "anger", "D": "disgust"}
CLASSES = tuple(_COLUMNS.values())
CONVENTIONS = Conventions(modalities=("audio",))  # the sentences are fixed, so the words say nothing
_SENTENCES = {
    "IEO": "It's eleven o'clock.",
    "TIE": "That is exactly what happened.",
    "IOM": "I'm on my way to the meeting.",
    "IWW": "I wonder what this is about.",
    "TAI": "The airplane is almost full.",
    "MTI": "Maybe tomorrow it will be cold.",
    "IWL": "I would like a new alarm clock.",
    "ITH": "I think I have a doctor's appointment.",
    "DFA": "Don't forget a jacket.",
    "ITS": "I think I've seen this before.",
    "TSI": "The surface is slick.",
    "WSI": "We'll stop in a couple of minutes.",
}
_SPLIT_BY_REMAINDER = {0: "test", 1: "validation"}  # of the actor's id, divided by 7
_VOICE_ONLY = "1"  # starts a row's id; 2 is the face alone, and 3 is both
_HEAD_CHARACTERS = 4000
_LFS_POINTER = b"version https://git-lfs"


def read(request: Request) -> Corpus:
    files = [path for entries in levels(request.path) for path in entries]
    named = {path.name.lower(): path for path in reversed(files)}
    if (table := named.get("tabulatedvotes.csv")) is None:
        raise ErcError(f"{request.path}: expected CREMA-D's processedResults/tabulatedVotes.csv here")
    clips, subsets = _clips(files), _subsets(named.get("videodemographics.csv"), request.encoding)
    splits: dict[str, list[Dialogue]] = {split: [] for split in SPLITS}
    sizes: Counter[int] = Counter()
    for row, record in _records(table, request.encoding, ("fileName", *_COLUMNS)):
        if not record["id"].startswith(_VOICE_ONLY):
            continue
        name = record["fileName"]
        actor, sentence = [*name.split("_"), ""][:2]
        if not (actor.isdecimal() and sentence in _SENTENCES):
            raise ErcError(f"{table}, row {row}: {name!r} is not a clip's name, such as 1001_IEO_NEU_XX")
        if not all(record[column].isdecimal() and len(record[column]) < 4 for column in _COLUMNS):
            raise ErcError(f"{table}, row {row}: the columns {', '.join(_COLUMNS)} must hold counts of votes")
        votes = [label for column, label in _COLUMNS.items() for _ in range(int(record[column]))]
        sizes[len(votes)] += 1
        fields = {"speaker": actor, "text": _SENTENCES[sentence], "audio": clips.get(name)}
        turn = new_turn(row, **fields, labels=votes, majority=Panel(len(votes)).majority(votes))
        split = _SPLIT_BY_REMAINDER.get(int(actor) % 7, "train")
        splits[split].append(new_dialogue(name, table, [turn], subsets.get(actor)))
    if not sizes:
        raise ErcError(f"{table}: holds no voice-only ratings, whose ids start with {_VOICE_ONLY}")
    silent = [one for part in splits.values() for one in part if one["turns"][0]["audio"] is None]
    kept = {
        split: [one for one in part if one["turns"][0]["audio"] or not clips]
        for split, part in splits.items()
    }
    return Corpus(
        "cremad",
        {split: part for split, part in kept.items() if part},
        CLASSES,
        credit="CREMA-D (Cao, Cooper, Keutmann, Gur, Nenkova and Verma, 2014)",
        licence="ODbL 1.0 and DbCL 1.0",
        panel=Panel(sizes.most_common(1)[0][0], varies=True),
        notes=counted({f"Rated clips without an audio file, {'left out' if clips else 'kept'}": len(silent)}),
    )


def _clips(files: list[Path]) -> dict[str, str]:
    """Each clip's path by its name. WAV is preferred to a lossy copy."""
    clips: dict[str, str] = {}
    pointer = None
    sounds = (path for path in files if path.suffix.lower() in SOUND_SUFFIXES)
    for path in sorted(sounds, key=lambda path: SOUND_SUFFIXES.index(path.suffix.lower())):
        if path.stat().st_size < 200 and path.read_bytes().startswith(_LFS_POINTER):
            pointer = path
        else:  # some copies spell one clip 1040_ITH_SAD_X
            clips.setdefault(path.stem + "X" * path.stem.endswith("_X"), str(path.resolve()))
    if pointer and not clips:
        raise ErcError(f"{pointer}: is a Git LFS pointer, not a clip; run `git lfs pull` in that clone")
    return clips


def _subsets(path: Path | None, encoding: str) -> dict[str, str]:
    """Each actor's sex and band of age."""
    subsets = {}
    for row, record in _records(path, encoding, ("ActorID", "Age", "Sex")) if path else ():
        if not record["Age"].isdecimal():
            raise ErcError(f"{path}, row {row}: Age is {record['Age']!r}, not a number of years")
        age = int(record["Age"])
        band = "under 30" if age < 30 else "30 to 49" if age < 50 else "50 and over"
        subsets[record["ActorID"]] = f"{record['Sex'].lower()}; age {band}"
    return subsets


def _records(path: Path, encoding: str, needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    """The `needed` cells of each row, and its first cell as `id`. The first of them tells the header."""
    text, chosen = read_text(path, encoding), {"text": needed[:1]}
    if plain_name(needed[0]) not in plain_name(text[:_HEAD_CHARACTERS]):
        raise ErcError(f"{path}, row 1: lacks the columns {', '.join(needed)}; use the file as published")
    columns: dict[str, str] = {}
    for row, record in grid_records(csv_grid(lambda: io.StringIO(text), path, chosen), path, chosen, Notes()):
        columns = columns or {"id": next(iter(record))} | {
            name: named_column(record, name) for name in needed
        }
        if missing := [name for name, column in columns.items() if column is None]:
            raise ErcError(
                f"{path}, row 1: lacks the columns {', '.join(missing)}; use the file as published"
            )
        yield row, {name: parse_id(record[column]) for name, column in columns.items()}
