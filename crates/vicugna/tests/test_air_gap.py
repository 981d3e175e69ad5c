"""From a private hub to a machine without a network, with the binary, `huggingface_hub` and the system's tools."""

import hashlib
import json
import os
import random
import re
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import unittest
from contextlib import suppress
from pathlib import Path

import trustme
from bench.mock_hub import Hub, running

ROOT = Path(__file__).parents[3]
BINARY = ROOT / "target/debug/vicugna"
MODELS = ROOT / "crates/models/tests/fixtures"
TOKEN = "hf_DoNotPrintMe"
ISOLATE = ["unshare", "--map-root-user", "--net"]

# Runs in the namespace. Only the server is traced, so every connection in the trace would be its own.
SERVE_AND_ASK = """
import json, os, signal, subprocess, sys, urllib.request
server = subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, text=True, start_new_session=True)
next(line for line in server.stderr if "ready" in line)
chat = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "temperature": 0}).encode()
for path, body in [("/", None), ("/js/app.js", None), ("/v1/chat/completions", chat)]:
    print(urllib.request.urlopen(f"http://127.0.0.1:8080{path}", body).read().decode())
os.killpg(server.pid, signal.SIGTERM)
server.wait()
"""


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy for CONNECT, to ports on loopback."""

    def handle(self):
        port = int(self.rfile.readline().split()[1].rsplit(b":")[1])
        while self.rfile.readline().strip():
            pass
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.forward, args=[far, self.connection], daemon=True).start()
            self.forward(self.connection, far)

    def forward(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class AirGap(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ["index.html", "app.js"]:
            (self.folder / name).write_text(f"our {name}")
        self.repositories = {
            "firm/model": {"tiny-BF16.gguf": MODELS / "chat.gguf"},
            "firm/weights": {file.name: file for file in (MODELS / "chat").iterdir()},
            "firm/page": {"index.html": self.folder / "index.html", "js/app.js": self.folder / "app.js"},
        }
        self.hub = self.enterContext(running(Hub(self.repositories, TOKEN)))
        self.addCleanup(lambda: self.assertNotIn("DoNotPrintMe", "".join(self.hub.storage_requests)))

    def variables(self, home="online", **more):
        given = {"HF_ENDPOINT": self.hub.url, "HF_HOME": str(self.folder / home), "HF_TOKEN": f"{TOKEN}\n"}
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), **given, **more}

    def call(self, *command, status=0, **variables):
        done = subprocess.run(
            command,
            env=self.variables(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotRegex(done.stdout + done.stderr, "DoNotPrintMe|Signature")
        return done.stdout if status == 0 else done.stderr

    def python(self, code, **variables):
        return self.call(sys.executable, "-c", f"from huggingface_hub import *\n{code}", **variables).strip()

    def test_pull_export_import_and_run_with_only_loopback(self):
        bundle, names = self.folder / "bundle.tar", ["firm/model:BF16", "firm/weights:Q8_0", "--ui-from", "firm/page"]
        self.hub.rate_limited = 1
        self.call(BINARY, "pull", "-v", *names)
        self.assertTrue(self.hub.storage_requests)
        self.call(BINARY, "export", "--offline", "-o", bundle, *names)
        with tarfile.open(bundle) as tar:
            listed = [
                file["sha256"]
                for item in json.load(tar.extractfile("manifest.json"))["items"]
                for file in item["files"]
            ]
            self.assertCountEqual(
                listed, [hashlib.sha256(tar.extractfile(it).read()).hexdigest() for it in tar.getmembers()[1:]]
            )
        self.assertNotIn(b"DoNotPrintMe", bundle.read_bytes())
        self.call(BINARY, "import", bundle, home="offline")
        held = json.loads(self.call(BINARY, "list", "--json", home="offline"))
        self.assertEqual([it["name"] for it in held], ["firm/model:BF16", "--ui-from firm/page", "firm/weights:Q8_0"])

        if not shutil.which("strace") or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
            self.skipTest("needs strace and network namespaces")
        # A name that would have to be looked up.
        isolated, trace = {"home": "offline", "HF_ENDPOINT": "https://hub.invalid"}, self.folder / "trace"
        inside = [*ISOLATE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        traced = ["strace", "-f", "-A", "-o", trace, "-e", "trace=connect,sendto,sendmmsg,open,openat", BINARY]
        bench = ["bench", "-hf", "firm/model", "-p", "8", "-n", "2", "-r", "1", "-o", "json", "-v"]
        for flags, variable in [(["--offline"], {}), ([], {"LLAMA_ARG_OFFLINE": "1"}), ([], {"HF_HUB_OFFLINE": "1"})]:
            report = json.loads(self.call(*inside, *traced, *bench, *flags, **isolated, **variable))
            self.assertEqual(report[0]["model_sha256"], hashlib.sha256((MODELS / "chat.gguf").read_bytes()).hexdigest())
        self.assertIn(
            "`vicugna pull firm/other`",
            self.call(*inside, *traced, "bench", "--offline", "-hf", "firm/other", status=1, **isolated),
        )
        serve = ["serve", "--offline", "-v", "firm/weights:Q8_0", "--ui-from", "firm/page"]
        answers = self.call(*inside, sys.executable, "-c", SERVE_AND_ASK, *traced, *serve, **isolated)
        self.assertRegex(answers, "our index.html\nour app.js\n.*How can I help you today")
        lookups = r"connect\(|sin6?_port|resolv\.conf|/etc/hosts|nsswitch"
        self.assertEqual(re.findall(lookups, trace.read_text()), [])

        # Without the flag the same trace does show the attempt, and the cached model still starts.
        self.call(*inside, *traced, *bench, **isolated)
        self.assertRegex(trace.read_text(), lookups)

    def test_a_killed_pull_leaves_no_wrong_file(self):
        dice, files, kills = random.Random(1), {}, 0
        for number in (1, 2):
            file = self.folder / f"big-0000{number}-of-00002.gguf"
            file.write_bytes(dice.randbytes(1 << 20))
            files[file.name] = file
        self.repositories["firm/big"], self.hub.pause = files, 0.002
        right = {hashlib.sha256(file.read_bytes()).hexdigest() for file in files.values()}
        cache = self.folder / "online/hub/models--firm--big"
        started = time.monotonic()
        self.call(BINARY, "pull", "firm/big")
        whole = time.monotonic() - started
        while kills < 20:
            shutil.rmtree(cache)
            with subprocess.Popen(
                [BINARY, "pull", "firm/big"], env=self.variables(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as pull:
                time.sleep(dice.uniform(0, whole))
                pull.kill()
            kills += pull.returncode < 0
            for is_complete in (False, True):
                named = [*cache.glob("snapshots/*/*"), *(blob for blob in cache.glob("blobs/*") if not blob.suffix)]
                self.assertLessEqual({hashlib.sha256(file.read_bytes()).hexdigest() for file in named}, right)
                if is_complete:
                    self.assertEqual(len(named), 4)
                else:
                    self.call(BINARY, "pull", "firm/big")

    def test_the_cache_is_shared_with_huggingface_hub_both_ways(self):
        theirs = self.python("print(snapshot_download('firm/weights'))")
        self.assertEqual(self.call(BINARY, "pull", "--offline", "firm/weights").strip(), theirs)
        ours = self.call(BINARY, "pull", "firm/model").strip()
        self.call(BINARY, "export", "--all", "-o", self.folder / "bundle.tar")
        self.call(BINARY, "import", self.folder / "bundle.tar", home="offline")
        downloads = len(self.hub.storage_requests)
        for home in ["online", "offline"]:
            for offline in "10":
                found = self.python(
                    "print(hf_hub_download('firm/model', 'tiny-BF16.gguf'))", home=home, HF_HUB_OFFLINE=offline
                )
                self.assertEqual(found, ours.replace("online", home))
        self.assertEqual(len(self.hub.storage_requests), downloads)
        self.assertIn("freed 0.17 MiB", self.call(BINARY, "rm", "firm/model"))
        scan = self.python("scan = scan_cache_dir(); print([it.repo_id for it in scan.repos], scan.warnings)")
        self.assertEqual(scan, "['firm/weights'] []")

    def test_refusals_say_what_to_do(self):
        self.hub.gated.add("firm/model")
        for name, token, words in [
            ("firm/weights", "", "set HF_TOKEN"),
            ("firm/model", "", "gated"),
            ("firm/model", "hf_DoNotPrintMeEither", "check that your token"),
            ("firm/absent", TOKEN, "the hub has no firm/absent"),
            ("firm/model@v9", TOKEN, "the hub has no firm/model@v9"),
            ("firm/model:Q2_K", TOKEN, "tiny-BF16.gguf"),
        ]:
            self.assertIn(words, self.call(BINARY, "pull", name, status=1, HF_TOKEN=token))

    @unittest.skipUnless(sys.platform == "linux", "other systems have their own stores of certificates")
    def test_a_proxy_and_a_private_authority(self):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(self.folder / "authority.pem")
        hub = self.enterContext(running(Hub(self.repositories, TOKEN), tls))
        proxy = self.enterContext(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel))
        proxy.ports, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        self.addCleanup(proxy.shutdown)

        variables = {"HF_ENDPOINT": hub.url, "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}"}
        self.assertIn("certificate", self.call(BINARY, "pull", "firm/model", status=1, **variables))
        self.call(BINARY, "pull", "firm/model", SSL_CERT_FILE=str(self.folder / "authority.pem"), **variables)
        self.assertEqual(len(set(proxy.ports)), 2)
        self.assertNotIn("DoNotPrintMe", "".join(hub.storage_requests))
