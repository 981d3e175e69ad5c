"""Our own programs: the command, and the example that measures the machine."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.process import output, run

MANIFEST = Path(__file__).resolve().parent.parent / "Cargo.toml"


class Limits(NamedTuple):
    instruction_set: str
    int8_gmacs: float
    read_gbs: float


@dataclass(frozen=True)
class Vicugna:
    """A Cargo output folder, such as target/release."""

    build: Path

    @classmethod
    def set_up(cls) -> "Vicugna":
        targets = ["-p", "vicugna", "--bin", "vicugna", "-p", "vicugna-cpu", "--example", "limits"]
        run("cargo", "build", "--manifest-path", MANIFEST, "--release", *targets)
        about = json.loads(output("cargo", "metadata", "--manifest-path", MANIFEST, "--no-deps", "--format-version", 1))
        return cls(Path(about["target_directory"], "release"))

    @property
    def command(self) -> Path:
        return self.build / "vicugna"

    def limits(self, threads: int) -> Limits:
        found = json.loads(output(self.build / "examples" / "limits", threads))
        return Limits(*(found[field] for field in Limits._fields))
