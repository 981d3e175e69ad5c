"""Tests the module that Python finds."""

import ctypes
import importlib.util
import json
import math
import os
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import vicugna

FIXTURES = Path(__file__).parents[2] / "models/tests/fixtures"
CHAT = FIXTURES / "chat.gguf"
COMMAND = [sys.executable, "-m", "vicugna"]
ENDLESS = {"ignore_eos": True, "temperature": 5.0}


class ModuleTest(unittest.TestCase):
    def setUp(self):
        self.model = self.enterContext(vicugna.Model(CHAT, device="cpu"))

    def test_a_reply_is_that_of_the_command(self):
        flags = ["-p", "Γεια, 你好", "--seed", "7", "-n", "12", "--ignore-eos"]
        printed = subprocess.run([*COMMAND, "run", CHAT, *flags], capture_output=True, check=True).stdout
        reply = self.model.chat("Γεια, 你好", seed=7, max_tokens=12, ignore_eos=True)
        first = next(reply)
        self.assertEqual(reply.text().strip(), printed.decode().strip())
        self.assertTrue(first and reply.text().startswith(first))
        summary = reply.summary()
        self.assertEqual((summary.finish, summary.seed, summary.reply_tokens), ("length", 7, 12))

    def test_a_schema_holds(self):
        reply = self.model.chat([{"role": "user", "content": "Hi"}], json_schema={"enum": [[1, "是"]]})
        self.assertEqual(json.loads(reply.text()), [1, "是"])

    def test_threads_get_the_replies_that_they_would_get_alone(self):
        def ask(model, seed):
            return model.complete("The sky", seed=seed, max_tokens=20, **ENDLESS).text()

        with vicugna.Model(CHAT, device="cpu", slots=3) as shared, ThreadPoolExecutor(6) as pool:
            together = list(pool.map(ask, [shared] * 6, range(6)))
        self.assertEqual(together, [ask(self.model, seed) for seed in range(6)])
        self.assertGreater(len(set(together)), 1)

    def test_a_reply_outlives_its_models_name(self):
        self.assertEqual(vicugna.Model(CHAT).chat("Hi", regex="yes").text(), "yes")

    def test_ctrl_c_ends_a_wait_that_other_threads_run_beside(self):
        with self.assertWarnsRegex(RuntimeWarning, "trained on 512"):
            model = vicugna.Model(CHAT, device="cpu", context=1 << 17)
        with model:
            hog, queued = model.complete("The sky", **ENDLESS), model.complete("A crab", max_tokens=3, **ENDLESS)
            # The timer needs the GIL.
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            self.assertRaises(KeyboardInterrupt, next, queued)
            hog.close()
            self.assertEqual(queued.summary().reply_tokens, 3)

    def test_vectors_have_length_one(self):
        sky, crab = vicugna.Model(FIXTURES / "embedder.gguf").embed(["A blue sky", "A red crab"])
        self.assertAlmostEqual(math.hypot(*sky), 1, places=5)
        self.assertNotEqual(sky, crab)

    def test_errors_name_their_causes(self):
        cases = {
            "absent.gguf": lambda: vicugna.Model("absent.gguf"),
            "unknown field `temp`": lambda: self.model.chat("Hi", temp=1),
            "max_tokens": lambda: self.model.chat("Hi", max_tokens=-1),
            "only one": lambda: self.model.chat("Hi", regex="a", grammar='root ::= "a"'),
            "list of dicts": lambda: self.model.chat(["Hi"]),
            "cannot embed": lambda: self.model.embed(["Hi"]),
            "has stopped": lambda: (self.model.close(), self.model.chat("Hi").text()),
        }
        for cause, call in cases.items():
            self.assertRaisesRegex(vicugna.Error, cause, call)

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_process_gets_an_error(self):
        if (child := os.fork()) == 0:
            try:
                self.model.chat("Hi")
            except vicugna.Error:
                os._exit(0)
            os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    @unittest.skipUnless(sys.platform == "linux" and importlib.util.find_spec("nvidia"), "needs an extra for CUDA")
    def test_nvrtc_is_found_by_name(self):
        loaded = [line.split("/")[-1].strip() for line in Path("/proc/self/maps").read_text().splitlines()]
        name = next(name for name in loaded if name.startswith("libnvrtc.so."))
        self.assertTrue(ctypes.CDLL(name).nvrtcVersion)

    def test_the_command_reports_wrong_usage(self):
        result = subprocess.run([*COMMAND, "run", "--nothing"], capture_output=True, text=True)
        self.assertEqual(result.returncode, 2)
        self.assertIn("--nothing", result.stderr)
