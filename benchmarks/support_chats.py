"""The MAIA-DQE customer-support chats (Mendonça et al. 2023), which the starter model never trains on."""

import json
from pathlib import Path
from typing import Any

UNHAPPY = {3, 5, 6}  # disappointment, frustration and anger


def read_chats(folder: Path, original: bool = False) -> list[dict[str, Any]]:
    """The chats in English, or with `original` in the customer's language, which `language` names.

    A customer's turn is `unhappy` if any of its sentences is.
    """
    chats = []
    for path in sorted(Path(folder).glob("*.json")):
        for chat in json.loads(path.read_text(encoding="utf-8")):
            turns = []
            for turn in chat["turns"]:
                is_customer = turn["floor"] == "inbound"
                text = " ".join(turn["text_src" if is_customer == original else "text_mt"])
                own = {"unhappy": bool(UNHAPPY.intersection(turn["Emotion"]))} if is_customer else {}
                turns.append({"speaker": "customer" if is_customer else "agent", "text": text, **own})
            chats.append({"dialogue_id": chat["id"], "language": path.name[:2], "turns": turns})
    return chats
