"""Records under the user's own column names become entries, by a mapping that is printed."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from erc.inputs.cells import is_blank, listed, parse_count, parse_text
from erc.inputs.columns import Chosen, Columns, Sample, described, match_columns, named_column, no_content
from erc.inputs.label_columns import class_in
from erc.inputs.nesting import Flat, Records, flatten, inherited_columns
from erc.inputs.notes import Notes
from erc.inputs.rows import Entry
from erc.model.errors_erc import ErcError

SAMPLE_ROWS = 1000  # whose cells decide what a doubtful name means
_NOT_SPOKEN = ("system", "developer", "tool", "function", "ipython", "observation", "function_call")
_ASSISTANTS = ("assistant", "model", "gpt")


def table_entries(
    records: Records, source: Path | str, chosen: Chosen, notes: Notes, *, count_turns: bool = False
) -> Iterator[Entry]:
    """With `count_turns`, a turn's row is its position, for documents that have no rows of their own."""
    flats = flatten(records, source, chosen)
    head = list(islice(flats, SAMPLE_ROWS))
    _check_chosen(head, source, chosen)
    sample = [flat.record for flat in head]
    has_assistant = any(_role(record) in _ASSISTANTS for record in sample)
    mappings: dict[tuple[Any, ...], tuple[Columns, list[tuple[str, Any]]]] = {}
    last_nest = None
    for count, (row, record, nest, inherited, around) in enumerate(chain(head, flats), 1):
        row, opens, last_nest = count if count_turns else row, nest != last_nest, nest
        try:
            role = _role(record)
            # Without an assistant, "system" is the speaker of that name in task-oriented corpora.
            if role and is_unspoken(record) and (role != "system" or has_assistant or opens):
                notes.count("System and tool messages, skipped", row)
                continue
            if (names := tuple(record)) not in mappings:
                columns = match_columns(
                    names, [r for r in sample if record.keys() <= r.keys()] or [record], chosen
                )
                if not ({"text", "audio"} & (columns.keys() | inherited.keys())):
                    raise no_content(names, chosen, "columns" if not (count_turns or nest) else "keys")
                if not mappings:
                    _describe(columns, Flat(row, record, nest, inherited, around), sample, chosen, notes)
                if len(mappings) > SAMPLE_ROWS:
                    mappings.popitem()
                mappings[names] = columns, [pair for pair in columns.items() if not isinstance(pair[1], list)]
            columns, pairs = mappings[names]
            fields = {field: record[name] for field, name in pairs}
            if len(pairs) < len(columns):
                fields["votes"] = _votes(record, columns)
        except ErcError as error:
            raise ErcError(f"{source}, row {row}: {error}") from None
        if role and "speaker" not in chosen and is_blank(fields.get("speaker")):  # Only some have a name.
            fields["speaker"] = role
        yield Entry(
            row, inherited | fields if inherited else fields, around | record if around else record, nest
        )


def is_unspoken(record: dict[str, Any]) -> bool:
    """Whether this is a system or tool message in a language model's log."""
    return (role := _role(record)) in _NOT_SPOKEN or _is_call(record, role)


def _check_chosen(head: list[Flat], source: Path | str, chosen: Chosen) -> None:
    names = dict.fromkeys(name for flat in head for name in (*flat.around, *flat.record)) if chosen else {}
    for field, wanted in chosen.items():
        for name in wanted:
            if head and named_column(names, name) is None:
                raise ErcError(
                    f"{source}: has no column {name!r} for --column {field}={name}; it has {listed(names)}"
                )


def _role(record: dict[str, Any]) -> str | None:
    """That of a message in a language model's log."""
    if "role" in record and ("content" in record or "tool_calls" in record or "function_call" in record):
        return str(record["role"])
    return str(record["from"]) if "from" in record and "value" in record else None


def _is_call(record: dict[str, Any], role: str | None) -> bool:
    """Whether a message only calls a tool or brings its result."""
    if role is None or "value" in record:
        return False
    content = record.get("content")
    if isinstance(content, list):
        return not parse_text(content) and any(
            "tool" in str(p.get("type")) for p in content if isinstance(p, dict)
        )
    return is_blank(content) and (
        content is None or bool(record.get("tool_calls") or record.get("function_call"))
    )


def _votes(record: dict[str, Any], columns: Columns) -> list[Any]:
    if "votes" in columns:
        return [record[name] for name in columns["votes"]]
    return [[class_in(name)] * parse_count(record[name]) for name in columns["counts"]]


def _describe(columns: Columns, flat: Flat, sample: Sample, chosen: Chosen, notes: Notes) -> None:
    """Say what was read, and point out columns that might hold a field that was not found."""
    notes.say(f"Columns read: {described(inherited_columns(flat.around, chosen) | columns)}")
    used = {name for value in columns.values() for name in (value if isinstance(value, list) else [value])}
    unused = (name for name in flat.record if name not in used)
    recurring = [name for name in unused if len({str(row.get(name)) for row in sample}) < max(len(sample), 4)]
    missing = [field for field in ("dialogue_id", "speaker") if field not in {*columns, *chosen}]
    for field in missing if len(sample) > 1 else ():
        is_implied = field == "dialogue_id" and flat.nest
        if recurring and not is_implied:
            notes.say(
                f"No column is read as {field}. "
                f"If one of {listed(recurring, 12)} is, add --column {field}=NAME"
            )
