"""The user's own tables: delimited text, JSON, Parquet and Excel. Also logs and tweets, which are tables."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from erc.inputs.cells import SPLIT_NAMES, listed, parse_id
from erc.inputs.columns import header_score, no_content, plain_name
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, first, has, is_prose
from erc.inputs.formats.speaker_names import split_name
from erc.inputs.grids import HEADER_ROWS, csv_grid, find_header, grid_records
from erc.inputs.nesting import Records, document_records, with_printed_lists
from erc.inputs.notes import Notes
from erc.inputs.office import WORKBOOK, read_sheets
from erc.inputs.parquet import parquet_records
from erc.inputs.rows import Entry
from erc.inputs.tables import table_entries
from erc.model.errors_erc import ErcError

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
    return False


def _delimited(document: Document) -> Iterator[Entry]:
    records = delimited_records(document, document.notes)
    return _entries(document, with_printed_lists(records, document.chosen))


def _json(document: Document) -> Iterator[Entry]:
    if document.is_json_lines:
        return _entries(document, ((row, _with_reply(value)) for row, value in document.values()))
    records = document_records(
        _with_reply(document.first_value), document.source, document.chosen, document.notes
    )
    return _entries(document, enumerate(map(_with_reply, records), 1), count_turns=True)


def _with_reply(log: Any) -> Any:
    """A logged call of a chat API, as its messages followed by the reply. Anything else stays as it is."""
    if not has(log) or log.keys().isdisjoint(("choices", "response", "request", "body")):
        return log
    request = next(
        (part for part in (log, log.get("request"), log.get("body")) if has(part, "messages")), None
    )
    if request is None or not has(first(request, "messages"), "role"):
        return log
    response = log.get("response", log)
    choice = first(response, "choices") or first(response.get("body") if has(response) else None, "choices")
    reply = [choice["message"]] if has(choice, "message") else []
    others = {key: value for key, value in log.items() if not isinstance(value, dict | list)}
    return others | {"messages": request["messages"] + reply}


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
        records = grid_records(rows, source, document.chosen, document.notes)
        own = {"split": name} if name.lower() in SPLIT_NAMES else {"dialogue_id": name}
        for entry in table_entries(
            with_printed_lists(records, document.chosen), source, document.chosen, document.notes
        ):
            yield entry._replace(fields=own | entry.fields | {"source": source}) if len(tables) > 1 else entry


def _are_tweets(document: Document) -> bool:
    header = set(re.findall(r"\w+", document.head[0])) if document.head and not document.is_json else set()
    return header.issuperset(_TWEET_COLUMNS) and "dialogue_id" not in document.chosen


def _tweets(document: Document) -> Iterator[Entry]:
    """A conversation is a thread of replies, and is named after its first tweet."""
    records = delimited_records(document, Notes())
    parents = {parse_id(row["tweet_id"]): parse_id(row["in_response_to_tweet_id"]) for _, row in records}
    roots: dict[str, str] = {}
    for entry in table_entries(
        delimited_records(document, document.notes), document.source, document.chosen, Notes()
    ):
        path: dict[str, None] = {}
        tweet = parse_id((entry.columns or {})["tweet_id"])
        while tweet not in roots and tweet not in path and parents.get(tweet):
            path[tweet], tweet = None, parents[tweet]
        roots |= dict.fromkeys(chain(path, [tweet]), root := roots.get(tweet, tweet))
        yield Entry(entry.row, entry.fields | {"dialogue_id": root})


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
