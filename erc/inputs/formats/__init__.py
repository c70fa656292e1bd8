"""Every format that erc reads. The first that recognises a file reads it, and what none claims is refused."""

from collections.abc import Iterator

from erc.inputs.documents import Document
from erc.inputs.formats import (
    chat_exports,
    label_studio,
    meetings,
    named_lines,
    refused,
    speech_services,
    subtitles,
    tabular,
    whatsapp,
    whisper,
)
from erc.inputs.formats.adapter import Adapter
from erc.inputs.rows import Entry, group_entries
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

# Each module lists its own formats. The particular ones come before the general ones.
ADAPTERS: list[Adapter] = [
    *tabular.BINARY_ADAPTERS,
    *refused.ADAPTERS,
    *speech_services.ADAPTERS,
    *whisper.ADAPTERS,
    *chat_exports.ADAPTERS,
    *label_studio.ADAPTERS,
    *whatsapp.ADAPTERS,
    *subtitles.ADAPTERS,
    *tabular.ADAPTERS,
    *meetings.ADAPTERS,
    *named_lines.ADAPTERS,
]


def read_document(document: Document, keep_columns: bool = False) -> list[Dialogue]:
    """The dialogues, as `group_entries` gives them. What the user should know goes to `document.notes`."""
    adapter = next((adapter for adapter in ADAPTERS if adapter.claims(document)), None)
    if adapter is None:
        raise refused.unknown(document)
    if adapter.announced:
        document.notes.say(f"Read as {adapter.name}")
    return group_entries(
        _entries(adapter, document),
        document.source,
        document.folder,
        document.notes,
        keep_columns=keep_columns,
        keep_order=adapter.keeps_order,
    )


def _entries(adapter: Adapter, document: Document) -> Iterator[Entry]:
    """An adapter takes its format's layout for granted, and a departure from it is reported here."""
    try:
        yield from adapter.read(document)
    except ErcError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        if not (adapter.announced and document.is_json):
            raise
        cause = f"a record lacks {error}" if isinstance(error, KeyError) else f"its layout differs ({error})"
        raise ErcError(f"{document.source}: looks like {adapter.name}, but {cause}") from error
