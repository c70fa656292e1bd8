"""Files that people bring and erc does not read. Each is named, with the way to convert it."""

import re
from collections.abc import Callable

from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, first, has
from erc.model.arguments_erc import TEXT_FILE_SUFFIXES
from erc.model.errors_erc import ErcError


def unknown(document: Document) -> ErcError:
    if not document.head:
        return ErcError(f"{document.source}: holds no turns")
    return ErcError(
        f"{document.source}: is no format that erc knows; it begins {document.head[0][:80]!r}. "
        f"Besides recordings, erc reads {', '.join(TEXT_FILE_SUFFIXES)}"
    )


def _refusal(name: str, advice: str, claims: Callable[[Document], object]) -> Adapter:
    def refuse(document: Document) -> list:
        raise ErcError(f"{document.source}: is {name}, which erc does not read; {advice}")

    return Adapter(name, lambda document: bool(claims(document)), refuse, announced=False)


def _begins(pattern: bytes) -> Callable[[Document], object]:
    compiled = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:" + pattern + b")", re.IGNORECASE)
    return lambda document: compiled.match(document.mark)


def _json_with(*keys: str, inside: str | None = None) -> Callable[[Document], object]:
    """The keys are those of the document, or of the first item of it or of its list `inside`."""
    return lambda d: d.is_json and has(first(d.first_value, inside) or d.first_value, *keys)


ADAPTERS = [
    _refusal("a PDF", "export the transcript as text, or as a Word document", _begins(rb"%PDF-")),
    _refusal("an RTF document", "save it as plain text", _begins(rb"\{\\rtf")),
    _refusal("an old or locked Office file", "save it as .xlsx or .docx", _begins(rb"\xd0\xcf\x11\xe0")),
    _refusal("an OpenDocument file", "save it as .xlsx or .docx", lambda d: "content.xml" in d.members),
    _refusal("a zip archive", "unpack it, and give erc the folder", lambda d: d.members),
    _refusal("a gzip file", "unpack it", _begins(rb"\x1f\x8b")),
    _refusal(
        "a web page",
        "export the chat as JSON, as Messenger, Telegram, Discord and ChatGPT all can",
        _begins(rb"<!doctype html|<html"),
    ),
    _refusal("XML", "convert it to SRT, or to a table", _begins(rb"<\?xml|<tt\s")),
    _refusal("an ASS subtitle file", "convert it to SRT", _begins(rb"\[Script Info\]")),
    _refusal("a Praat TextGrid", "export it as a table", _begins(rb'File type = "ooTextFile')),
    _refusal(
        "an RTTM file, without words",
        "pass it as --rttm beside its recording",
        _begins(rb"SPEAKER \S+ \d+ \d+\.\d+ "),
    ),
    _refusal("a Discord export as text", "export it as JSON", _begins(rb"={20,}\s+Guild: ")),
    _refusal(
        "a Discord data package, with only your own messages",
        "export the channel as JSON with DiscordChatExporter",
        _json_with("ID", "Timestamp", "Contents", "Attachments"),
    ),
    _refusal(
        "the status of an Amazon Transcribe job",
        "download the file at its TranscriptFileUri",
        _json_with("TranscriptionJob"),
    ),
    _refusal(
        "a Slack export's list of users",
        "give erc the channels' folders",
        _json_with("id", "profile", "real_name"),
    ),
    _refusal(
        "Intercom's list of conversations, without their replies",
        "retrieve each conversation, and save those",
        lambda document: (
            _json_with("source", "id", inside="conversations")(document)
            and not _json_with("conversation_parts", inside="conversations")(document)
            and has(document.first_value)
            and document.first_value.get("type") == "conversation.list"
        ),
    ),
]
