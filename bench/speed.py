"""Prompt and decode speed: the engines take turns, each at its best setting."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bench.engines import Engine, Setting, Test
from bench.models import ModelFile, Models
from bench.process import note
from bench.table import Table, ratio
from bench.vicugna import Limits
from bench.workload import workload


class Case(NamedTuple):
    file: ModelFile
    test: Test
    rounds: int


class Sample(NamedTuple):
    speed: float
    setting: Setting

    def __str__(self) -> str:
        return f"{self.speed:.1f}" + (f" (`{' '.join(self.setting)}`)" if self.setting else "")


@dataclass(frozen=True)
class Race:
    ours: Engine
    peers: list[Engine]
    threads: int
    all_settings: bool

    def report(self, cases: list[Case], models: Models, limits: Limits) -> None:
        engines = [self.ours, *self.peers]
        columns = [f"{engine.name} (setting)" for engine in self.peers]
        table = Table("Tokens per second", "Model", "Test", "Vicugna", *columns, "To best peer", "Of the limit")
        for file, test, rounds in cases:
            model = models.get(file)
            # Reading the file puts it in the page cache, which the first engine would otherwise pay for.
            read_through(model)
            best = [self.fastest(engine, model, test, self.settings(engine, model, test)) for engine in engines]
            for _ in range(rounds - 1):
                for index, engine in enumerate(engines):
                    best[index] = max(best[index], self.fastest(engine, model, test, [best[index].setting]))
            ours, *peers = best
            share = ours.speed / workload(model).top_speed(test, limits)
            table.row(str(file), str(test), *map(str, best), ratio(ours.speed, max(peers).speed), f"{share:.0%}")

    def settings(self, engine: Engine, model: Path, test: Test) -> list[Setting]:
        weights = list(engine.weight_settings)
        if not (self.all_settings or test.depth):
            return weights
        if not self.all_settings and len(weights) > 1:
            # Reaching the depth is slow, and the better layout of the weights does not depend on it.
            weights = [self.fastest(engine, model, replace(test, depth=0), weights).setting]
        return [layout + attention for layout in weights for attention in engine.attention_settings]

    def fastest(self, engine: Engine, model: Path, test: Test, settings: list[Setting]) -> Sample:
        samples = []
        for setting in settings:
            samples.append(Sample(engine.speed(model, test, setting, self.threads), setting))
            note(f"  {model.stem} {test}, {engine.name}: {samples[-1]}")
        return max(samples)


def read_through(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        chunk = bytearray(1 << 20)
        while file.readinto(chunk):
            pass
