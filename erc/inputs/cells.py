"""One value of a table, however it was typed or stored, as a field of a turn."""

import datetime
import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_TURN_CHARACTERS

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_SECONDS = re.compile(r"((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(?:s|secs?|seconds?)?")
_GROUPED = re.compile(r"\d{1,3}([,. '\u00a0\u202f])\d{3}(?!\1)[.,]\d+")  # 1,234.5 and 1.234,5
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_MAX_NUMBER_CHARACTERS = 40
_SLOWEST_WORD = 100  # No word takes this many seconds, and hardly any as few milliseconds.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Embeddings, overrides and isolates. They only steer how a line is drawn.
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_DATE = re.compile(
    r"\d[-/.]\d\d?[-/.]\d|\d ?[ap]\.?m\b|[a-z]{3}.*\b\d{4}\b|^1\d{9,12}(\.\d*)?$", re.IGNORECASE
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_EXPONENT = re.compile(r"-?\d(?:\.\d+)?e\+0[0-2]")
_NAME_KEYS = ("name", "nickname", "display_name", "username", "role", "type", "id")
_SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}
_WINDOWS_PUNCTUATION = {code: bytes([code]).decode("cp1252") for code in (0x85, *range(0x91, 0x98))}


def is_blank(value: Any) -> bool:
    """Whether a cell is empty. pandas writes empty cells as NaN; the words "NA" and "None" are text."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def parse_string(value: Any) -> str:
    """A single value as text. A whole number that was stored as a float loses its ".0"."""
    if type(value) is str and value.isascii() and len(value) <= MAX_TURN_CHARACTERS:  # nearly always
        return value.strip()
    if is_blank(value):
        return ""
    if isinstance(value, (list, tuple, dict, bytes)):
        raise ErcError(f"expected text or a number, not {reprlib.repr(value)}")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if len(text) > MAX_TURN_CHARACTERS:
        raise ErcError(f"{len(text):,} characters is over the limit of {MAX_TURN_CHARACTERS:,} for one turn")
    if _SURROGATE.search(text):
        raise ErcError(f"{reprlib.repr(text)} holds half of a surrogate pair, which is not Unicode text")
    return without_direction_marks(text).strip()


def without_direction_marks(text: str) -> str:
    return _DIRECTION_MARKS.sub("", text).strip("\u200e\u200f")


def parse_id(value: Any) -> str:
    """An id or a numbered class. pandas writes 1 as "1.0" in a column that has empty cells."""
    text = parse_string(value).replace("−", "-")
    if "e+" in text and _EXPONENT.fullmatch(text):  # as NumPy saves them
        text = str(float(text))
    return whole[1] if "." in text and (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def parse_keyword(value: Any) -> str:
    """A label or a split's name, without the case, width or full stop that it was typed with."""
    return " ".join(unicodedata.normalize("NFKC", parse_string(value)).lower().rstrip(". ").split())


def repair_punctuation(value: Any) -> Any:
    """The Friends corpora were published with control codes, such as U+0092, in place of ’, … and dashes."""
    return value.translate(_WINDOWS_PUNCTUATION) if isinstance(value, str) else value


def parse_text(value: Any) -> str:
    """A turn's words. Of a chat message's list of parts, those that hold text are joined."""
    if isinstance(value, list):
        if odd := next((part for part in value if isinstance(part, dict) and not is_part(part)), None):
            raise ErcError(f"expected words, and found a list of objects with the keys {listed(odd)}")
        value = " ".join(filter(None, map(_words_of_part, value)))
    return parse_string(value)


def _words_of_part(part: Any) -> str:
    text = part.get("text", part.get("refusal")) if isinstance(part, dict) else part
    return parse_string(text.get("value", text) if isinstance(text, dict) else text)  # as in OpenAI's threads


def is_part(value: dict[str, Any]) -> bool:
    """Whether this is a part of one chat message, and not a turn with a speaker or a time of its own."""
    return "type" in value or value.keys() == {"text"}


def parse_speaker(value: Any) -> str | None:
    """A name, an object that describes a person, or several people's names if they speak at once."""
    if isinstance(value, str):
        return _name(value)
    if isinstance(value, dict):
        return parse_speaker(
            next((value[key] for key in _NAME_KEYS if not is_blank(value.get(key))), [value])
        )
    return _name(", ".join(filter(None, map(parse_string, value if isinstance(value, list) else [value]))))


@lru_cache(maxsize=4096)
def _name(text: str) -> str | None:
    return " ".join(parse_string(text).split()) or None


@lru_cache(maxsize=4096)
def plain_speaker(name: str) -> str:
    """A name as it is compared. Speakers who are only lettered may go on from Z to a."""
    return name if len(name) == 1 else parse_keyword(name)


def parse_labels(value: Any) -> list[str]:
    """Every vote, in lower case, from a list, "angry;angry;sad" or a list as pandas prints it."""
    if isinstance(value, str):
        return list(_votes(value))
    if isinstance(value, dict):  # Label Studio's
        if not isinstance(value.get("choices"), list):
            raise ErcError(f"expected labels, and found an object with the keys {listed(value)}")
        value = value["choices"]
    if not isinstance(value, (list, tuple)):
        return list(_votes(parse_string(value)))
    nested = (
        parse_labels(vote) if isinstance(vote, dict) else [parse_id(parse_keyword(vote))] for vote in value
    )
    return [vote for votes in nested for vote in votes if vote]


@lru_cache(maxsize=4096)
def _votes(text: str) -> tuple[str, ...]:
    if (text := parse_string(text)).startswith(("{", "[{")):
        try:
            return tuple(parse_labels(json.loads(text.replace("'", '"') if '"' not in text else text)))
        except (json.JSONDecodeError, RecursionError):
            raise ErcError(f"{reprlib.repr(text)} is neither a label nor valid JSON") from None
    if text.startswith("[") and text.endswith("]"):
        text = re.sub(r"""['"]|(?<=[\d.]) +(?=[-\d])""", ";", text[1:-1])
    return tuple(parse_labels(re.split(r"[;,|\n]", text)))


def parse_count(value: Any) -> int:
    """A class's votes, in a column of its own. A one-hot column holds 0 and 1, or False and True."""
    text = parse_id(value).lower()
    text = {"": "0", "false": "0", "true": "1"}.get(text, text)
    if not (text.isdecimal() and len(text) <= 3):
        raise ErcError(f"{reprlib.repr(value)} is not a number of votes, from 0 to 999")
    return int(text)


def is_date(value: Any) -> bool:
    """Whether this says when something happened, and not how far into a recording."""
    return isinstance(value, datetime.date) or bool(_DATE.search(str(value)[:_MAX_NUMBER_CHARACTERS]))


def are_milliseconds(turns: Iterable[tuple[Any, Any, Any]]) -> bool:
    """Whether each (start, end, text) has whole numbers that lie too far apart to be seconds of speech."""
    length = words = 0
    for start, end, text in turns:
        times = [str(time).strip().removesuffix(".0") for time in (start, end)]
        if is_blank(start) or is_blank(end):
            continue
        if not (isinstance(text, str) and all(time.isdecimal() and len(time) < 10 for time in times)):
            return False
        length, words = length + int(times[1]) - int(times[0]), words + (len(text.split()) or 1)
    return length > _SLOWEST_WORD * words


def parses(parse: Any, value: Any) -> bool:
    with suppress(ErcError):
        parse(value)
        return True
    return False


def listed(names: Any, most: int = 30) -> str:
    """Names of columns or keys, for a message."""
    names = [str(name)[:60] for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "") or "none"


def parse_time(value: Any) -> float:
    """Seconds, from 83.5, "83,5", "1:23.5", "00:01:23,500" or a spreadsheet's time."""
    if isinstance(value, str) and len(value) < 16 and value.replace(".", "", 1).isdecimal():
        return float(value)
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    text = (
        str(value).strip().lower() if isinstance(value, str | int | float | Decimal | datetime.time) else ""
    )
    if len(text) <= _MAX_NUMBER_CHARACTERS:
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        if clock := _CLOCK.fullmatch(text):
            # Summed as decimals, so that 00:01:23,456 is the very same float as 83.456.
            minutes = int(clock[1] or 0) * 60 + int(clock[2])
            return float(minutes * 60 + Decimal(clock[3].replace(",", ".")))
        if (plain := _SECONDS.fullmatch(text)) and math.isfinite(
            seconds := float(plain[1].replace(",", "."))
        ):
            return seconds
    raise ErcError(
        f"{reprlib.repr(value)} is not a time; write seconds (83.5) or a clock time (00:01:23,500)"
    )


def parse_channel(value: Any) -> int:
    text = parse_string(value).lower()
    if number := re.fullmatch(r"(\d{1,3})(?:[.,]0+)?", text):
        return int(number[1])
    if text not in _SIDES:
        raise ErcError(f"{reprlib.repr(value)} is not a channel; write 0 or left, 1 or right")
    return _SIDES[text]


def parse_path(value: Any, folder: Path) -> str | None:
    """An audio file's path, which is relative to `folder` and may have been written on Windows."""
    if isinstance(value, dict):  # An Audio column of `datasets`.
        if value.get("bytes") or not value.get("path"):
            raise ErcError("audio stored inside a table is not read; save it to files and give their paths")
        value = value["path"]
    path = parse_string(value).replace("\\", "/")
    if "\0" in path:
        raise ErcError(f"{reprlib.repr(path)} is not a path")
    return str(folder / path) if path else None
