"""The logs of language models' APIs: which messages are turns, and where the reply is kept."""

from typing import Any

from erc.inputs.cells import is_blank, parse_text

ASSISTANTS = ("assistant", "model", "gpt")
_NOT_SPOKEN = ("system", "developer", "tool", "function", "ipython", "observation", "function_call")
_ENVELOPE = ("choices", "response", "request", "body", "output")


def role_of(record: dict[str, Any], in_log: bool = False) -> str | None:
    """A message's role. Unless it is known to be `in_log`, it must have the keys of a chat message."""
    if "role" in record:
        is_message = in_log or "content" in record or "tool_calls" in record or "function_call" in record
        return str(record["role"]) if is_message and not is_blank(record["role"]) else None
    if "type" in record and ("call_id" in record or record["type"] == "reasoning"):  # OpenAI's Responses API
        return (
            "tool"
            if "text" not in record and str(record["type"]).endswith(("_call", "_output", "reasoning"))
            else None
        )
    return str(record["from"]) if "from" in record and "value" in record else None


def is_unspoken(record: dict[str, Any], in_log: bool = False) -> bool:
    """Whether this is a system or tool message."""
    if (role := role_of(record, in_log)) is None or role.lower() in _NOT_SPOKEN:
        return role is not None
    content = record.get("content", "")
    if isinstance(content, list):  # It may only call a tool, or bring its result.
        return not parse_text(content) and any(
            "tool" in str(part.get("type")) for part in content if isinstance(part, dict)
        )
    calls = record.get("tool_calls") or record.get("function_call")
    return is_blank(content) and not record.get("text") and (content is None or bool(calls))


def with_reply(log: Any) -> Any:
    """A logged call of a chat API, as its messages followed by the reply. Anything else stays as it is."""
    if not isinstance(log, dict) or log.keys().isdisjoint(_ENVELOPE):
        return log
    response = log.get("response", log)
    choices = _listed(response, "choices", "message")
    reply = [choices[0]["message"]] if choices else _listed(response, "output", "type")
    request = log.get("request", log)
    asked = _listed(request, "messages", "role") or _listed(request, "input", "role")
    if reply and not asked and isinstance(request, dict) and isinstance(request.get("input"), str):
        asked = [{"role": "user", "content": request["input"]}]
    if not (asked or choices):
        return log
    others = {
        key: value for key, value in log.items() if not isinstance(value, dict | list) and key != "input"
    }
    return others | {"messages": asked + reply}


def _listed(part: Any, key: str, field: str) -> list[Any]:
    """The list under `key` in a request or a response, or in its body, if its first item has `field`."""
    for place in (part, part.get("body")) if isinstance(part, dict) else ():
        items = place.get(key) if isinstance(place, dict) else None
        if isinstance(items, list) and items and isinstance(items[0], dict) and field in items[0]:
            return items
    return []
