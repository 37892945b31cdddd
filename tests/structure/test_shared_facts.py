"""What both languages need to know is the same in both."""

import json
import re
import subprocess

import pytest
from support.zoo import read_json
from webpack_lora.adapters import locate
from webpack_lora.browser.session import LEAST_BUDGET
from webpack_lora.families.registry import FAMILIES
from webpack_lora.formats import delta_entries, lora_i8, manifest, on_demand
from webpack_lora.formats.precision import PRECISIONS
from webpack_lora.formats.schemes.registry import SCHEMES
from webpack_lora.tasks.registry import TASKS
from webpack_lora.tasks.speech_to_text.settings import DETECT
from webpack_lora.tasks.text_to_image import limits

from bench import drivers


@pytest.fixture(scope="module")
def runtime():
    with drivers.driving("node", drivers.compile_module(drivers.WEB / "test" / "facts.ts")) as call:
        yield lambda name: call(name, None)


def test_names_and_limits(runtime):
    assert runtime("facts") == {
        "families": {
            task.name: sorted(name for family in FAMILIES if family.task == task.name for name in family.manifest_names)
            for task in TASKS
        },
        "schemes": {name: list(scheme.parts((1, 1))) for name, scheme in SCHEMES.items()},
        "unnamedSchemes": manifest.UNNAMED_SCHEMES,
        "precisions": list(PRECISIONS),
        "versions": manifest.NEWEST_VERSIONS,
        "files": [manifest.MANIFEST, manifest.TOKENIZER_DEFINITION, manifest.TOKENIZER_SETTINGS],
        "alignment": manifest.ALIGNMENT,
        "leastBudget": LEAST_BUDGET,
        "onDemand": [on_demand.EMBEDDING, on_demand.ENCODER],
        "detectLanguage": DETECT,
        "adapter": {
            "deltaSuffix": delta_entries.FLOAT_DELTA_SUFFIX,
            "folderPrefix": lora_i8.adapter_folder(""),
            "parts": [*lora_i8._FACTORS, *lora_i8._EXTRAS],
            # A packed adapter keeps its tokenizer one folder further down.
            "deepestFolder": locate._DEEPEST_FOLDER + 1,
        },
        "pictures": {
            "longestSide": limits.LONGEST_SIDE,
            "maxSteps": limits.MAX_STEPS,
            "largestArea": limits.REFERENCE_LARGEST_AREA,
            "shortestSide": limits.REFERENCE_SHORTEST_SIDE,
            "maxElongation": limits.REFERENCE_MAX_ELONGATION,
        },
    }


def test_the_help_of_train_gives_the_runtimes_defaults(cli, runtime):
    defaults, shown = runtime("trainingDefaults"), " ".join(cli("train", "--help").succeeded().out.split())
    chat, pictures = defaults["tasks"]["chat"], defaults["tasks"]["text-to-image"]
    sentences = [
        f"--rank N Default: {defaults['rank']}.",
        f"tokens. Default: {defaults['maxLength']}.",
        f"the site's, up to {defaults['resolution']}.",
        f"Default: {chat['epochs']} epochs for chat, and {pictures['steps']} steps for pictures.",
        *(f"Default: {chat[key]} for chat, and {pictures[key]} for pictures." for key in ("batchSize", "learningRate")),
    ]
    assert [sentence for sentence in sentences if sentence not in shown] == []


def test_each_script_that_the_runtime_names_is_in_a_site(zoo):
    source = "".join(path.read_text("utf-8") for path in (drivers.WEB / "src").rglob("*.ts"))
    named = set(re.findall(r"[\"`](webpack-lora-\w+\.js|(?:train|chat)/\w+\.js)", source))
    built = {path.as_posix() for site in (zoo.chat_site, zoo.speech_site) for path in site.rglob("*.js")}
    assert "webpack-lora-offline.js" in named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in built)] == []


def declared_type(module, name):
    return f"import({json.dumps((drivers.WEB / 'src' / module).as_posix())}).{name}"


TYPES = {
    "speech_site": (
        declared_type("tasks/speech-to-text/request.ts", "SpeechSettings"),
        declared_type("families/whisper/whisper.ts", "WhisperConfig"),
    ),
    "chat_site": (
        declared_type("tasks/chat/pipeline.ts", "ChatSettings"),
        declared_type("families/llama.ts", "DecoderConfig"),
    ),
    "image_site": (
        declared_type("tasks/text-to-image/text-to-image.ts", "ImageSettings")
        + " & "
        + declared_type("families/diffusion/prompt-encoder.ts", "PromptSettings"),
        declared_type("families/flux2/klein.ts", "KleinConfig"),
    ),
}


@pytest.mark.parametrize("site", TYPES)
def test_the_settings_and_the_config_that_are_written_have_the_runtimes_types(zoo, tmp_path, site):
    folder = getattr(zoo, site)
    values = read_json(folder / "site.json")["settings"], read_json(folder / "web_weights/manifest.json")["model"]
    # TypeScript refuses a literal that has a key too many, as well as one that lacks a key.
    lines = [f"({json.dumps(value)}) satisfies {wanted};" for value, wanted in zip(values, TYPES[site], strict=True)]
    (tmp_path / "written.ts").write_text("\n".join(lines))
    project = {"extends": str(drivers.WEB / "tsconfig.json"), "include": [".", str(drivers.WEB / "src/wgsl.d.ts")]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(project))
    tsc = drivers.node(drivers.WEB / "node_modules/typescript/bin/tsc")
    ended = subprocess.run(tsc, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (0, "")
