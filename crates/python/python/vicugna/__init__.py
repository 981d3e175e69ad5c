"""Runs language models on your own machine.

model = vicugna.Model("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")
for piece in model.chat("Why is the sky blue?"):
    print(piece, end="", flush=True)
"""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, Unpack

from . import _native, _nvrtc
from ._native import Error

__all__ = ["Error", "Model", "Options", "Reply", "Settings", "Summary"]


class Options(TypedDict, total=False):
    """How to load a model. Whatever is left out is chosen for the machine."""

    device: str
    gpu_layers: int
    exact_prompts: bool
    context: int
    threads: int
    slots: int
    chat_template: str


class Settings(TypedDict, total=False):
    """Of one reply. Whatever is left out has the model's default."""

    max_tokens: int
    stop: list[str]
    ignore_eos: bool
    seed: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    presence_penalty: float
    frequency_penalty: float
    json_schema: Mapping[str, object]
    regex: str
    grammar: str
    template_variables: Mapping[str, object]


@dataclass(frozen=True)
class Summary:
    """What came of a reply. The prompt's tokens include the cached ones, and its time the reply's first token."""

    finish: Literal["stop", "length"]
    seed: int
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    prompt_seconds: float
    reply_seconds: float


class Reply:
    """An iterator over the pieces of a reply. Closing or dropping it cancels the rest."""

    def __init__(self, model: _native.Model, stream: _native.Stream) -> None:
        self._model = model
        self._stream = stream
        self._pieces: list[str] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        piece = self._stream.read()
        if piece is None:
            raise StopIteration
        self._pieces.append(piece)
        return piece

    def text(self) -> str:
        """Waits for the end, and returns all of it."""
        for _ in self:
            pass
        return "".join(self._pieces)

    def summary(self) -> Summary:
        """Waits for the end."""
        self.text()
        fields = self._stream.summary()
        if fields is None:
            raise Error("the reply was closed, or has failed")
        finish, seed, (prompt, cached, reply), (prompt_seconds, reply_seconds) = fields
        return Summary(finish, seed, prompt, cached, reply, prompt_seconds, reply_seconds)

    def close(self) -> None:
        self._stream.close()


class Model:
    """A file, a folder or `owner/repo[:quant]`. Threads may share it, and it works on `slots` replies at once.

    It keeps no conversation, only a cache: give it the whole history, and it computes what is new.
    """

    def __init__(self, source: str | os.PathLike[str], **options: Unpack[Options]) -> None:
        _nvrtc.load()
        self._loaded = _native.Model(os.fspath(source), _json(options))
        self._process = os.getpid()
        for warning in self._loaded.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)

    @property
    def _model(self) -> _native.Model:
        # Its threads do not survive a fork, so a request would wait for ever.
        if os.getpid() != self._process:
            raise Error("the model was loaded before a fork; load it in the process that uses it")
        return self._loaded

    @property
    def devices(self) -> list[str]:
        """Those in use, with the GPUs first."""
        return self._model.devices()

    def chat(self, messages: str | Sequence[Mapping[str, object]], **settings: Unpack[Settings]) -> Reply:
        """Starts the assistant's next message. A string is one message from the user."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return Reply(self._model, self._model.chat(_json(list(messages)), _json(settings)))

    def complete(self, prompt: str, **settings: Unpack[Settings]) -> Reply:
        """Continues a text as it is, with no template."""
        return Reply(self._model, self._model.complete(prompt, _json(settings)))

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector of length 1 for each text, from a model that embeds."""
        return self._model.embed(texts)

    def rank(self, query: str, documents: Sequence[str]) -> list[float]:
        """How well each document answers the query, from a model that ranks."""
        return self._model.rank(query, documents)

    def close(self) -> None:
        """Ends all replies with an error, and frees the memory. Dropping the model and its replies frees it too."""
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _json(value: object) -> str:
    return json.dumps(value, allow_nan=False)
