"""Label Studio's JSON export: a task is a turn or a dialogue, and each annotation adds its votes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from erc.inputs.cells import listed
from erc.inputs.columns import fields_named
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, first, found, has, is_found
from erc.inputs.notes import Notes
from erc.inputs.rows import Entry
from erc.inputs.tables import table_entries
from erc.model.errors_erc import ErcError

Votes = dict[int | None, dict[str, list[str]]]  # by the paragraph that they are about, and by their question


def _is_task(task: Any) -> bool:
    return (
        has(task, "data")
        and has(task["data"])
        and not task.keys().isdisjoint(("annotations", "completions", "predictions"))
    )


def _read(document: Document) -> Iterator[Entry]:
    tasks = [task for _, value in document.values() for task in found(value, _is_task)]
    votes = [_votes(task, document.notes) for task in tasks]
    questions = list(dict.fromkeys(name for task in votes for part in task.values() for name in part))
    chosen = dict(document.chosen)
    if questions and "labels" not in chosen:
        likely = [name for name in questions if "labels" in fields_named([name], {})] or questions
        if len(likely) > 1:
            raise ErcError(
                f"{document.source}: the annotators answered {listed(questions)}; "
                "choose with --column labels=NAME"
            )
        chosen["labels"] = likely
    records = (_record(task, own, questions) for task, own in zip(tasks, votes, strict=True))
    return table_entries(enumerate(records, 1), document.source, chosen, document.notes, count_turns=True)


def _votes(task: Any, notes: Notes) -> Votes:
    votes: Votes = defaultdict(lambda: defaultdict(list))
    for annotation in task.get("annotations") or task.get("completions") or ():
        if annotation.get("was_cancelled"):
            notes.count("Cancelled annotations, skipped")
            continue
        own: dict[tuple[int | None, str, str], None] = {}  # Two spans of one paragraph are one vote.
        for result in annotation["result"]:
            value = result.get("value") or {}
            labels = (
                value.get("choices")
                or value.get("paragraphlabels")
                or [path[-1] for path in value.get("taxonomy", ())]
            )
            spans = "startOffset" in value and _paragraphs(task["data"])
            if not labels or ("start" in value and not spans):
                notes.count("Results that are not a choice for a whole turn, skipped")
                continue
            turns = (
                range(int(value["start"]), min(int(value["end"]) + 1, len(task["data"][spans])))
                if spans
                else [None]
            )
            own |= {(turn, result["from_name"], label): None for turn in turns for label in labels}
        for turn, question, label in own:
            votes[turn][question].append(label)
    return votes


def _paragraphs(data: dict[str, Any]) -> str | None:
    return next((key for key in data if has(first(data, key), "text")), None)


def _record(task: Any, votes: Votes, questions: list[str]) -> dict[str, Any]:
    data = {"id": task.get("id")} | task["data"]
    if (key := _paragraphs(data)) is None:
        return data | {question: votes[None][question] for question in questions}
    turns = [
        turn | {question: votes[n][question] for question in questions}
        for n, turn in enumerate(data.pop(key))
    ]
    return data | {"turns": turns}


ADAPTERS = [Adapter("a Label Studio export", lambda document: is_found(document, _is_task), _read)]
