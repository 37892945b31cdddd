import re

import numpy as np
import transformers
from playwright.sync_api import expect
from support import models, speech
from support.pages import MARKUP, assert_accessible, assert_waits, button, copied_link, drop, ended, switch


def texts(page):
    ended(page)
    return page.locator(".transcript:visible .text").all_text_contents()


def transcript(page, stack, **options):
    """What the runtime itself writes for the audio in the player."""
    return page.evaluate(
        """async ([stack, options]) => {
          const { load } = await import("./assets/webpack-lora.js");
          const model = await (globalThis.model ??= load("site.json"));
          await model.setAdapters(stack);
          const audio = await (await fetch(document.querySelector("audio").src)).blob();
          return model.transcribe({ audio, ...options });
        }""",
        [stack, options],
    )


def saved(page, name):
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


def test_an_example_is_compared_with_the_base_and_shared(visit, zoo):
    page = visit(zoo.speech_site)
    expect(button(page, "A <b>clip")).to_have_attribute("aria-pressed", "true")
    assert texts(page) == [transcript(page, {"accent": 1})["text"]]
    page.get_by_label("Spoken language").select_option("German")
    switch(page, "Translate").check()
    switch(page, "Compare").check()
    shown = texts(page)
    assert shown == [transcript(page, stack, language="de", translate=True)["text"] for stack in ({"accent": 1}, {})]
    ours, theirs = page.locator(".text").evaluate_all(
        "(all) => all.map((each) => [...each.childNodes].filter((node) => node.data).map(({ data }) => data).join())"
    )
    assert page.locator("mark").count() and "The words differ" in page.locator("#detail").inner_text()
    assert re.findall(r"\w+", ours) == re.findall(r"\w+", theirs)
    assert_accessible(page)
    assert texts(visit(zoo.speech_site, "#" + copied_link(page).partition("#")[2])) == shown


def test_a_dropped_file_is_saved_as_text_and_subtitles(visit, zoo, tmp_path):
    page = visit(zoo.speech_site, "#example=&timestamps=1&language=xx")
    assert_waits(page)
    expect(page.locator("#problem")).to_contain_text("cannot use the link's language")
    button(page, "Transcribe").click()
    expect(page.locator("#problem")).to_contain_text("nothing to transcribe")
    drop(page, speech.save_audio(tmp_path / "<b>talk.mp3", speech.probe_samples(), codec="libmp3lame"))
    expect(page.locator("#audio-name")).to_have_text("<b>talk.mp3")
    [text], expected = texts(page), transcript(page, {"accent": 1}, timestamps=True)
    assert text == expected["text"] and saved(page, "Text") == ("_b_talk.txt", f"{text}\n")
    assert saved(page, "SRT")[1].count(" --> ") == len(expected["segments"]) > 1
    # The browser's own parser is the judge of the VTT.
    cues = page.evaluate(
        """async (vtt) => {
          const track = document.querySelector("audio").appendChild(document.createElement("track"));
          Object.assign(track, { src: URL.createObjectURL(new Blob([vtt])) }).track.mode = "hidden";
          await new Promise((resolve) => (track.onload = resolve));
          return [...track.track.cues].map((cue) => [cue.startTime, cue.getCueAsHTML().textContent]);
        }""",
        saved(page, "VTT")[1],
    )
    assert sorted(cues) == sorted([each["start"], re.sub(" +", " ", each["text"])] for each in expected["segments"])
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text("your audio")

    (tmp_path / "notes.wav").write_text(MARKUP, "utf-8")
    page.locator("#input-file").set_input_files(tmp_path / "notes.wav")
    expect(page.locator("#problem")).to_contain_text("notes.wav is not audio")
    assert page.locator(".text").first.text_content() == text
    page.locator("#input-file").set_input_files(speech.save_audio(tmp_path / "quiet.wav", np.zeros(16000)))
    assert texts(page) == [""]
    expect(page.locator(".text").first).to_have_attribute("data-placeholder", "No speech was heard.")


def test_the_microphone_is_explained_when_denied_and_transcribed_when_allowed(whole_browser, visit, zoo):
    page = visit(zoo.speech_site, "#example=", browser=whole_browser)
    assert_waits(page)
    button(page, "Record").click()
    expect(page.locator("#problem")).to_contain_text("not allowed to use the microphone")
    page.context.grant_permissions(["microphone"])
    button(page, "Record").click()
    expect(page.locator("#record .elapsed")).to_have_text(re.compile("0:0[2-9]|0:[1-5]"))
    page.locator("#record").click()
    assert texts(page) == [transcript(page, {"accent": 1})["text"]] != [""]


def test_a_visitors_own_adapter(visit, zoo, tmp_path):
    own = models.save_peft_adapter(
        tmp_path / "mine", speech.whisper(), seed=3, target_modules=["q_proj", "v_proj"], lora_alpha=40
    )
    # As the usual recipe saves it, with a prompt for its own language.
    transformers.WhisperProcessor.from_pretrained(zoo.whisper, language="hi", task="transcribe").save_pretrained(own)
    page = visit(zoo.speech_site)
    [before] = texts(page)
    drop(page, own)
    expect(switch(page, "mine")).to_be_checked()
    expect(page.locator("#own")).to_contain_text("It was trained for Hindi, so choose that language.")
    expect(page.locator(".caption").first).to_contain_text("accent + mine")
    assert [before] != texts(page) == [transcript(page, {"accent": 1, "mine": 1})["text"]]
