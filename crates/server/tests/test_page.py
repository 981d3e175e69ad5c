"""The chat page in headless Chromium, which must be on PATH."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from launch import ANSWER, KEY, MODELS, SKY, THINKING_TEMPLATE, serve
from playwright.sync_api import expect, sync_playwright

CODE = 'print("<b>")\n'
MARKDOWN = (
    f"**Bold** <img src=/a onerror=alert(1)> ![cat](http://127.0.0.1:1/cat.png) [x](javascript:alert(1))\n\n"
    f"```python\n{CODE}```\n\n<script>alert(1)</script>"
)


def saying(text: str) -> str:
    """A preset's line that makes the tiny model say just this."""
    escaped = "".join(f"\\x{ord(character):02X}" for character in text)
    return f'grammar = root ::= "{escaped}"'


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (folder / "thinking.jinja").write_text(THINKING_TEMPLATE)
        presets = [
            f"[*]\nmodel = {MODELS / 'chat.gguf'}\n[chat]\nc = 512",
            "[endless]\nc = 100000\nregex = (a ){99999}",
            f"[markdown]\n{saying(MARKDOWN)}",
            f"[thinker]\nchat-template-file = {folder / 'thinking.jinja'}\nreasoning-budget = 4\n{saying('Yes')}",
        ]
        (folder / "presets.ini").write_text("\n".join(presets))
        cls.url = serve(cls, "--models-preset", folder / "presets.ini")
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        cls.browser = cls.enterClassContext(sync_playwright()).chromium.launch(executable_path=chromium)
        cls.addClassCleanup(cls.browser.close)

    def open(self, model="chat", **device):
        context = self.enterContext(
            self.browser.new_context(permissions=["clipboard-read", "clipboard-write"], **device)
        )
        page, self.requests, faults = context.new_page(), [], []
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        self.addCleanup(lambda: self.assertEqual(faults, []))
        page.goto(self.url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type(KEY)
        page.keyboard.press("Enter")
        page.get_by_label("Model", exact=True).select_option(model)
        return page

    def say(self, page, text):
        page.get_by_label("Message", exact=True).fill(text)
        page.get_by_label("Message", exact=True).press("Enter")

    def test_a_chat_is_streamed_edited_regenerated_and_kept(self) -> None:
        page = self.open()
        replies = page.locator(".assistant .text")
        self.say(page, "My name is Ada.")
        expect(page.locator(".speed")).to_contain_text("tokens/s")
        self.say(page, "What is my name?")
        expect(replies).to_have_text(["Nice to meet you.", "Your name is Ada."])
        with page.expect_request("**/chat/completions") as again:
            page.get_by_label("Regenerate").last.press("Enter")
        self.assertEqual(len(again.value.post_data_json["messages"]), 3)
        expect(page.get_by_label("Regenerate").last).to_be_visible()

        page.get_by_label("Edit", exact=True).first.press("Enter")
        page.get_by_label("Edited message").fill(SKY)
        page.keyboard.press("Enter")
        expect(replies).to_have_text([ANSWER])
        page.reload()
        expect(replies).to_have_text([ANSWER])
        expect(page.locator(".entry .title")).to_have_text([SKY, "My name is Ada."])
        page.get_by_role("button", name="My name is Ada.", exact=True).click()
        expect(replies).to_have_text(["Nice to meet you.", "Your name is Ada."])

        page.on("dialog", lambda question: question.accept())
        page.get_by_label("Delete “My name is Ada.”").press("Enter")
        expect(page.locator(".entry .title")).to_have_text([SKY])
        expect(replies).to_have_count(0)

    def test_escape_stops_a_reply_and_keeps_its_start(self) -> None:
        page = self.open("endless")
        self.say(page, SKY)
        expect(page.locator(".assistant .text")).to_contain_text("a a a")
        page.keyboard.press("Escape")
        expect(page.get_by_label("Send")).to_be_visible()
        slots = (page.request.get(f"{self.url}/slots?model=endless", headers={"X-Api-Key": KEY}) for _ in range(500))
        self.assertIn(False, (answer.json()[0]["is_processing"] for answer in slots))
        page.reload()
        expect(page.locator(".assistant .text")).to_contain_text("a a a")

    def test_markdown_runs_nothing_and_fetches_nothing(self) -> None:
        page = self.open("markdown")
        self.say(page, "<img src=/b onerror=alert(1)>")
        expect(page.locator(".assistant .text")).to_contain_text("<script>alert(1)</script>")
        expect(page.locator(".text strong")).to_have_text("Bold")
        expect(page.locator("#turns :is(img, script), #conversations img")).to_have_count(0)
        expect(page.locator("#turns a")).to_have_text(["cat"])
        page.get_by_label("Copy code").first.click()
        self.assertEqual(page.evaluate("navigator.clipboard.readText()"), CODE)
        paths = {request.url.removeprefix(self.url).split("?")[0] for request in self.requests}
        self.assertEqual(
            {path for path in paths if not path.startswith("/page/")},
            {"/", "/v1/models", "/props", "/v1/chat/completions", "/markdown"},
        )

    def test_reasoning_is_folded(self) -> None:
        page = self.open("thinker")
        self.say(page, SKY)
        expect(page.locator(".assistant .text")).to_have_text("Yes")
        expect(page.locator(".reasoning .plain")).to_be_hidden()
        page.get_by_text("Reasoning", exact=True).press("Enter")
        expect(page.locator(".reasoning .plain")).to_have_text(re.compile(r"\S"))

    def test_settings_reach_the_request_and_a_refusal_is_shown(self) -> None:
        page = self.open(color_scheme="light")
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("System prompt").fill("z " * 999)
        page.get_by_label("Temperature").fill("0.25")
        page.get_by_label("Theme").select_option("dark")
        page.keyboard.press("Escape")
        page.reload()
        self.assertNotEqual(page.evaluate(background), light)
        expect(page.get_by_label("Model", exact=True)).to_have_value("chat")
        self.say(page, SKY)
        expect(page.locator(".fault")).to_contain_text("exceeds the available context size")
        self.assertEqual([it.post_data_json["temperature"] for it in self.requests if it.method == "POST"], [0.25])

    def test_on_a_phone(self) -> None:
        page = self.open("markdown", viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
        page.get_by_label("Message", exact=True).fill(SKY)
        page.get_by_label("Send").tap()
        expect(page.locator(".code").last).to_contain_text("</script>")
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 360)
        expect(page.get_by_role("button", name="New chat")).to_be_hidden()
        page.get_by_role("button", name="Conversations").tap()
        page.get_by_role("button", name="New chat").tap()
        expect(page.locator("#welcome")).to_be_visible()
