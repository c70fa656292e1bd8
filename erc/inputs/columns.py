"""Which column of a table holds which field."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

# Names without case, spaces or punctuation. Where a table has several for one field, the earliest wins.
_ALIASES = {
    "dialogue_id": "dialogueid dialogid conversationid convid dialogue dialog conversation callid chatid "
    "threadid sessionid",
    "split": "split partition",
    "speaker": "speaker speakers speakername speakerid name role author sender from user participant",
    "text": "text utterance transcript transcription content message sentence utterancetext body value",
    "audio": "audio audiopath audiofile audiofilepath audiofilename wav wavpath wavfile",
    "file": "path filepath file filename clip recording",
    "channel": "channel",
    "start": "start starttime begin begintime onset",
    "end": "end endtime stop stoptime",
    "start_ms": "startms starttimems beginms",
    "end_ms": "endms endtimems stopms",
    "labels": "labels votes emotions emotion emotionlabel label",
    "turns": "turns messages utterances conversations",
}
_FIELDS = {
    alias: (field, rank) for field, names in _ALIASES.items() for rank, alias in enumerate(names.split())
}
CONTENT_FIELDS = {"text", "audio", "file"}
_ONE_VOTE = re.compile(r"(?:label|emotion|vote|rater|annotator)\d+")
_SECONDS = re.compile(r"((?:start|begin|end|stop)(?:time)?)(?:s|secs?|seconds)")


def plain_name(name: Any) -> str:
    """A column's name as it is compared: "Start Time (s)" is "starttime"."""
    plain = re.sub(r"[\s_.:()\[\]\ufeff-]", "", name.lower()) if isinstance(name, str) else ""
    return timed[1] if (timed := _SECONDS.fullmatch(plain)) else plain


@lru_cache(maxsize=256)
def match_columns(names: tuple[Any, ...]) -> dict[str, Any]:
    """Map each field to the one of `names` that holds it. "votes" maps to all columns like `rater_1`."""
    known = sorted(
        (name for name in names if plain_name(name) in _FIELDS), key=lambda name: _FIELDS[plain_name(name)]
    )
    columns: dict[str, Any] = {}
    for name in known:
        columns.setdefault(_FIELDS[plain_name(name)][0], name)
    if votes := [name for name in names if _ONE_VOTE.fullmatch(plain_name(name))]:
        columns["votes"] = votes
    return columns


def header_score(cells: Iterable[Any]) -> int:
    """How many fields a row names, or 0 if it names neither text nor audio and so cannot be the header."""
    fields = match_columns(tuple(cell for cell in cells if isinstance(cell, str) and len(cell) < 40))
    return len(fields) if fields.keys() & CONTENT_FIELDS else 0
