"""Sets up the engines and the models, and then prints the sections that were asked for."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import breadth, cap, download, embedding, engines, growth, launch, ranks, serving, soak
from bench.accuracy import Accuracy
from bench.engines import Test
from bench.llama_cpp import LlamaCpp
from bench.models import Models
from bench.options import DEFAULT_FILES, Options, parse
from bench.process import BenchError
from bench.speed import Case, Race
from bench.vicugna import Vicugna


def main(options: Options) -> None:
    options.cache.mkdir(parents=True, exist_ok=True)
    llama = LlamaCpp(options.llama_cpp) if options.llama_cpp else LlamaCpp.set_up(options.cache, avx2=options.avx2)
    models = Models(options.models_dir or options.cache / "models", llama)
    for file in options.files("files"):
        print(models.get(file))
    # Everything is built before anything is timed.
    if not [models.get(file) for section in DEFAULT_FILES.keys() - {"files"} for file in options.files(section)]:
        return
    vicugna = Vicugna(options.vicugna) if options.vicugna else Vicugna.set_up()
    # The peers are built for the CPU.
    os.environ["LLAMA_ARG_DEVICE"] = "none"
    if options.avx2:
        os.environ["VICUGNA_ISA"] = "avx2"

    report_speed(options, models, vicugna)
    pair = [engines.vicugna(vicugna.command), engines.llama_cpp(llama.tool("llama-bench"))]
    tests = [Test(prompt=options.prompt), Test(decode=options.decode)]
    cap.report(options.files("cap"), models, pair, tests, options.threads, options.rounds)
    if files := options.files("launch"):
        launch.report(files, models, vicugna.command, options.threads, options.rounds)
    serving.report(options.files("serve"), models, vicugna.command, options.threads, options.rounds)
    embedding.report(options.files("embed"), models, vicugna.command, options.threads, options.rounds)
    soak.report(options.files("soak"), models, vicugna.command, options.threads, options.minutes)
    ranks.report(options.files("ranks"), models, vicugna.command, options.rounds)
    growth.report(options.files("growth"), models, vicugna.command, options.threads)
    with TemporaryDirectory(dir=options.cache) as scratch:
        if options.files("breadth"):
            breadth.report(models, vicugna.command, options.threads, options.rounds, Path(scratch))
        download.report(options.files("download"), models, vicugna.command, options.rounds, Path(scratch))
        accuracy = Accuracy(models, vicugna.command, options.threads, options.chunks, Path(scratch), options.text)
        if files := options.files("accuracy"):
            accuracy.report_kernels(files)
        if files := options.files("quantize"):
            accuracy.report_quantizer(files)


def report_speed(options: Options, models: Models, vicugna: Vicugna) -> None:
    tests = {
        "prompt": (Test(prompt=options.prompt), options.rounds),
        "decode": (Test(decode=options.decode), options.rounds),
        "depth": (Test(decode=options.decode, depth=options.depth), options.depth_rounds),
    }
    cases = [Case(file, *test) for section, test in tests.items() for file in options.files(section)]
    if not cases:
        return
    limits = vicugna.limits(options.threads)
    print(
        f"Limits with {options.threads} threads and {limits.instruction_set}: "
        f"{limits.int8_gmacs:.0f} G int8 multiply-adds and {limits.read_gbs:.1f} GB read per second."
    )
    peers = [engines.llama_cpp(models.llama.tool("llama-bench"))]
    if options.ik:
        peers.append(engines.ik_llama_cpp(options.ik))
    if options.openvino:
        peers.append(engines.Engine("OpenVINO", (vicugna.command, "bench", "-dev", "openvino:CPU")))
    Race(engines.vicugna(vicugna.command), peers, options.threads, options.all_settings).report(cases, models, limits)


if __name__ == "__main__":
    try:
        main(parse())
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
