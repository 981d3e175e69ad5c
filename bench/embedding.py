"""Embeddings from each server, timed from outside and compared with those of sentence-transformers."""

import importlib
import re
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.models import REPOSITORIES, ModelFile, Models
from bench.process import Argument
from bench.servers import call, server
from bench.table import Table, ratio

SENTENCES = 1000
# Each text needs a slot, and a step takes as many as fit.
PEER_SLOTS = [4, 16, 64]


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int, rounds: int) -> None:
    for file in files:
        texts, flags = sentences(models.llama.source()), ["-m", str(models.get(file)), "-t", str(threads), "--offline"]
        reference = importlib.import_module("sentence_transformers").SentenceTransformer(REPOSITORIES[file.model])
        expected = reference.encode(texts, normalize_embeddings=True)
        peer: list[Argument] = [models.llama.tool("llama-server"), "--embeddings", *flags]
        settings = [
            ["-np", str(slots), "-c", str(512 * slots), "-fa", on] for slots in PEER_SLOTS for on in ["on", "off"]
        ]
        columns = ["Texts in a request", "Vicugna", "llama-server", "To llama-server", "Least cosine", "llama-server's"]
        with ExitStack() as servers:
            commands: list[list[Argument]] = [[vicugna, "serve", *flags], *([*peer, *setting] for setting in settings)]
            ports = [servers.enter_context(server(*command)).port for command in commands]
            table = Table(f"Sentences per second, {file}", *columns)
            for size in [SENTENCES, 32, 1]:
                timed = [[embed(port, texts, size) for port in ports] for _ in range(rounds)]
                ours, *theirs = (statistics.median(speed for speed, _ in own) for own in zip(*timed, strict=True))
                cosines = [f"{(vectors * expected).sum(axis=1).min():.5f}" for _, vectors in timed[0][:2]]
                table.row(str(size), f"{ours:.0f}", f"{max(theirs):.0f}", ratio(ours, max(theirs)), *cosines)


def sentences(tree: Path) -> list[str]:
    """Plain sentences from llama.cpp's manuals."""
    prose = "\n".join(path.read_text("utf-8") for path in sorted(tree.rglob("*.md")))
    found = re.findall(r"(?:^|(?<=\. ))[A-Z][\w ,;:'()-]{20,250}\.(?=\s)", prose, re.MULTILINE | re.ASCII)
    return list(dict.fromkeys(found))[:SENTENCES]


def embed(port: int, texts: list[str], size: int) -> tuple[float, NDArray[np.float64]]:
    start = time.perf_counter()
    replies = [call(port, "/v1/embeddings", {"input": texts[at : at + size]}) for at in range(0, len(texts), size)]
    speed = len(texts) / (time.perf_counter() - start)
    return speed, np.array([entry["embedding"] for reply in replies for entry in reply["data"]])
