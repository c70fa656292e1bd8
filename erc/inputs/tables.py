"""Records under the user's own column names become entries, by a mapping that is printed."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from erc.inputs.cells import are_milliseconds, is_blank, listed, parse_count, parse_labels, parse_time
from erc.inputs.columns import Chosen, Columns, Sample, described, match_columns, named_column, no_content
from erc.inputs.label_columns import are_one_hot, class_in
from erc.inputs.model_logs import ASSISTANTS, is_unspoken, role_of
from erc.inputs.nesting import Flat, Records, flatten, inherited_columns
from erc.inputs.notes import Notes
from erc.inputs.packed_cells import with_transcripts
from erc.inputs.rows import Entry
from erc.model.errors_erc import ErcError

SAMPLE_ROWS = 1000  # whose cells decide what a doubtful name means
_MEASURE = re.compile(r"-?\d*\.\d*[1-9]|\[.*")  # which names nothing


def table_entries(
    records: Records, source: Path | str, chosen: Chosen, notes: Notes, *, count_turns: bool = False
) -> Iterator[Entry]:
    """With `count_turns`, a turn's row is its position, for documents that have no rows of their own."""
    flats = flatten(with_transcripts(records, chosen), source, chosen)
    head = list(islice(flats, SAMPLE_ROWS))
    _check_chosen(head, source, chosen)
    sample = [flat.record for flat in head]
    roles = {str(role_of(record, in_log=True)).lower() for record in sample}
    has_assistant, described_fields = not roles.isdisjoint(ASSISTANTS), set[str]()
    in_log = has_assistant and "user" in roles
    mappings: dict[tuple[Any, ...], tuple[Columns, list[tuple[str, Any]]]] = {}
    last_nest = None
    for count, (row, record, nest, inherited, around) in enumerate(chain(head, flats), 1):
        row, opens, last_nest = count if count_turns else row, nest != last_nest, nest
        try:
            role = role_of(record, in_log)
            # Without an assistant, "system" is the speaker of that name in task-oriented corpora.
            if role and is_unspoken(record, in_log) and (role.lower() != "system" or has_assistant or opens):
                notes.count("System and tool messages, skipped", row)
                continue
            if (names := tuple(record)) not in mappings:
                alike = [other for other in sample if record.keys() <= other.keys()] or [record]
                columns = match_columns(names, alike, chosen)
                if not ({"text", "audio"} & (columns.keys() | inherited.keys())):
                    raise no_content(names, chosen, "columns" if not (count_turns or nest) else "keys")
                _check_unit(columns, alike, chosen)
                if not described_fields.issuperset(columns):
                    notes.say(f"Columns read: {described(inherited_columns(around, chosen) | columns)}")
                    described_fields.update(columns)
                if not mappings and len(sample) > 1:
                    _suggest(columns, record, nest, sample, chosen, notes)
                if "labels" in columns and are_one_hot([other[columns["labels"]] for other in alike]):
                    notes.say(
                        f"The lists in {columns['labels']} are one-hot, so a class is a position, from 0"
                    )
                    columns["one_hot"] = [columns["labels"]]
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


def _check_chosen(head: list[Flat], source: Path | str, chosen: Chosen) -> None:
    names = dict.fromkeys(name for flat in head for name in (*flat.around, *flat.record)) if chosen else {}
    for field, wanted in chosen.items():
        for name in wanted:
            if head and named_column(names, name) is None:
                raise ErcError(
                    f"{source}: has no column {name!r} for --column {field}={name}; it has {listed(names)}"
                )


def _votes(record: dict[str, Any], columns: Columns) -> list[Any]:
    if "one_hot" in columns:
        flags = parse_labels(record[columns["labels"]])
        return [[str(position)] * parse_count(flag) for position, flag in enumerate(flags)]
    if "votes" in columns:
        return [record[name] for name in columns["votes"]]
    return [[class_in(name)] * parse_count(record[name]) for name in columns["counts"]]


def _check_unit(columns: Columns, sample: Sample, chosen: Chosen) -> None:
    if columns.keys() >= {"start", "end", "text"} and "start" not in chosen:
        start, end, text = columns["start"], columns["end"], columns["text"]
        if are_milliseconds((row[start], row[end], row[text]) for row in sample):
            first = next(row for row in sample if not (is_blank(row[start]) or is_blank(row[end])))
            raise ErcError(
                f"the turn lasts {parse_time(first[end]) - parse_time(first[start]):g} s, and "
                f"nobody speaks as slowly as this table says. If its times are milliseconds, add --column "
                f"start_ms={start} --column end_ms={end}; if they are seconds, add --column start={start}"
            )


def _suggest(
    columns: Columns, record: dict[str, Any], nest: int, sample: Sample, chosen: Chosen, notes: Notes
) -> None:
    """Point out columns that might hold a field that was not found."""
    used = {name for value in columns.values() for name in (value if isinstance(value, list) else [value])}
    unused = (name for name in record if name not in used and not _MEASURE.fullmatch(str(record[name])))
    recurring = [name for name in unused if len({str(row.get(name)) for row in sample}) < max(len(sample), 4)]
    missing = [field for field in ("dialogue_id", "speaker") if field not in {*columns, *chosen}]
    for field in missing:
        is_implied = field == "dialogue_id" and nest
        if recurring and not is_implied:
            notes.say(
                f"No column is read as {field}. "
                f"If one of {listed(recurring, 12)} is, add --column {field}=NAME"
            )
