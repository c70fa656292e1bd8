"""The user's own tables: delimited text, JSON, Parquet and Excel. Also logs and tweets, which are tables."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from erc.inputs.cells import SPLIT_NAMES, listed, parse_id
from erc.inputs.columns import header_score, named_column, no_content, plain_name
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.grids import HEADER_ROWS, csv_grid, find_header, grid_records
from erc.inputs.model_logs import with_reply
from erc.inputs.nesting import Records, document_records
from erc.inputs.notes import Notes
from erc.inputs.office import WORKBOOK, read_sheets
from erc.inputs.packed_cells import with_printed_lists
from erc.inputs.parquet import parquet_records
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import split_name
from erc.inputs.tables import table_entries
from erc.model.errors_erc import ErcError

_SAMPLED_CHARACTERS = 10_000
_TWEET_COLUMNS = ("tweet_id", "in_response_to_tweet_id", "text")


def delimited_records(document: Document, notes: Notes) -> Iterator[tuple[int, dict[str, Any]]]:
    grid = csv_grid(document.lines, document.source, document.chosen)
    return grid_records(grid, document.source, document.chosen, notes)


def _entries(document: Document, records: Records, count_turns: bool = False) -> Iterator[Entry]:
    return table_entries(records, document.source, document.chosen, document.notes, count_turns=count_turns)


def _is_delimited(document: Document) -> bool:
    """A transcript may quote a header, so one among `Name: text` lines is none."""
    if document.suffix in (".csv", ".tsv"):
        return True
    head = document.head[:HEADER_ROWS] if is_prose(document) else []
    named = [bool(split_name(line)[0]) for line in head]
    if head and header_score(head[:1], document.chosen):
        return not any(named) or plain_name(head[0]) == "text" or "text" in document.chosen
    for index, line in enumerate(head):
        cells = [cell.strip('" ') for cell in re.split(r"[,;\t|]", line)]
        score = header_score(cells, document.chosen) * (":" not in line)
        if score > 1 or (score and index == 0 and all(map(str.isidentifier, cells)) and ", " not in line):
            return not any(named[:index]) or (line.count("\t") > 0 and not any(named[index + 1 : index + 2]))
    return not any(named[:1]) and any(_is_grid(head, delimiter) for delimiter in ",;\t|")


def _is_grid(head: list[str], delimiter: str) -> bool:
    """Whether these are rows of cells under unknown names. In prose, a space follows a comma."""
    rows = list(csv.reader((line[:_SAMPLED_CHARACTERS] for line in head), delimiter=delimiter))
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(cells) != len(rows[0]) for cells in rows):
        return False
    is_timed = re.match(r"[\[(]?\d\d?:\d\d", head[0]) or re.search(r"\t\d\d?:\d\d", head[0])
    if is_timed or (
        delimiter == "\t" and len(rows[0]) == 2 and rows[0][0] in (cells[0] for cells in rows[1:])
    ):
        return False  # a transcript with tabs
    return (
        all(cell[:1] != " " and cell[-1:] not in tuple(".?!。？！") for cell in rows[0]) or delimiter == "\t"
    )


def _delimited(document: Document) -> Iterator[Entry]:
    records = delimited_records(document, document.notes)
    return _entries(document, with_printed_lists(records, document.chosen))


def _json(document: Document) -> Iterator[Entry]:
    if document.is_sequence:
        records = ((row, with_reply(value)) for row, value in document.values())
        return _entries(document, records, count_turns=not document.is_json_lines)
    value, is_line = with_reply(document.first_value), document.suffix in (".jsonl", ".ndjson")
    items = document_records(value, document.source, document.chosen, document.notes, may_be_turn=is_line)
    return _entries(document, enumerate(map(with_reply, items), 1), count_turns=True)


def _workbook(document: Document) -> Iterator[Entry]:
    """Of several sheets, one named after a split holds that split, and any other names its conversation."""
    heads, skipped = {}, {}
    for name, visible, rows in read_sheets(document.path):
        if head := list(islice(rows, HEADER_ROWS)):
            position = find_header(head, document.chosen) if visible else None
            if position is None:
                skipped[name] = head[0][1] if visible else None
            else:
                heads[name] = [cell for cell in head[position][1] if cell is not None]
    if any(len(header) > 1 for header in heads.values()):  # Then a lone "Transcript" heads a cover page.
        skipped |= {name: header for name, header in heads.items() if len(header) == 1 and header != ["text"]}
    tables = [name for name in heads if name not in skipped]
    if not tables:
        raise ErcError(
            f"{document.source}: {no_content(next(filter(None, skipped.values()), ()), document.chosen)}"
        )
    for name, cells in skipped.items():
        cause = (
            "it is hidden"
            if cells is None
            else f"it has no table of turns; it begins with {listed(filter(None, cells), 8)}"
        )
        document.notes.say(f"The sheet {name!r} was skipped, because {cause}")
    for name, _, rows in read_sheets(document.path):
        if name not in tables:
            continue
        source = f"{document.source}, sheet {name!r}" if len(tables) > 1 else document.source
        notes = Notes() if len(tables) > 1 else document.notes
        records = grid_records(rows, source, document.chosen, notes)
        own = {"split": name} if name.lower() in SPLIT_NAMES else {"dialogue_id": name}
        for entry in table_entries(
            with_printed_lists(records, document.chosen), source, document.chosen, notes
        ):
            yield entry._replace(fields=own | entry.fields | {"source": source}) if len(tables) > 1 else entry
        for note in notes if len(tables) > 1 else ():
            document.notes.say(f"Sheet {name!r}: {note}")


def _are_tweets(document: Document) -> bool:
    header = set(re.findall(r"\w+", document.head[0])) if document.head and not document.is_json else set()
    return header.issuperset(_TWEET_COLUMNS) and "dialogue_id" not in document.chosen


def _tweets(document: Document) -> Iterator[Entry]:
    """A conversation is a thread of replies, and is named after its first tweet."""

    def cell(row: Any, name: str) -> str:
        return parse_id(row.get(named_column(row, name)))

    records = delimited_records(document, Notes())
    parents = {cell(row, "tweet_id"): cell(row, "in_response_to_tweet_id") for _, row in records}
    roots: dict[str, str] = {}
    records, chosen = delimited_records(document, document.notes), {**document.chosen, "dialogue_id": []}
    for entry in table_entries(records, document.source, chosen, document.notes):
        path: dict[str, None] = {}
        tweet = cell(entry.columns, "tweet_id")
        while tweet not in roots and tweet not in path and parents.get(tweet):
            path[tweet], tweet = None, parents[tweet]
        roots |= dict.fromkeys(chain(path, [tweet]), root := roots.get(tweet, tweet))
        yield entry._replace(fields=entry.fields | {"dialogue_id": root, "threaded": True})


BINARY_ADAPTERS = [
    Adapter(
        "a Parquet file",
        lambda document: document.mark.startswith(b"PAR1") or document.suffix == ".parquet",
        lambda document: _entries(document, enumerate(parquet_records(document.path), 1)),
        announced=False,
    ),
    Adapter(
        "an Excel workbook",
        lambda document: (
            WORKBOOK in document.members or (document.suffix == ".xlsx" and document.mark[:2] != b"\xd0\xcf")
        ),
        _workbook,
        announced=False,
    ),
]
ADAPTERS = [
    Adapter("threads of tweets", _are_tweets, _tweets),
    Adapter(
        "JSON",
        lambda document: document.is_json and document.suffix not in (".csv", ".tsv"),
        _json,
        announced=False,
    ),
    Adapter("a delimited table", _is_delimited, _delimited, announced=False),
]
