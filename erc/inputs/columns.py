"""Which column of a table holds which field: the user's choice, or a name that can mean nothing else."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from erc.inputs import cells
from erc.inputs.cells import is_blank, listed
from erc.inputs.label_columns import label_columns
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES
from erc.model.errors_erc import ErcError

Chosen = Mapping[str, Sequence[str]]  # the columns that the user named for a field; none switches it off
Columns = dict[str, Any]  # each field's column. `votes` and `counts` have a list of them
Sample = Sequence[Mapping[str, Any]]  # the first rows of a table

FIELDS = (
    *("dialogue_id", "speaker", "text", "audio", "channel", "start", "end", "start_ms", "end_ms"),
    *("turn", "timestamp", "labels", "counts", "rater", "split"),
)
_DIALOGUES = "dialogue dialog conversation conv call chat thread session ticket case interaction meeting"
# Names without case, spaces or punctuation. Where a table has several for one field, the earliest wins.
# One that ends in ? can mean other things, and counts only if its cells fit the field.
_NAMES = {
    "dialogue_id": " ".join(word + end for word in _DIALOGUES.split() for end in ("id", "number", "no", "#"))
    + " dialogue? dialog? conversation? ticket? call?",
    "split": "split partition",
    "speaker": "speaker speakers speakername speakerlabel speakerid name? role author sender from? user? "
    "participant? authorname sendername speakerrole authorrole senderrole participantrole authortype "
    "sendertype speakertype authorid senderid",
    "text": "text utterance transcript transcription content message sentence body utterancetext messagetext "
    "messagebody",
    "audio": "audio audiopath audiofile audiofilepath audiofilename wav wavpath wavfile "
    "path? filepath? file? filename? clip? recording?",
    "channel": "channel?",
    "start": "start? starttime? begin? begintime? onset?",
    "end": "end? endtime? stop? stoptime?",
    "start_ms": "startms? starttimems? beginms?",
    "end_ms": "endms? endtimems? stopms?",
    "turn": "turn turnid turnindex turnidx turnnumber turnno utteranceid utteranceindex utteranceidx",
    "timestamp": "timestamp createdat sentat datetime date time",
    "labels": "labels votes emotions emotion emotionlabel label",
    "rater": "rater raterid ratername annotator annotatorid annotatorname coder coderid labeler labeller "
    "workerid completedby",
    "item": "id taskid itemid",  # the same on the rows of one turn, where each rater has a row
}
_KNOWN = {
    name.rstrip("?"): (field, rank, name.endswith("?"))
    for field, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}
# The keys under which a dialogue holds its turns, the likeliest first.
TURN_LISTS = (
    *("turns", "messages", "utterances", "conversations", "conversation", "dialogue", "dialog"),
    *("segments", "chatmessages", "transcript", "comments"),
)
_SECONDS = re.compile(r"((?:start|begin|end|stop)(?:time)?)(?:s|secs?|seconds)")
_MAX_ID_WORDS = 4


@lru_cache(maxsize=4096)
def plain_name(name: Any) -> str:
    """A column's name as it is compared: "Start Time (s)" is "starttime"."""
    plain = re.sub(r"[\s_.:()\[\]\ufeff-]", "", name.lower()) if isinstance(name, str) else ""
    return timed[1] if (timed := _SECONDS.fullmatch(plain)) else plain


def parse_columns(columns: Mapping[str, Any] | Iterable[str] | None) -> Chosen:
    """The user's choice, from `{"text": "body", "labels": ["r1", "r2"]}` or from flags such as text=body."""
    if isinstance(columns, Mapping):
        pairs = [
            (field, name)
            for field, names in columns.items()
            for name in (names or [""] if isinstance(names, list | tuple) else [names or ""])
        ]
    else:
        flags = [columns] if isinstance(columns, str) else list(columns or ())
        if odd := next((flag for flag in flags if "=" not in flag), None):
            raise ErcError(f"--column takes FIELD=NAME, such as text=body, and not {odd!r}")
        pairs = [flag.partition("=")[::2] for flag in flags]
    chosen: dict[str, list[str]] = {}
    for given, name in pairs:
        field = {"label": "labels"}.get(key := str(given).strip().lower(), key)
        if field not in FIELDS:
            raise ErcError(f"--column takes FIELD=NAME, and {given!r} is no field; they are {listed(FIELDS)}")
        chosen[field] = [*chosen.get(field, ()), *([str(name)] if name != "" else [])]
        if len(chosen[field]) > 1 and field not in ("labels", "counts"):
            raise ErcError(f"--column names two columns for {field}: {listed(chosen[field])}")
    return chosen


def fields_named(names: Iterable[Any], chosen: Chosen) -> set[str]:
    """The fields that these names suggest, whatever the cells under them hold."""
    plain = {plain_name(name) for name in names if isinstance(name, str) and len(name) < 200}
    own = {field for field, wanted in chosen.items() if plain.intersection(map(plain_name, wanted))}
    return own | {_KNOWN[name][0] for name in plain if name in _KNOWN}


def is_field_name(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) < 20 and plain_name(cell) in _KNOWN


def header_score(names: Iterable[Any], chosen: Chosen) -> int:
    """How many fields a row names, or 0 if it names neither text nor audio and so cannot be the header."""
    fields = fields_named(names, chosen)
    return len(fields) if fields & {"text", "audio"} else 0


def no_content(names: Iterable[Any], chosen: Chosen, kind: str = "columns") -> ErcError:
    names = [name for name in names if not is_blank(name)]
    if wanted := [*chosen.get("text", ()), *chosen.get("audio", ())]:
        return ErcError(f"has no {wanted[0]!r}, which --column names. Its {kind} are {listed(names)}")
    return ErcError(
        f"found neither `text` nor `audio` among its {kind}, which are {listed(names)}. "
        "Say which holds the words with --column text=NAME, or the audio files with --column audio=NAME"
    )


def named_column(names: Iterable[Any], wanted: str) -> Any:
    """The one of `names` that the user means, or None."""
    similar = [name for name in names if plain_name(name) == plain_name(wanted)]
    return wanted if wanted in similar else next(iter(similar), None)


def match_columns(names: Sequence[Any], sample: Sample, chosen: Chosen) -> Columns:
    """Map each field to the one of `names` that holds it."""
    columns: Columns = {}
    taken = set()
    for field, wanted in chosen.items():
        if found := [name for one in wanted if (name := named_column(names, one)) is not None]:
            columns[field] = found if field in ("labels", "counts") else found[0]
            taken.update(found)
    settled = {*chosen, *(field.removesuffix("_ms") for field in chosen)}
    free = [name for name in names if name not in taken]
    candidates: dict[str, list[Any]] = defaultdict(list)
    for name in sorted(
        (name for name in free if plain_name(name) in _KNOWN), key=lambda n: _KNOWN[plain_name(n)]
    ):
        candidates[_KNOWN[plain_name(name)][0]].append(name)
    if "value" in free and "from" in free and "text" not in candidates:  # ShareGPT's messages
        candidates["text"] = ["value"]
    for field in (field for field in _NAMES if field not in settled):
        rivals = candidates[field]
        fitting = [name for name in rivals if _fits(field, name, rivals, sample, columns.get("dialogue_id"))]
        if field == "text" and len(fitting) > 1 and plain_name(fitting[0]) != "text":
            raise ErcError(f"any of {listed(fitting)} could hold the words; choose with --column text=NAME")
        if fitting:
            columns[field] = fitting[0]
        elif field in ("start", "start_ms") and rivals:
            candidates["timestamp"].append(rivals[0])
    named = columns.pop("labels", None)
    if "counts" in chosen:
        return columns
    return columns | label_columns(free, sample, named, settled="labels" in chosen)


def described(columns: Columns) -> str:
    """Such as "speaker, text=body", which the user can change with --column."""
    pairs = []
    for field in FIELDS:
        names = columns.get("votes", columns.get(field)) if field == "labels" else columns.get(field)
        for name in names if isinstance(names, list) else [] if names is None else [names]:
            pairs.append(field if name == field else f"{field}={name}")
    return listed(pairs)


def _fits(field: str, name: Any, rivals: list[Any], sample: Sample, dialogue: Any) -> bool:
    """Whether a column holds this field. Most names leave no doubt."""
    if field == "timestamp" or not _KNOWN.get(plain_name(name), (field, 0, False))[2]:
        return True
    values = [row[name] for row in sample if not is_blank(row.get(name))]
    if not values:
        return field != "dialogue_id" and len(rivals) == 1
    if field == "audio":
        paths = (value.get("path") if isinstance(value, dict) else value for value in values)
        return any(str(path).strip().lower().endswith(RECORDING_SUFFIXES) for path in paths)
    if field == "channel":  # and not "email"
        return any(cells.parses(cells.parse_channel, value) for value in values)
    if field == "dialogue_id":
        return all(len(str(value).split()) <= _MAX_ID_WORDS for value in values)
    if field != "speaker":
        return not all(map(cells.is_date, values))
    if plain_name(name) == "from" and all(cells.parses(cells.parse_time, value) for value in values):
        return len(set(map(str, values))) < len(values)
    is_chat_message = "role" in rivals and "content" in sample[0]
    if is_chat_message or (dialogue is None and len(rivals) == 1):
        return True
    # A ticket's subject or owner is the same on all of its rows, and speakers take turns.
    groups = defaultdict(list)
    for row in sample:
        groups[str(row.get(dialogue))].append(str(row.get(name)))
    return any(len(set(group)) > 1 for group in groups.values()) or len(groups) == len(sample)
