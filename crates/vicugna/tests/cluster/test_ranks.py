"""One model over several ranks, as `mpiexec` starts them."""

import json
import os
import random
import signal
import subprocess
import tempfile
import unittest
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.random_weights import add_vocabulary
from clients import BINARY, MODELS, VARIABLES, call, events, logged, request, running
from gguf import GGUFReader, GGUFWriter

CHAT = MODELS / "chat.gguf"
SKY = ["-p", "Why is the sky blue?", "--temp", "0"]
ANSWER = "The sky is blue because air scatters blue light more than red light.\n"
ENDLESS = {"prompt": "Hello", "ignore_eos": True, "stream": True}
# Tells the test which process a rank is.
TELLING = ["sh", "-c", 'echo "rank $PMI_RANK is $$" && exec "$0" "$@"']


def mpiexec(ranks, *words):
    return ["mpiexec", "-n", str(ranks), *words, "-t", "1", "--split-mode", "mpi"]


def finish(command):
    own = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 60}
    return subprocess.run(list(map(str, command)), env=VARIABLES, check=False, **own)


def servable(name, target):
    """A tiny random model with its two layers twice, and a vocabulary."""
    model = GGUFReader(MODELS / f"{name}.gguf")
    family = model.fields["general.architecture"].contents()
    writer = GGUFWriter(target, family)
    for key, field in model.fields.items():
        if key.startswith(f"{family}."):
            value = 4 if key.endswith(".block_count") else field.contents()
            writer.add_key_value(key, value, field.types[0], field.types[-1])
    for tensor in model.tensors:
        for own in {tensor.name, tensor.name.replace("blk.0.", "blk.2.").replace("blk.1.", "blk.3.")}:
            writer.add_tensor(own, tensor.data, raw_dtype=tensor.tensor_type)
        if tensor.name == "token_embd.weight":
            add_vocabulary(writer, int(tensor.shape[1]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def replies(prompts, clients):
    def ask(prompt):
        body = {"prompt": prompt, "n_predict": 24, "seed": len(prompt), "n_probs": 5, "ignore_eos": True}
        return call("/completion", body | {"temperature": len(prompt) % 2})

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(ask, prompts))


class Ranks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_two_and_three_ranks_give_the_bits_of_one_process(self):
        dice = random.Random(1)
        start = [dice.randrange(3, 9) for _ in range(70)]
        prompts = [start + [dice.randrange(3, 9) for _ in range(length)] for length in range(1, 120, 9)]
        for name in ["llama", "qwen3moe", "qwen35moe"]:
            serve = [BINARY, "serve", servable(name, self.folder / f"{name}.gguf"), "-c", "256", "-np", "6"]
            with running(*serve, "--spec-type", "none"):
                expected = [reply["completion_probabilities"] for reply in replies(prompts, 1)]
            for ranks in [2, 3]:
                with self.subTest(name=name, ranks=ranks), running(*mpiexec(ranks, *serve)) as job:
                    got = replies(prompts, 1) + replies(prompts, 5)
                    self.assertEqual([reply["completion_probabilities"] for reply in got], 2 * expected)
                    self.assertTrue(any(reply["timings"]["cache_n"] for reply in got))
                    self.assertTrue(any(reply["timings"].get("draft_n") for reply in got))
                    self.assertEqual([own[-2] for own in call("/props")["devices"]], list(map(str, range(ranks))))
                self.assertEqual(job.returncode, 0, job.log)

    def test_run_and_bench_print_once(self):
        outcome = finish(["env", "UCX_TLS=tcp", "MPIR_CVAR_NOLOCAL=1", *mpiexec(2, BINARY, "run", CHAT, *SKY)])
        self.assertEqual((outcome.returncode, outcome.stdout), (0, ANSWER), outcome.stderr)
        outcome = finish(mpiexec(2, BINARY, "bench", CHAT, "-p", "90", "-n", "4", "-ub", "16,512", "-o", "json"))
        self.assertEqual((outcome.returncode, len(json.loads(outcome.stdout))), (0, 4), outcome.stderr)

    def test_unlike_ranks_refuse_to_start(self):
        model, build = self.folder / "model.gguf", self.folder / "vicugna"
        model.write_bytes(CHAT.read_bytes()[:-100] + b"\1" + CHAT.read_bytes()[-99:])
        name = json.loads(finish([BINARY, "bench", CHAT, "-p", "1", "-n", "0", "-o", "json"]).stdout)[0]["build_commit"]
        build.write_bytes(BINARY.read_bytes().replace(name.encode(), name.upper().encode()))
        build.chmod(0o755)
        cases = {
            "other model files": [BINARY, "run", model],
            "another build": [build, "run", CHAT],
            "other flags": [BINARY, "run", CHAT, "-ctk", "q8_0"],
            "rank 1 has stopped": [BINARY, "run", "./absent.gguf"],
        }
        for reason, second in cases.items():
            outcome = finish([*mpiexec(1, BINARY, "run", CHAT, *SKY), ":", *mpiexec(1, *second)[1:]])
            self.assertEqual((outcome.returncode, outcome.stdout), (1, ""), outcome.stderr)
            self.assertIn(reason, outcome.stderr)
        self.assertIn("layers for 5 ranks", finish(mpiexec(5, BINARY, "run", CHAT, *SKY)).stderr)

    def test_a_lost_rank_ends_open_requests_with_an_error(self):
        command = mpiexec(2, *TELLING, BINARY, "serve", CHAT, "-c", "200000")
        with (
            running(*command) as job,
            request("/completion", ENDLESS) as first,
            request("/completion", ENDLESS) as second,
        ):
            [rank] = logged(job, r"rank 1 is (\d+)")
            os.kill(int(rank), signal.SIGSTOP)
            for stream in [first, second]:
                self.assertIn("rank 1 does not answer", events(stream)[-1]["error"]["message"])
            self.assertRaisesRegex(urllib.error.HTTPError, "503", call, "/livez")
            os.kill(int(rank), signal.SIGKILL)
        with running(*command) as job, request("/completion", ENDLESS) as stream:
            os.kill(int(logged(job, r"rank 1 is (\d+)")[0]), signal.SIGKILL)
            self.assertRaises(Exception, stream.read)  # noqa: B017
            self.assertNotEqual(job.wait(10), 0)
