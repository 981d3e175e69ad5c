"""The official `openai` package, which checks each answer against its own types."""

import json
import unittest
from typing import Literal

import openai
import openapi_spec_validator
from launch import ANSWER, KEY, MODELS, SKY, THINKING_TEMPLATE, serve
from pydantic import BaseModel

QUESTION = [{"role": "user", "content": SKY}]


class Place(BaseModel):
    city: Literal["Köln", "Paris"]


class Trip(BaseModel):
    start: Place
    returns: bool


def connect(tests, *flags, strict=True) -> openai.OpenAI:
    url = f"{serve(tests, *flags)}/v1"
    return tests.enterClassContext(
        openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=strict)
    )


class Completions(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.client = connect(cls, MODELS / "chat.gguf", "-c", "2048")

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
            self.client.completions.create(model="any", prompt="z " * 2999, stream=True)

    def test_schema(self) -> None:
        reply = self.client.chat.completions.parse(model="any", messages=QUESTION, response_format=Trip)
        self.assertIsInstance(reply.choices[0].message.parsed, Trip)

    def test_a_streamed_call_and_its_result(self) -> None:
        request = {"model": "any", "tools": [openai.pydantic_function_tool(Place)], "parallel_tool_calls": False}
        with self.client.chat.completions.stream(messages=QUESTION, tool_choice="required", **request) as stream:
            [choice] = stream.get_final_completion().choices
        [call] = choice.message.tool_calls
        self.assertEqual((choice.finish_reason, call.function.name), ("tool_calls", "Place"))
        self.assertIsInstance(call.function.parsed_arguments, Place)
        history = [*QUESTION, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Rain"}]
        reply = self.client.chat.completions.create(messages=history, max_tokens=3, **request)
        self.assertIsNone(reply.choices[0].message.tool_calls)

    def test_openapi(self) -> None:
        document = self.client.get(str(self.client.base_url.join("/openapi.json")), cast_to=object)
        self.assertEqual(list(openapi_spec_validator.OpenAPIV31SpecValidator(document).iter_errors()), [])


class Responses(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.client = connect(cls, MODELS / "chat.gguf", "-c", "2048")
        cls.thinker = connect(
            cls, MODELS / "chat.gguf", "--chat-template", THINKING_TEMPLATE, "--reasoning-budget", "4"
        )

    def test_text(self) -> None:
        self.assertEqual(self.client.responses.create(model="any", input=SKY).output_text, ANSWER)
        with self.client.responses.stream(model="any", input=QUESTION) as stream:
            events = list(stream)
        self.assertEqual("".join(it.delta for it in events if it.type == "response.output_text.delta"), ANSWER)
        self.assertEqual([it.sequence_number for it in events], list(range(len(events))))
        self.assertEqual((events[-1].type, events[-1].response.output_text), ("response.completed", ANSWER))

    def test_cut_short(self) -> None:
        reply = self.client.responses.create(model="any", input=SKY, max_output_tokens=2)
        self.assertEqual((reply.status, reply.incomplete_details.reason), ("incomplete", "max_output_tokens"))

    def test_reasoning_and_a_schema(self) -> None:
        with self.thinker.responses.stream(model="any", input=SKY, text_format=Trip) as stream:
            reply = stream.get_final_response()
        self.assertEqual([item.type for item in reply.output], ["reasoning", "message"])
        self.assertIsInstance(reply.output_parsed, Trip)
        self.assertGreater(reply.usage.output_tokens_details.reasoning_tokens, 0)

    def test_a_streamed_call_and_its_result(self) -> None:
        tools = [{"type": "function", "name": "visit", "parameters": Place.model_json_schema(), "strict": True}]
        named = {"type": "function", "name": "visit"}
        with self.client.responses.stream(model="any", input=SKY, tools=tools, tool_choice=named) as stream:
            deltas = [it.delta for it in stream if it.type == "response.function_call_arguments.delta"]
            [call] = stream.get_final_response().output
        self.assertEqual(Place.model_validate_json("".join(deltas)), Place.model_validate_json(call.arguments))
        history = [*QUESTION, call, {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}]
        reply = self.client.responses.create(model="any", input=history, tools=tools, max_output_tokens=3)
        self.assertGreater(reply.usage.input_tokens_details.cached_tokens, 100)


class Embeddings(unittest.TestCase):
    def test_base64_and_floats(self) -> None:
        # The package's own types call base64 invalid before it decodes it.
        client = connect(type(self), MODELS / "embedder.gguf", strict=False)
        expected = json.loads((MODELS / "encoders.json").read_text())
        for encoding in [openai.omit, "float"]:
            reply = client.embeddings.create(model="any", input=expected["texts"], encoding_format=encoding)
            for entry, vector in zip(reply.data, expected["vectors"], strict=True):
                self.assertGreater(sum(a * b for a, b in zip(entry.embedding, vector, strict=True)), 0.99999)
