"""The JSON that messengers, helpdesks, meetings and chat assistants export."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from erc.inputs.formats.adapter import Fields, first, has, json_adapter
from erc.inputs.notes import Notes

_EVENTS = "Events, such as someone joining or calling, skipped"
_INTERNAL = "Internal notes, which the customer does not see, skipped"
_SLACK_SPEECH = (None, "thread_broadcast", "me_message", "file_share", "bot_message")
_SLACK_MARKUP = re.compile(r"<([@#!]?)([^<>|]+)(?:\|([^<>]*))?>")
_TELEGRAM_CHATS = re.compile(
    r"(?:personal|bot)_chat|saved_messages|replies|(?:private|public)_(?:\w*group|channel)"
)
_REACTION = re.compile(
    r"(?:.{1,60} r|R)eacted \S{1,12} to your message ?|(?:.{1,60} l|L)iked a message|"
    r".{1,60} sent an attachment\."
)


class _Prose(HTMLParser):
    """The words of an HTML message."""

    def __init__(self, markup: str | None) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.feed(markup or "")
        self.close()
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        if tag in ("p", "br", "div", "li", "tr", "td", "blockquote", "h1", "h2"):
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None:  # which it is in a script or a style
            self.parts.append(data)


def _is_zendesk(ticket: Any) -> bool:
    comment = first(ticket, None if isinstance(ticket, list) else "comments")
    if isinstance(ticket, list):  # the comments alone
        return has(comment, "author_id", "body", "public") and comment.get("type") == "Comment"
    is_empty = has(ticket, "id", "subject") and ticket.get("comments") == []
    return is_empty or (has(comment, "author_id") and any(key.endswith("body") for key in comment))


def _zendesk(ticket: Any, notes: Notes) -> Iterator[Fields]:
    ticket = {"comments": ticket} if isinstance(ticket, list) else ticket
    users = ticket.get("users") or ()
    names = {user["id"]: user.get("name") for user in users}
    if len(set(names.values())) < len(names):
        names = {}
    for comment in ticket["comments"]:
        if comment.get("public") is False:
            notes.count(_INTERNAL)
            continue
        yield {
            "dialogue_id": ticket.get("id"),
            "speaker": names.get(comment["author_id"]) or comment["author_id"],
            "text": comment.get("body") or comment.get("plain_body") or _Prose(comment.get("html_body")).text,
            "timestamp": comment.get("created_at"),
        }
    if ticket.get("next_page"):
        notes.say("The export has a next page, so later comments are missing")


def _intercom(conversation: Any, notes: Notes) -> Iterator[Fields]:
    opening = conversation.get("source") or conversation["conversation_message"]
    for part in (opening, *conversation["conversation_parts"]["conversation_parts"]):
        if str(part.get("part_type")).startswith("note"):
            notes.count(_INTERNAL)
        else:
            author = part.get("author") or {}
            speaker = author.get("name") or f"{author.get('type')} {author.get('id')}"
            yield {
                "dialogue_id": conversation.get("id"),
                "speaker": speaker,
                "text": _Prose(part.get("body")).text,
            }


def _messenger(thread: Any, notes: Notes) -> Iterator[Fields]:
    """The newest message comes first, and each byte of UTF-8 is stored as a character of its own.

    Encrypted chats are exported in order, as proper text and with other keys.
    """

    def repaired(text: str) -> str:
        with suppress(UnicodeError):
            return text.encode("latin-1").decode()
        return text

    for message in thread["messages"]:
        text = repaired(message.get("content") or "") or message.get("text") or ""
        is_unsent = message.get("is_unsent") or message.get("isUnsent")
        if "call_duration" in message or is_unsent or _REACTION.fullmatch(text):
            notes.count(_EVENTS)
        else:
            yield {
                "speaker": message.get("senderName") or repaired(message["sender_name"]),
                "text": text,
                "timestamp": message["timestamp_ms" if "sender_name" in message else "timestamp"],
            }


def _slack(messages: Any, notes: Notes) -> Iterator[Fields]:
    names = {}
    for message in messages:
        if profile := message.get("user_profile"):
            names[message.get("user")] = (
                profile.get("real_name") or profile.get("display_name") or profile.get("name")
            )

    def unmarked(markup: re.Match[str]) -> str:
        sign, target, label = markup.groups()
        return sign.replace("!", "@") + (label or names.get(target) or target)

    for message in messages:
        if message.get("subtype") not in _SLACK_SPEECH:
            notes.count(_EVENTS)
            continue
        user = message.get("user") or message.get("username") or message.get("bot_id")
        text = html.unescape(_SLACK_MARKUP.sub(unmarked, message.get("text") or ""))
        yield {"speaker": names.get(user) or user, "text": text, "timestamp": message["ts"]}


def _is_telegram(chat: Any) -> bool:
    if not (has(chat, "messages") and isinstance(chat["messages"], list)):
        return False
    is_named = bool(_TELEGRAM_CHATS.fullmatch(str(chat.get("type"))))
    return is_named or any(has(one, "type", "date", "from_id", "text") for one in chat["messages"][:20])


def _telegram(chat: Any, notes: Notes) -> Iterator[Fields]:
    for message in chat["messages"]:
        if message.get("type") == "service":
            notes.count(_EVENTS)
            continue
        runs = message.get("text") or ""  # Styled words are objects in a list.
        text = "".join(run if isinstance(run, str) else run["text"] for run in runs)
        yield {
            "dialogue_id": chat.get("name") or chat.get("id"),
            "speaker": message.get("from") or message.get("from_id"),
            "text": text,
        }


def _discord(export: Any, notes: Notes) -> Iterator[Fields]:
    for message in export["messages"]:
        if message.get("type", "Default") not in ("Default", "Reply"):
            notes.count(_EVENTS)
            continue
        speaker = message["author"].get("nickname") or message["author"]["name"]
        yield {"speaker": speaker, "text": message["content"], "timestamp": message.get("timestamp")}


def _teams(transcript: Any, notes: Notes) -> Iterator[Fields]:
    for entry in transcript["entries"]:
        speaker = entry["speakerDisplayName"] or entry.get("speakerId")
        yield {
            "speaker": speaker,
            "text": entry["text"],
            "start": entry["startOffset"],
            "end": entry["endOffset"],
        }


def _meet(transcript: Any, notes: Notes) -> Iterator[Fields]:
    for entry in transcript["transcriptEntries"]:
        speaker = entry["participant"].rpartition("/")[2]
        yield {"speaker": speaker, "text": entry.get("text"), "timestamp": entry.get("startTime")}


def _chatgpt(conversation: Any, notes: Notes) -> Iterator[Fields]:
    """Messages form a tree, since any can be edited. The conversation is the branch that was shown last."""
    unvisited, branch = dict(conversation["mapping"]), []
    key = conversation.get("current_node") or next(reversed(unvisited), None)
    while node := unvisited.pop(key, None):
        branch.append(node.get("message"))
        key = node.get("parent")
    notes.count(
        "Messages that were edited or regenerated away, skipped",
        number=sum(bool(n.get("message")) for n in unvisited.values()),
    )
    for message in filter(None, reversed(branch)):
        role, content = message["author"]["role"], message["content"]
        is_shown = message.get("recipient", "all") == "all" and "parts" in content
        if role not in ("user", "assistant") or not is_shown:
            notes.count("System and tool messages, skipped")
            continue
        parts = (part if isinstance(part, str) else part.get("text") for part in content["parts"] if part)
        name = conversation.get("conversation_id") or conversation.get("id") or conversation.get("title")
        yield {"dialogue_id": name, "speaker": role, "text": " ".join(filter(None, parts))}


ADAPTERS = [
    json_adapter("a Zendesk export", _is_zendesk, _zendesk),
    json_adapter(
        "an Intercom export",
        lambda value: has(value) and has(value.get("conversation_parts"), "conversation_parts"),
        _intercom,
    ),
    json_adapter(
        "a Messenger or Instagram export",
        lambda thread: (
            has(message := first(thread, "messages"), "sender_name", "timestamp_ms")
            or (has(message, "senderName", "timestamp") and "threadName" in thread)
        ),
        _messenger,
    ),
    json_adapter(
        "a Slack export",
        lambda messages: has(one := first(messages), "ts") and one.get("type") == "message",
        _slack,
    ),
    json_adapter(
        "a Telegram export",
        _is_telegram,
        _telegram,
    ),
    json_adapter("a Discord export", lambda export: has(export, "guild", "channel", "messages"), _discord),
    json_adapter(
        "a Teams transcript",
        lambda value: has(first(value, "entries"), "speakerDisplayName", "startOffset"),
        _teams,
    ),
    json_adapter(
        "a Meet transcript", lambda value: has(first(value, "transcriptEntries"), "participant"), _meet
    ),
    json_adapter(
        "a ChatGPT export",
        lambda value: (
            has(value, "mapping")
            and has(value["mapping"])
            and not value.keys().isdisjoint(("current_node", "title"))
        ),
        _chatgpt,
    ),
]
