"""The official `openai` package against the built binary: `cargo build`, then run this file."""

import re
import subprocess
import unittest
from pathlib import Path

import openai

ROOT = Path(__file__).parents[3]
QUESTION = [{"role": "user", "content": "Why is the sky blue?"}]
ANSWER = "The sky is blue because air scatters blue light more than red light."


class OpenAi(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        model = ROOT / "crates/models/tests/fixtures/chat.gguf"
        command = [ROOT / "target/debug/vicugna", "serve", model, "--port", "0", "--temp", "0", "--api-key", "key"]
        server = cls.enterClassContext(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        cls.addClassCleanup(server.terminate)
        url = re.search(r"http://[\d.:]+", server.stderr.readline() + server.stderr.readline())[0]
        cls.client = cls.enterClassContext(
            openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0, _strict_response_validation=True)
        )

    def test_models(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["chat.gguf"])

    def test_chat(self) -> None:
        reply = self.client.chat.completions.create(model="any", messages=QUESTION, n=2, logprobs=True, top_logprobs=3)
        self.assertEqual([(it.message.content, it.finish_reason) for it in reply.choices], [(ANSWER, "stop")] * 2)
        entries = reply.choices[0].logprobs.content
        self.assertEqual("".join(entry.token for entry in entries), ANSWER)
        self.assertEqual({len(entry.top_logprobs) for entry in entries}, {3})

    def test_streamed_chat(self) -> None:
        options = {"include_usage": True}
        with self.client.chat.completions.stream(model="any", messages=QUESTION, stream_options=options) as stream:
            reply = stream.get_final_completion()
        self.assertEqual((reply.choices[0].message.role, reply.choices[0].message.content), ("assistant", ANSWER))
        self.assertEqual(reply.usage.total_tokens, reply.usage.prompt_tokens + reply.usage.completion_tokens)

    def test_completion(self) -> None:
        prompt = "<|im_start|>user\nCount to ten.<|im_end|>\n<|im_start|>assistant\n1, 2,"
        [choice] = self.client.completions.create(model="any", prompt=prompt, stop=", 5", logprobs=1).choices
        self.assertEqual((choice.text, choice.finish_reason), (" 3, 4", "stop"))
        self.assertEqual([max(it.values()) for it in choice.logprobs.top_logprobs], choice.logprobs.token_logprobs)

    def test_errors(self) -> None:
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()
        with self.assertRaisesRegex(openai.BadRequestError, "exceeds the available context size"):
            self.client.completions.create(model="any", prompt="z " * 999, stream=True)


if __name__ == "__main__":
    unittest.main()
