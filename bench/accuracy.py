"""Mean KL divergence from the BF16 model, as llama.cpp computes that model."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from bench.models import ModelFile, Models
from bench.process import Argument, BenchError, output
from bench.table import Table, ratio

CHUNK_TOKENS = 512
SHORTEST_PARAGRAPH = 120


@dataclass
class Accuracy:
    models: Models
    vicugna: Path
    threads: int
    chunks: int
    scratch: Path
    text: Path | None
    known: dict[tuple[Argument, ...], float] = field(default_factory=dict)

    def report_kernels(self, files: list[ModelFile]) -> None:
        table = Table("KL divergence from BF16, on the same file", "Model", "Vicugna", "llama.cpp", "To llama.cpp")
        for file in files:
            model = self.models.get(file)
            both = self.divergence(file, model, self.vicugna, "perplexity"), self.peer_divergence(file, model)
            table.row(str(file), *(f"{value:.6f}" for value in both), ratio(*both))

    def report_quantizer(self, files: list[ModelFile]) -> None:
        title = "KL divergence from BF16 by quantiser, both files run by llama.cpp"
        table = Table(title, "Model", "vicugna quantize", "llama-quantize", "To llama-quantize", "Ratio of sizes")
        for file in files:
            ours, theirs = self.scratch / f"{file.model}-{file.recipe}.gguf", self.models.get(file)
            output(self.vicugna, "quantize", self.models.get(file.original()), ours, file.recipe)
            both = self.peer_divergence(file, ours), self.peer_divergence(file, theirs)
            sizes = ratio(ours.stat().st_size, theirs.stat().st_size)
            table.row(str(file), *(f"{value:.6f}" for value in both), ratio(*both), sizes)
            ours.unlink()

    def peer_divergence(self, file: ModelFile, model: Path) -> float:
        return self.divergence(file, model, self.models.llama.tool("llama-perplexity"))

    def divergence(self, file: ModelFile, model: Path, *program: Argument) -> float:
        command = (*program, "-m", model, *self.flags(self.base(file)), "--kl-divergence")
        if command not in self.known:
            found = re.search(r"^Mean\s+KLD:\s+(-?[\d.]+)", output(*command), re.MULTILINE)
            if not found:
                raise BenchError(f"{program[0]} printed no mean KL divergence for {model}")
            self.known[command] = float(found[1])
        return self.known[command]

    def base(self, file: ModelFile) -> Path:
        """The file of tokens and log-probabilities that both engines are compared with."""
        base = self.scratch / f"{file.model}.kld"
        if not base.exists():
            llama, model, text = self.models.llama, self.models.get(file.original()), self.text
            if text is None:
                text = self.scratch / "prose.txt"
                text.write_text(prose(llama.source()), "utf-8")
            output(llama.tool("llama-perplexity"), "-m", model, "-f", text, "--chunks", self.chunks, *self.flags(base))
        return base

    def flags(self, base: Path) -> list[Argument]:
        return ["-t", self.threads, "-c", CHUNK_TOKENS, "--kl-divergence-base", base]


def prose(source: Path) -> str:
    """The plain paragraphs of llama.cpp's manual (MIT licence): no code, tables, lists or links."""
    pages = (page.read_text("utf-8") for page in sorted((source / "docs").rglob("*.md")))
    paragraphs = (part for page in pages for part in re.sub(r"(?s)```.*?```", "", page).split("\n\n"))
    plain = (part for part in paragraphs if part[:1].isalpha() and not re.search(r"[|<]|\]\(|\n\s*[-*#]", part))
    return "\n\n".join(dict.fromkeys(part for part in plain if len(part) >= SHORTEST_PARAGRAPH))
