"""The official `anthropic` package, which checks each answer against its own types."""

import unittest
from typing import Literal

import anthropic
from launch import ANSWER, KEY, MODELS, SKY, THINKING_TEMPLATE, serve
from pydantic import BaseModel

QUESTION = {"model": "any", "max_tokens": 300, "messages": [{"role": "user", "content": SKY}]}


class Place(BaseModel):
    city: Literal["Köln", "Paris"]


TOOLS = [{"name": "visit", "description": "Goes there.", "input_schema": Place.model_json_schema()}]


def connect(tests, *flags) -> anthropic.Anthropic:
    url = serve(tests, MODELS / "chat.gguf", *flags)
    return tests.enterClassContext(
        anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=True)
    )


class Messages(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.client, cls.thinker = connect(cls, "-c", "2048"), connect(cls, "--chat-template", THINKING_TEMPLATE)

    def test_text(self) -> None:
        reply = self.client.messages.create(**QUESTION)
        self.assertEqual((reply.content[0].text, reply.stop_reason), (ANSWER, "end_turn"))
        counted = self.client.messages.count_tokens(model="any", messages=QUESTION["messages"]).input_tokens
        self.assertEqual(reply.usage.input_tokens + reply.usage.cache_read_input_tokens, counted)

    def test_a_stream_with_a_stop(self) -> None:
        with self.client.messages.stream(**QUESTION, stop_sequences=[" because"]) as stream:
            self.assertEqual("".join(stream.text_stream), "The sky is blue")
            reply = stream.get_final_message()
        self.assertEqual((reply.stop_reason, reply.stop_sequence), ("stop_sequence", " because"))

    def test_thinking_and_a_schema(self) -> None:
        thinking, shaped = (
            {"type": "enabled", "budget_tokens": 4},
            {"type": "json_schema", "schema": Place.model_json_schema()},
        )
        with self.thinker.messages.stream(**QUESTION, thinking=thinking, output_config={"format": shaped}) as stream:
            thought, answer = stream.get_final_message().content
        self.assertTrue(thought.thinking)
        self.assertIn(Place.model_validate_json(answer.text).city, ["Köln", "Paris"])

    def test_a_call_whole_and_streamed_and_its_result(self) -> None:
        request = QUESTION | {"tools": TOOLS, "tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
        whole = self.client.messages.create(**request)
        with self.client.messages.stream(**request) as stream:
            streamed = stream.get_final_message()
        [call] = streamed.content
        self.assertEqual((streamed.stop_reason, call.name, call.input), ("tool_use", "visit", whole.content[0].input))
        Place.model_validate(call.input)

        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "Rain"}]}
        history = [*QUESTION["messages"], {"role": "assistant", "content": streamed.content}, result]
        reply = self.client.messages.create(model="any", max_tokens=3, messages=history, tools=TOOLS)
        self.assertGreater(reply.usage.cache_read_input_tokens, 100)

    def test_errors(self) -> None:
        with self.assertRaises(anthropic.AuthenticationError):
            self.client.with_options(api_key="wrong").messages.create(**QUESTION)
        with self.assertRaisesRegex(anthropic.BadRequestError, "exceeds the available context size"):
            self.client.messages.create(**QUESTION, system="z " * 2999, stream=True)
