"""The cases that are requests to each server. None finds its prompt in the cache."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.accuracy import prose
from bench.breadth.cases import SMALL, Bench, Case, seconds
from bench.embedding import sentences
from bench.models import ModelFile
from bench.process import Argument
from bench.servers import call, server
from bench.serving import NOTICE

Body = dict[str, object]
# Its name, its route, and the bodies that are sent at once.
Request = tuple[str, str, list[Body]]

CHATS = "/v1/chat/completions"
FIXED: Body = {"cache_prompt": False, "ignore_eos": True, "max_tokens": 32, "seed": 1}
QUESTION = [{"role": "user", "content": "What should I think about before getting a dog?"}]
PENALTIES: Body = {"repeat_penalty": 1.1, "presence_penalty": 0.5, "top_p": 0.9}


def turns(count: int) -> Body:
    return {"messages": [{"role": ("user", "assistant")[turn % 2], "content": NOTICE} for turn in range(count + 1)]}


def schema(fields: int) -> Body:
    kinds: list[Body] = [{"type": "integer"}, {"enum": ["red", "green"]}, {"type": "string", "maxLength": 20}]
    properties = {f"field_{number}": kinds[number % len(kinds)] for number in range(fields)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def route_cases(bench: Bench) -> Iterator[Case]:
    chat, raw = FIXED | {"messages": QUESTION}, FIXED | {"prompt": "A journey through Norway"}
    text, texts = prose(bench.models.llama.source()), sentences(bench.models.llama.source())
    small: list[Request] = [
        ("Chat Completions", CHATS, [chat]),
        ("Completions", "/v1/completions", [raw]),
        ("Responses", "/v1/responses", [FIXED | {"input": QUESTION, "max_output_tokens": 32}]),
        ("Messages", "/v1/messages", [{"messages": QUESTION, "max_tokens": 32, "temperature": 0}]),
        ("`/completion` with probabilities", "/completion", [raw | {"n_probs": 5}]),
        *((f"{count} clients", CHATS, [chat | {"seed": seed} for seed in range(count)]) for count in [2, 4, 32]),
        ("a schema of 300 fields", CHATS, [chat | {"json_schema": schema(300), "ignore_eos": False}]),
        ("tokenizing 1 MB", "/tokenize", [{"content": (text * 100)[: 1 << 20]}]),
        ("rendering 200 turns", "/apply-template", [turns(200)]),
    ]
    wide: list[Request] = [
        ("penalties and top-p among 248,320 tokens", "/completion", [raw | PENALTIES]),
        ("top-p with no top-k", "/completion", [raw | PENALTIES | {"top_k": 0}]),
    ]
    embedded: list[Request] = [(f"embedding a list of {n}", "/v1/embeddings", [{"input": texts[:n]}]) for n in [1, 200]]
    yield from on_both(bench, SMALL, ["-c", 8192, "-np", 32], small)
    yield from on_both(bench, ModelFile("Qwen3.5-0.8B", "Q4_K_M"), ["-c", 1024, "-np", 1], wide)
    yield from on_both(bench, ModelFile("all-MiniLM-L6-v2", "Q8_0"), ["--embeddings", "-np", 16], embedded)


def on_both(bench: Bench, file: ModelFile, flags: list[Argument], requests: list[Request]) -> Iterator[Case]:
    flags = [*flags, "-m", bench.models.get(file), "-t", bench.threads, "-dev", "none", "--offline"]
    peer = bench.models.llama.tool("llama-server")
    with server(bench.vicugna, "serve", *flags) as ours, server(peer, "-kvu", *flags) as theirs:
        for name, path, bodies in requests:
            sides = [partial(seconds, send, own.port, path, bodies) for own in [ours, theirs]]
            yield Case(f"{name}, {file}", sides[0], sides[1])


def send(port: int, path: str, bodies: list[Body]) -> None:
    with ThreadPoolExecutor(len(bodies)) as pool:
        list(pool.map(partial(call, port, path), bodies))
