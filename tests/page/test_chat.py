import json
import re
import shutil

import pytest
from playwright.sync_api import expect
from support import models
from support.pages import MARKUP, assert_accessible, assert_waits, button, copied_link, ended, switch
from support.variants import COMPACT_TUNING
from webpack_lora import build

SYSTEM = f"\nBe {MARKUP}"


@pytest.fixture(scope="module")
def site(zoo):
    folder = models.save_peft_adapter(zoo.root / "parts", models.language_model("llama"), zoo.llama, r=8)
    layers = [name for name in models.linear_layers(models.language_model("llama")) if name != "lm_head"]
    spans = [{"start": 0, "end": 3, "alpha": 9}, {"start": 3, "end": 8, "alpha": 9}]
    (folder / "mega_lora_blocks.json").write_text(json.dumps(dict.fromkeys(layers, spans)))
    return build(folder, system=SYSTEM, examples=["Hello"], out=zoo.root / "talk").out


def send(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".user").last).to_have_text(text)
    ended(page)
    return written(page.locator(".turn").last)


def written(place):
    return place.locator(".text").evaluate_all("texts => texts.map((text) => text.dataset.source)")


def saying(delta):
    """A script that has the model write this in place of its first token."""
    return f"""
        const {{ set }} = Object.getOwnPropertyDescriptor(Worker.prototype, "onmessage");
        Object.defineProperty(Worker.prototype, "onmessage", {{ set(receive) {{
          set.call(this, (event) => {{
            const choice = event.data.value?.value?.choices?.[0];
            if (choice?.delta.content) choice.delta = {json.dumps(delta)};
            receive(event);
          }});
        }} }});"""


@pytest.fixture
def replies(shared_browser):
    """What the runtime itself says."""
    script = """async ([tuning, stack, questions, content, options]) => {
      const { load } = await import("/site/assets/webpack-lora.js");
      const model = await load("/site/site.json", { tuning });
      await model.setAdapters(stack);
      const messages = [{ role: "system", content }], answers = [];
      for (const content of questions) {
        messages.push({ role: "user", content });
        answers.push((await Array.fromAsync(model.stream({ messages, maxNewTokens: 6, ...options }))).join(""));
        messages.push({ role: "assistant", content: answers.at(-1) });
      }
      await model.dispose();
      return answers;
    }"""

    def replies(site, stack, questions, system=SYSTEM, **options):
        with shared_browser.serving(site) as browser:
            return browser.evaluate(script, [COMPACT_TUNING, stack, questions, system, options])

    return replies


def test_each_side_of_a_comparison_goes_on_from_its_own_answers(visit, replies, site):
    page, questions = visit(site, "#length=6"), [MARKUP, "and then?"]
    assert page.get_by_label("System prompt").input_value() == SYSTEM
    switch(page, "Compare").check()
    page.get_by_text("2 rank blocks").click()
    page.get_by_label("Strength of parts").fill("2")
    page.get_by_label("Block 2 of parts").fill("0.25")
    adapted, base = map(list, zip(*(send(page, question) for question in questions), strict=True))
    assert adapted == replies(site, {"parts": [2, 0.5]}, questions) != replies(site, {"parts": 2}, questions)
    assert base == replies(site, {}, questions) != adapted
    assert_accessible(page)

    button(page, "New chat").click()
    assert send(page, questions[0]) == [adapted[0], base[0]]
    expect(page.locator(".turn")).to_have_count(1)
    expect(page.get_by_text("Cut off at the limit")).to_have_count(2)

    # The base answers the turn that it missed, and is never given the adapter's answer to it.
    button(page, "New chat").click()
    switch(page, "Compare").uncheck()
    send(page, questions[0])
    switch(page, "Compare").check()
    send(page, questions[1])
    assert written(page) == [adapted[0], base[0], adapted[1], base[1]]


def test_a_link_restores_a_sampled_reply(visit, replies, site):
    page = visit(site)
    for label, value in {"Most tokens": "6", "Temperature": "1.5", "Seed": "4", "System prompt": "One\nTwo"}.items():
        page.get_by_label(label).fill(value)
    answer = send(page, "Hello")
    assert answer == replies(site, {"parts": 1}, ["Hello"], "One\nTwo", temperature=1.5, seed=4)
    # Neither a later turn's new seed nor a draft belongs in the link.
    send(page, "More")
    button(page, "Retry").click()
    ended(page)
    page.get_by_label("Message").fill("A draft")
    other = visit(site, "#" + copied_link(page).partition("#")[2])
    button(other, "Send").click()
    ended(other)
    assert written(other) == answer
    other.reload()
    assert_waits(other)
    assert written(other) == answer and other.get_by_label("Message").input_value() == ""


def test_a_reply_can_be_cancelled_and_a_refused_message_is_kept(visit, site):
    page = visit(site, "#length=1000")
    expect(button(page, "Send")).to_be_enabled()
    button(page, "Hello").click()
    expect(page.locator(".text")).not_to_be_empty()
    page.get_by_label("Message").fill("Too soon")
    page.keyboard.press("Enter")
    button(page, "Cancel").click()
    ended(page, "Cancelled")
    expect(page.get_by_label("Message")).to_have_value("Too soon")
    expect(page.get_by_text("Cut off: it was cancelled.")).to_be_visible()

    page.get_by_label("Message").fill("z" * 3000)
    button(page, "Send").click()
    expect(page.get_by_text("limit is 2048")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("z" * 3000)
    expect(page.locator(".turn")).to_have_count(1)


def test_markdown_is_shown_and_html_stays_text_and_thinking_is_folded(visit, site):
    links = "[a](javascript:alert(1)) [b](site.json) ![c](http://127.0.0.1/c.png) [d](http://127.0.0.1/d)"
    text = f"**Bold** {MARKUP}\n\n- {links}\n\n```html\n<b>{'wide ' * 40}</b>\n```\n\n| A | B |\n|---|---|\n| 1 | 2 |"
    page = visit(site, "#length=1", saying({"content": text, "reasoning_content": f"Hm {MARKUP}"}))
    assert send(page, "Hello") == [text]
    reply = page.locator(".text")
    expect(reply.locator("strong")).to_have_text("Bold")
    expect(reply).to_contain_text("<img src=x onerror=alert(1)>")
    expect(reply.locator("pre")).to_contain_text("<b>wide")
    expect(reply.get_by_role("cell")).to_have_text(["1", "2"])
    expect(reply.get_by_role("link")).to_have_text(["c", "d"])
    expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_text("Hm <")).to_be_hidden()
    page.get_by_text("Thinking", exact=True).click()
    expect(page.get_by_text(f"Hm {MARKUP}")).to_be_visible()
    button(page.locator(".assistant"), "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == text
    assert_accessible(page)


def test_a_turn_is_edited_or_tried_again_and_a_failure_loses_nothing(visit, replies, site):
    page = visit(site, "#length=6")
    message = page.get_by_label("Message")
    first, _ = send(page, "One"), send(page, "Two")
    expect(page.locator(".speed").last).to_have_text(re.compile(r"[\d.]+ tokens a second"))
    message.fill("A draft")
    button(page, "Edit").first.click()
    expect(message).to_have_value("One")
    message.fill("z" * 3000)
    button(page, "Send").click()
    expect(page.get_by_text("Shorten the last message")).to_be_visible()
    expect(page.locator(".user")).to_have_text(["One", "Two"])
    button(page, "Keep them").click()
    expect(message).to_have_value("A draft")

    button(page, "Edit").last.click()
    assert first + send(page, "Three") == replies(site, {"parts": 1}, ["One", "Three"])
    before = written(page)
    switch(page, "Think").uncheck()
    button(page, "Retry").click()
    ended(page)
    expect(page.locator(".user")).to_have_text(["One", "Three"])
    expect(message).to_have_value("A draft")
    assert written(page)[0] == before[0] and written(page)[1] != before[1]
    expect(page.get_by_role("log")).to_be_focused()
    expect(page.get_by_text("Raise the temperature")).to_have_count(0)
    button(page, "Retry").click()
    expect(page.get_by_text("Raise the temperature")).to_be_in_viewport()


def test_what_the_visitor_typed_outlasts_an_example_a_reload_and_a_cancelled_retry(visit, replies, site, gate):
    page = visit(site, "#length=6")
    message, system = page.get_by_label("Message"), page.get_by_label("System prompt")
    system.fill("Be brief")
    switch(page, "Compare").check()
    first = send(page, "One")
    message.fill("A draft")
    button(page, "Hello").click()
    page.get_by_label("Temperature").press("Enter")
    shown = page.locator(".assistant > .caption").all_text_contents()

    page.evaluate("caches.delete('webpack-lora')")
    gate.clear()
    page.reload()
    expect(page.locator(".assistant > .caption")).to_have_text(shown)
    assert written(page) == first and system.input_value() == "Be brief"
    expect(button(page, "Send")).to_be_enabled()
    button(page, "Retry").click()
    button(page, "Cancel").click()
    ended(page, "Cancelled")
    expect(message).to_have_value("A draft\n\nHello")
    expect(button(page, "Keep them")).to_be_hidden()
    gate.set()
    assert first[:1] + send(page, "Two") == replies(site, {"parts": 1}, ["One", "Two"], "Be brief")

    address = page.url
    page.goto("about:blank")
    page.goto(address)
    assert_waits(page)
    assert written(page) == [] and system.input_value() == SYSTEM


def test_a_reload_loses_nothing_of_an_edit_and_marks_a_reply_that_it_cuts(visit, site, gate):
    def reload(questions, draft):
        page.reload()
        expect(button(page, "Send")).to_be_enabled()
        assert page.locator(".user").all_text_contents() == questions and message.input_value() == draft

    page = visit(site, "#length=2")
    message = page.get_by_label("Message")
    send(page, "One"), send(page, "Two")
    message.fill("A draft")
    button(page, "Edit").first.click()
    message.fill("Uno")
    page.evaluate("caches.delete('webpack-lora')")
    gate.clear()
    reload(["One", "Two"], "Uno\n\nA draft")
    button(page, "Retry").click()
    expect(page.get_by_role("status")).to_have_text("Downloading")
    reload(["One", "Two"], "Uno\n\nA draft")

    gate.set()
    page.get_by_label("Most tokens").fill("1500")
    message.fill("Three")
    message.press("Enter")
    expect(page.locator(".text").nth(2)).not_to_be_empty()
    reload(["One", "Two", "Three"], "")
    expect(page.get_by_text("Cut off: the page was left.")).to_have_count(1)


def test_maths_and_sources_are_shown_as_they_were_written(visit, site):
    lines = ["2*3*4 and x**2 + y**2", r"\(a_{1}*b_{2}\) and \[\{x\}\]", "\\[\na\n\\]", '[1]: https://example.org "A"']
    marked = r"*n*th, *Jaws*(1975), **H**2O, ($$) **dear** ($$$), \[1\] and \*this\*"
    page = visit(site, "#length=1", saying({"content": "\n\n".join([*lines, marked])}))
    send(page, "Hello")
    expect(page.locator(".text p")).to_have_text([*lines, "nth, Jaws(1975), H2O, ($$) dear ($$$), [1] and *this*"])
    expect(page.locator(".text :is(em, strong)")).to_have_text(["n", "Jaws", "H", "dear"])
    expect(page.locator(".text br")).to_have_count(2)


def test_tex_between_dollar_signs_or_on_its_own_lines_is_shown_as_it_was_written(visit, site):
    lines = [
        r"$a*b*c$, $ a*b*c $, $\{x\,y\}$ and $$a*b*c$$",
        "$$ a*b*c $$",
        "$$\n\\{a\\}\n=\n- b\n$$.",
        "\\[\na*b*c \\\\ d\n\\]",
    ]
    marked = "**$5** or **$6**, **$PATH** or **$HOME**, $ 5 *or* $ 6, *Price ($)* or *Cost ($)*, and **$x$**"
    page = visit(site, "#length=1", saying({"content": "\n\n".join([*lines, marked])}))
    send(page, "Hello")
    expect(page.locator(".text p")).to_have_text([*lines, marked.replace("*", "")])
    expect(page.locator(".text :is(em, strong)")).to_have_text(
        ["$5", "$6", "$PATH", "$HOME", "or", "Price ($)", "Cost ($)", "$x$"]
    )
    expect(page.locator(".text br")).to_have_count(6)


def test_a_displayed_formula_may_share_its_first_line(visit, site):
    lines = ["**So** \\[\n\\{a\\}\n- b\n\\]", "\\[ a*b*c\n=\nd \\]", "$$\\begin{cases}\na \\\\ b\n\\end{cases}$$"]
    lines += ["**With** $x$ it is $$\n\\{a\\}\n=\n- b\n$$", "$$x$$ or:$$\\begin{cases}\na \\\\ b*c*d\n\\end{cases}$$"]
    listed = "1. Then\n   \\[\n   a*b*c\n   \\]\n2. **Cheap** $$\n3. **Too** $$"
    page = visit(site, "#length=1", saying({"content": "\n\n".join([*lines, listed, "$$ is:\n```\necho $$\n```"])}))
    send(page, "Hello")
    expect(page.locator(".text > p")).to_have_text([*(line.replace("**", "") for line in lines), "$$ is:"])
    expect(page.locator(".text li p")).to_have_text(["\\[ a*b*c \\]"])
    expect(page.locator(".text :is(em, strong)")).to_have_text(["So", "With", "Cheap", "Too"])
    expect(page.locator(".text pre")).to_have_text("echo $$")


def test_two_dollar_signs_in_prose_open_no_formula(visit, site):
    text = "In bash, $$ is the **PID**.\n- Use `${name}` for **variables**\n- Use `$$` for it"
    ended = "\\end{aligned}$$\nSo **x** is \\alpha\n$$"
    page = visit(site, "#length=1", saying({"content": f"{text}\n\n{ended}"}))
    send(page, "Hello")
    expect(page.locator(".text strong")).to_have_text(["PID", "variables", "x"])
    expect(page.locator(".text li")).to_have_count(2)


def test_a_chat_that_outgrows_the_context_says_so_and_goes_on(visit, replies, site):
    page = visit(site, "#length=2")
    for letter in "xy":
        send(page, letter * 1100)
    expect(page.locator(".turn").last.get_by_text("does not see the first turn")).to_be_visible()
    assert written(page)[1:] == replies(site, {"parts": 1}, ["y" * 1100], maxNewTokens=2)


def test_the_page_starts_with_the_models_sampling_and_the_api_does_not(visit, replies, zoo):
    folder = shutil.copytree(zoo.tone, zoo.root / "sampled")
    saved = {"do_sample": True, "temperature": 1.5, "top_k": 9, "top_p": 0.8, "repetition_penalty": 3}
    (folder / "generation_config.json").write_text(json.dumps(saved))
    site = build(folder, system="", converter=False, out=zoo.root / "sampled-site").out
    page = visit(site, "#length=6")
    page.get_by_label("System prompt").fill("Hi")
    options = {"temperature": 1.5, "topK": 9, "topP": 0.8, "seed": 0}
    answers = [
        replies(site, {"sampled": 1}, ["Hello"], "Hi", **each)
        for each in (options | {"repetitionPenalty": 3}, options, {}, {"temperature": 0})
    ]
    assert send(page, "Hello") == answers[0] != answers[1] and answers[0] != answers[2] == answers[3]


def test_a_reply_that_ends_by_itself_is_not_marked(visit, zoo):
    folder = shutil.copytree(zoo.tone, zoo.root / "brief")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(400))}))
    page = visit(build(folder, converter=False, out=zoo.root / "brief-site").out, "#length=1")
    assert send(page, "Hello") == [""]
    expect(page.get_by_text("Cut off")).to_have_count(0)


def test_an_input_methods_enter_sends_nothing_and_a_new_chat_forgets_a_waiting_question(visit, site, gate):
    gate.clear()
    page = visit(site)
    message = page.get_by_label("Message")
    expect(button(page, "Send")).to_be_enabled()
    message.fill("\u72d0")
    message.dispatch_event("keydown", {"key": "Enter", "keyCode": 229, "isComposing": False})
    assert_waits(page)
    message.dispatch_event("keydown", {"key": "Enter", "keyCode": 13})
    expect(page.get_by_role("status")).to_have_text("Downloading")
    message.fill("Next")
    button(page, "Cancel").click()
    ended(page, "Cancelled")
    expect(message).to_have_value("\u72d0\n\nNext")
    message.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Downloading")
    button(page, "New chat").click()
    ended(page, "Cancelled")
    expect(message).to_have_value("")
