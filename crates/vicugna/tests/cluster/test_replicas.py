"""Workers behind smg, as `deploy/replicas` starts them."""

import os
import random
import signal
import time
import unittest
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from clients import MODELS, ROOT, call, events, logged, request, running

CHATS = "/v1/chat/completions"
WORDS = ["sky", "blue", "crab", "red", "light", "air", "why", "more", "than", "hello"]
CLIENTS, TOKENS = 6, 400


def streamed(seed):
    """Whether the reply came whole, and when it was asked for."""
    body = {"model": "tiny", "prompt": f"{seed} " * 9, "max_tokens": TOKENS, "ignore_eos": True, "stream": True}
    asked = time.monotonic()
    try:
        with request("/v1/completions", body | {"stream_options": {"include_usage": True}}) as response:
            return events(response)[-1]["usage"]["completion_tokens"] == TOKENS, asked
    except (OSError, HTTPException, LookupError, TypeError):
        return False, asked


class Replicas(unittest.TestCase):
    def setUp(self):
        command = [ROOT / "deploy/replicas", 3, MODELS / "chat.gguf", "--alias", "tiny", "-c", 4096]
        self.job = self.enterContext(running(*command, ready="/readiness"))
        self.workers = [int(worker) for worker in logged(self.job, r"worker (\d+) is at")]

    def test_chats_stay_with_their_cache_and_the_admin_routes_are_closed(self):
        def chat(seed):
            dice, messages, known, hits = random.Random(seed), [], 0, []
            for _ in range(5):
                messages.append({"role": "user", "content": " ".join(dice.choices(WORDS, k=40))})
                reply = call(CHATS, {"model": "tiny", "messages": messages, "max_tokens": 8})
                hits += [reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= known] if known else []
                known = reply["usage"]["prompt_tokens"]
                messages.append(reply["choices"][0]["message"])
            return hits

        with ThreadPoolExecutor(CLIENTS) as pool:
            hits = [hit for own in pool.map(chat, range(30)) for hit in own]
        print(f"{sum(hits)} of {len(hits)} later turns hit the cache")
        self.assertGreaterEqual(sum(hits) / len(hits), 0.9)
        self.assertRaisesRegex(urllib.error.HTTPError, "401", call, "/workers")

    def under_load(self, sign):
        """The replies that were lost, as the seconds by which they were asked for after the signal."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            replies = pool.map(streamed, range(10 * CLIENTS))
            early = [next(replies) for _ in range(2 * CLIENTS)]
            time.sleep(0.05)
            os.kill(self.workers[1], sign)
            sent = time.monotonic()
            return [asked - sent for is_whole, asked in [*early, *replies] if not is_whole]

    def test_a_stopped_worker_loses_no_request(self):
        self.assertEqual(self.under_load(signal.SIGTERM), [])
        self.assertEqual(len(logged(self.job, "stopping")), 1)

    def test_a_killed_worker_loses_only_its_running_streams(self):
        lost = self.under_load(signal.SIGKILL)
        print(f"{len(lost)} streams were lost")
        self.assertTrue(len(lost) < CLIENTS and all(delay < 0 for delay in lost), lost)
