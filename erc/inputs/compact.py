"""Dicts in about half the memory, which a million rows need."""

from typing import Any

_SHAPES, _SHARED_VALUES = 100, 20_000


class Compactor:
    """Its copies are ordinary dicts."""

    def __init__(self) -> None:
        self.shapes: dict[tuple[Any, ...], type] = {}
        self.values: dict[str, str] = {}

    def keys(self, original: dict[Any, Any]) -> Any:
        """The attributes of a class's objects are dicts that store their keys only once (PEP 412)."""
        if (shape := self.shapes.get(names := tuple(original))) is None:
            if len(self.shapes) >= _SHAPES:
                return original
            shape = self.shapes[names] = type("Shape", (), {})
        copy = vars(shape())
        copy.update(original.items())
        return copy

    def keys_and_values(self, original: dict[Any, Any]) -> Any:
        """Names, ids and labels recur, and are stored once too."""
        if len(self.values) > _SHARED_VALUES:
            self.values.clear()
        shared = self.values.setdefault
        return self.keys(
            {name: shared(v, v) if type(v) is str and len(v) < 40 else v for name, v in original.items()}
        )
