"""A fitted result as one safetensors file, which stands alone and holds no code."""

import json
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from fde.arrays import Array
from fde.errors import FdeError

T = TypeVar("T")

FORMAT_VERSION = 1
FACTS = "facts.json"


@dataclass
class Stored:
    tensors: dict[str, Array]
    facts: dict[str, Any]

    @classmethod
    def of(cls, **parts: dict[str, Array]) -> "Stored":
        return cls(
            {f"{prefix}.{name}": tensor for prefix, part in parts.items() for name, tensor in part.items()},
            {},
        )

    def __getitem__(self, prefix: str) -> dict[str, Array]:
        return unnest(prefix, self.tensors)


def nest(prefix: str, tensors: dict[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def unnest(prefix: str, tensors: dict[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}


def as_tensor(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def pack(stored: Stored) -> bytes:
    facts = json.dumps(stored.facts | {"format_version": FORMAT_VERSION}).encode()
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in stored.tensors.items()}
    return safetensors.numpy.save(tensors | {FACTS: as_tensor(facts)})


def unpack(data: bytes) -> Stored:
    tensors = safetensors.numpy.load(data)
    facts = json.loads(tensors.pop(FACTS).tobytes())
    if facts["format_version"] > FORMAT_VERSION:
        raise FdeError("newer_format", f"This result has format {facts['format_version']}. Upgrade fde.", 500)
    return Stored(tensors, facts)
