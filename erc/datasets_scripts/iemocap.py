"""IEMOCAP: five sessions of acted dialogues, three raters a turn. https://sail.usc.edu/iemocap"""

import re
from collections import Counter
from itertools import chain
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import Conventions, Request, counted, new_dialogue
from erc.inputs.cells import parse_string
from erc.inputs.text_files import is_litter, levels, read_text
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue, Turn, new_turn
from erc.model.votes_erc import Panel

# Each class, its name on raters' lines and its code in a turn's header.
_SPELLINGS = (
    ("neutral", "Neutral", "neu"),
    ("happy", "Happiness", "hap"),
    ("excited", "Excited", "exc"),
    ("sad", "Sadness", "sad"),
    ("angry", "Anger", "ang"),
    ("frustrated", "Frustration", "fru"),
    ("surprised", "Surprise", "sur"),
    ("fearful", "Fear", "fea"),
    ("disgusted", "Disgust", "dis"),
    ("other", "Other", "oth"),
)
CLASSES = tuple(name for name, _, _ in _SPELLINGS)
PANEL = Panel(3)
_FOUR = ("neutral", "happy", "sad", "angry")
CONVENTIONS = Conventions(
    tasks={4: _FOUR, 5: (*_FOUR, "others"), 6: ("neutral", "happy", "excited", "sad", "angry", "frustrated")},
    default_tasks={"default": 5, "utterance": 4, "cogbart": 6},
    default_folds={6: [5]},
    four_way=_FOUR,
    has_sessions=True,
    person=lambda dialogue, turn: f"{dialogue['dialogue_id'][:5]}{turn['speaker']}",  # such as Ses01F
)
_VOTES = {vote: name for name, vote, _ in _SPELLINGS}
_CODES = {name: code for name, _, code in _SPELLINGS}

_HEADER = re.compile(r"\[(\d+(?:\.\d+)?) - (\d+(?:\.\d+)?)\]\s+(Ses\w+_([FM])\d+)\s+(\w+)")
_RATING = re.compile(r"C-([EFM])\d+:([^(]*)")
_SPOKEN = re.compile(r"(Ses\w+) *\[[^\]]*\]:(.*)")


def read(request: Request) -> Corpus:
    flaws: Counter[str] = Counter()
    splits = {}
    for name, session in select_sessions(_find_sessions(request.path), request).items():
        folder = session / "dialog" / "EmoEvaluation"
        files = sorted(path for path in folder.glob("*.txt") if not is_litter(path.name))
        if not files:
            raise ErcError(f"{folder}: holds no label files such as Ses01F_impro01.txt")
        splits[name] = [_dialogue(session, path, request.encoding, flaws) for path in files]
    return Corpus(
        "iemocap",
        splits,
        CLASSES,
        credit="IEMOCAP (Busso et al., 2008)",
        licence="USC's IEMOCAP release agreement",
        panel=PANEL,
        notes=counted(flaws),
    )


def select_sessions(present: dict[str, Path], request: Request) -> dict[str, Path]:
    """The sessions that were asked for, or all that are present."""
    wanted = sorted(
        present if request.sessions is None else {f"session{number}" for number in request.sessions}
    )
    if absent := [name for name in wanted if name not in present]:
        missing = ", ".join(name.replace("session", "session ") for name in absent)
        raise ErcError(f"{request.path}: lacks IEMOCAP {missing}; it holds {', '.join(sorted(present))}")
    return {name: present[name] for name in wanted}


def _find_sessions(root: Path) -> dict[str, Path]:
    """`root` is the release's folder, one above it, or one session."""
    for entries in chain([[root.resolve()]], levels(root)):
        sessions = [
            path for path in entries if re.fullmatch("session[1-5]", path.name.lower()) and path.is_dir()
        ]
        if sessions:
            return {path.name.lower(): path for path in sessions}
    raise ErcError(
        f"{root}: expected IEMOCAP's folders Session1 to Session5 here; check --data_dir and --corpus"
    )


def _dialogue(session: Path, labels: Path, encoding: str, flaws: Counter[str]) -> Dialogue:
    """The rated turns, in the order of the transcript."""
    rated = _rated_turns(labels, encoding, flaws)
    transcript = session / "dialog" / "transcriptions" / labels.name
    turns: dict[str, Turn] = {}
    for row, line in enumerate(read_text(transcript, encoding).split("\n"), 1):
        if (spoken := _SPOKEN.match(line.strip())) and spoken[1] in rated:
            with located(f"{transcript}, row {row}"):
                if spoken[1] in turns:
                    raise ErcError(f"{spoken[1]} occurs twice")
                turns[spoken[1]] = {**rated[spoken[1]], "text": parse_string(spoken[2])}
        elif line.strip():
            flaws["Transcript lines that belong to no rated turn, left out"] += 1
    if untranscribed := [name for name in rated if name not in turns]:
        raise ErcError(f"{transcript}: has no line for {untranscribed[0]}, which {labels} rates")
    _attach_audio(session.resolve(), labels.stem, turns)
    subset = "scripted" if "script" in labels.stem else "improvised"
    return new_dialogue(labels.stem, labels, list(turns.values()), subset)


def _rated_turns(path: Path, encoding: str, flaws: Counter[str]) -> dict[str, Turn]:
    turns: dict[str, Turn] = {}
    stated = {}
    for row, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if header := _HEADER.match(line):
            start, end, name, speaker, stated[name] = header.groups()
            turns[name] = new_turn(row, speaker=speaker, start=float(start), end=float(end))
        elif turns and (rating := _RATING.match(line)):
            votes = [vote.strip() for vote in rating[2].split(";") if vote.strip()]
            if unknown := [vote for vote in votes if vote not in _VOTES]:
                raise ErcError(
                    f"{path}, row {row}: unknown label {unknown[0]!r}; expected {', '.join(_VOTES)}"
                )
            turns[name]["labels" if rating[1] == "E" else "self_labels"] += [_VOTES[vote] for vote in votes]
        elif line.startswith(("[", "C-")):
            raise ErcError(f"{path}, row {row}: neither a turn's header nor a rating of one: {line[:80]!r}")
    if not turns:
        raise ErcError(f"{path}: holds no rated turns")
    for name, turn in turns.items():
        turn["majority"] = PANEL.majority(turn["labels"])
        if _CODES.get(turn["majority"] or "", "xxx") != stated[name]:
            flaws["Turns whose header contradicts their votes, where the votes are used"] += 1
    return turns


def _attach_audio(session: Path, dialogue: str, turns: dict[str, Turn]) -> None:
    """Use each turn's own clip, or else its stretch of the whole recording.

    A missing clip among others keeps its path, so that a run that needs it stops and names it.
    """
    clips = session / "sentences" / "wav" / dialogue
    whole = session / "dialog" / "wav" / f"{dialogue}.wav"
    for name, turn in turns.items():
        clip = clips / f"{name}.wav"
        if not clip.is_file() and whole.is_file():
            turn["audio"] = str(whole)
        elif clips.is_dir():
            turn.update({"audio": str(clip), "start": None, "end": None})
