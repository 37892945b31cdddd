"""Makes the example recordings of site/jargon, and the one that `verify` uses. The adapter never heard this voice."""

from teach import OUT
from voices import HELD_OUT_VOICE, save, say
from webpack_lora.tasks.speech_to_text.task import PROBE_AUDIO

EXAMPLES = {
    "training": "This is a Laura for kwen, and I made it with un sloth.",
    "sharing": "You can get it from hugging face, and run it in oh lama or comfy you eye.",
    "browser": "This page uses pie oh dide, num pie and web G P U.",
}
PROBE = "The lighthouse keeper climbed ninety steps and wrote down the weather."

if __name__ == "__main__":
    for name, spoken in EXAMPLES.items():
        save(say(spoken, HELD_OUT_VOICE), OUT / f"{name}.mp3", "libmp3lame")
    # The voice varies from run to run, and another probe would make every user's record stale.
    if not PROBE_AUDIO.exists():
        save(say(PROBE, HELD_OUT_VOICE), PROBE_AUDIO, "pcm_s16le")
