"""Needs no engine and no network: python -m unittest bench.test_bench"""

import io
import shutil
import sys
import unittest
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from gguf import GGUFReader

from bench import engines, launch, random_weights
from bench.engines import Engine, Setting
from bench.llama_cpp import LlamaCpp
from bench.models import ModelFile, Models
from bench.process import BenchError
from bench.shapes import SHAPES, Shape
from bench.speed import Case, Race
from bench.vicugna import Limits
from bench.workload import Workload, workload

TINY = Shape("llama", 2, 64, 128, 4, 2, 16, 100, 256, 1e4, 1e-5, tied=False)
# Per layer: Q and O are 64 by 64, K and V 32 by 64, and the three of the MLP 128 by 64.
TINY_MULTIPLY_ADDS = 2 * (2 * 4096 + 2 * 2048 + 3 * 8192)


@dataclass(frozen=True)
class Scripted(Engine):
    """Has a fixed speed for each setting, and logs its launches."""

    speeds: dict[str, float] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)

    def speed(self, model: Path, test: engines.Test, setting: Setting, threads: int) -> float:
        self.log.append(" ".join([self.name, *setting]))
        return self.speeds[" ".join(setting)]


class WithTinyModel(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(TemporaryDirectory()))
        self.model = self.folder / "tiny-F32.gguf"
        self.enterContext(patch.dict(SHAPES, tiny=TINY))
        random_weights.write("tiny", self.model, shutil.copyfile)

    def race(self, test: engines.Test, rounds: int) -> tuple[list[str], list[str]]:
        """The launches in order, and the cells of the row."""
        log: list[str] = []
        ours = Scripted("ours", (), speeds={"": 100}, log=log)
        speeds = {"a": 40.0, "b": 50.0, "b on": 20.0, "b off": 25.0}
        peer = Scripted("peer", (), engines.llama_flags, [("a",), ("b",)], [("on",), ("off",)], speeds, log)
        limits = Limits("none", int8_gmacs=400 * TINY_MULTIPLY_ADDS / 1e9, read_gbs=1)
        cases = [Case(ModelFile("tiny", "F32"), test, rounds)]
        with redirect_stdout(io.StringIO()) as table, redirect_stderr(io.StringIO()):
            Race(ours, [peer], 2, all_settings=False).report(cases, Models(self.folder, LlamaCpp(self.folder)), limits)
        return log, [cell.strip() for cell in table.getvalue().splitlines()[-1].split("|")[2:-1]]

    def test_random_weights_have_the_full_shapes(self) -> None:
        found = [(tensor.name, tensor.data.shape) for tensor in GGUFReader(self.model).tensors]
        self.assertEqual(found, list(TINY.tensors()))

    def test_work_leaves_out_the_embedding_table(self) -> None:
        output_and_norms = 100 * 64 + 5 * 64
        expected = Workload(TINY_MULTIPLY_ADDS, 4 * (TINY_MULTIPLY_ADDS + output_and_norms), kv_bytes=2 * 2 * 32 * 2)
        self.assertEqual(workload(self.model), expected)

    def test_engines_take_turns_and_the_best_setting_counts(self) -> None:
        launches, row = self.race(engines.Test(prompt=512), rounds=2)
        self.assertEqual(launches, ["ours", "peer a", "peer b", "ours", "peer b"])
        self.assertEqual(row, ["pp512", "100.0", "50.0 (`b`)", "2.00x", "25%"])

    def test_depth_tries_both_kinds_of_attention_on_the_better_layout(self) -> None:
        launches, row = self.race(engines.Test(decode=32, depth=4096), rounds=1)
        self.assertEqual(launches, ["ours", "peer a", "peer b", "peer b on", "peer b off"])
        self.assertEqual(row[:4], ["tg32 @ d4096", "100.0", "25.0 (`b off`)", "4.00x"])


class Stopwatch(unittest.TestCase):
    def test_the_peak_is_the_commands_own(self) -> None:
        ours = b"x" * (300 << 20)
        peak = launch.cost(sys.executable, "-c", "print(len(b'x' * (100 << 20)))").peak_bytes
        self.assertTrue(100 << 20 < peak < len(ours), peak)

    def test_a_command_that_fails_or_says_nothing_has_no_time(self) -> None:
        for program in ["print()", "print('x'); raise SystemExit(1)"]:
            with self.assertRaises(BenchError):
                launch.cost(sys.executable, "-c", program)
