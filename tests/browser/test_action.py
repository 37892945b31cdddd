"""The GitHub Action, as far as it can run away from GitHub, and the cases that authors give it."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from support import speech
from support.checks import write_cases
from support.tools import missing
from support.zoo import edit_json
from webpack_lora import verify

ROOT = Path(__file__).parents[2]
CHAT = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]


cases = partial(write_cases, "cases.json")


def expectations(report):
    return [(check.subject, check.status) for check in report.checks if check.kind == "expect"]


def test_the_example_workflow_passes_actionlint_with_the_actions_own_inputs(tmp_path):
    program = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/actionlint/bin")
    if not program:
        missing("actionlint is not installed.")
    for folder in (".git", ".github/workflows"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    workflow = (ROOT / "examples/pages.yml").read_text("utf-8").replace("OWNER/webpack-lora@main", "./")
    for text, status in ((workflow, 0), (workflow.replace("deploy: false", "publish: false"), 1)):
        (tmp_path / ".github/workflows/pages.yml").write_text(text, "utf-8")
        assert subprocess.run([program], cwd=tmp_path, check=False).returncode == status


def test_the_actions_steps_build_verify_and_summarise(cli, zoo, tmp_path):
    steps = {
        step.get("name") or step["uses"]: step
        for step in yaml.safe_load((ROOT / "action.yml").read_bytes())["runs"]["steps"]
    }
    # The steps run in bash, and hand their arguments to a command that only notes them.
    (program := tmp_path / "webpack-lora/bin/webpack-lora").parent.mkdir(parents=True)
    program.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))")
    program.chmod(0o755)
    adapter = shutil.copytree(zoo.tone, "-my $(adapter)")
    case = cases({"prompt": "a", "max_new_tokens": 2, "expect": {"contains": "<b>|*"}})
    given = {"ADAPTER": adapter, "CONFIG": "", "URL": "https://example.org/a", "CASES": case, "QUICK": ""}
    edit_json(Path(adapter, "adapter_config.json"), base_model_name_or_path=None)
    given["BASE"] = zoo.llama
    (summary := tmp_path / "summary.md").write_text("An earlier step")
    runner = os.environ | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    for name, status in (("Build", 0), ("Verify", 1)):
        assert "${{" not in steps[name]["run"]
        settings = runner | {key: given[key] for key in steps[name]["env"]}
        arguments = subprocess.run(["bash", "-ec", steps[name]["run"]], env=settings, capture_output=True, check=True)
        assert cli(*json.loads(arguments.stdout)).code == status
    uploaded = [step["with"]["path"] for name, step in steps.items() if "upload" in name]
    files = {
        file.name for path in uploaded for file in Path(path.replace("${{ runner.temp }}", str(tmp_path))).iterdir()
    }
    assert {"verify.html", "verify.xml", "index.html", ".nojekyll"} <= files
    shown = MarkdownIt().enable("table").render(summary.read_text("utf-8"))
    first = shown.split("<tr>")[2]
    assert shown.startswith("<p>An earlier step</p>") and "<strong>failed</strong>" in first
    assert first.count("<td>") == 4 and "&lt;b&gt;|*" in first


def test_a_reply_is_held_to_what_its_case_expects(cli, zoo):
    said = json.loads(cli("run", zoo.chat_site, "--prompt=a", "--max-new-tokens=4", "--json").out)["text"].strip()
    asked = {"prompt": "a", "max_new_tokens": 4}
    file = cases(
        asked | {"expect": {"equals": said, "contains": [said[0], said[-1]], "pattern": "(?s)^.+$"}},
        asked | {"expect": {"equals": said, "adapters": []}},
        {"messages": CHAT, "max_new_tokens": 2, "expect": {"pattern": "^$", "adapters": "manner"}},
    )
    report = verify(zoo.chat_site, cases=file)
    assert expectations(report) == [
        ("tone, case 1", "passed"),
        ("no adapter, case 2", "failed"),
        ("manner, case 3", "failed"),
    ]
    assert {check.status for check in report.checks if check.kind != "expect"} == {"passed"}


def test_so_is_a_transcript(cli, zoo):
    speech.save_audio(Path("a.wav"), speech.probe_samples()[:24000])
    said = json.loads(cli("run", zoo.speech_site, "--audio=a.wav", "--max-new-tokens=4", "--json").out)["text"]
    file = cases(*({"audio": "a.wav", "max_new_tokens": 4, "expect": {"equals": text}} for text in (said, f"{said}!")))
    assert [status for _, status in expectations(verify(zoo.speech_site, cases=file))] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"messages": CHAT, "prompt": "a"}, "neither prompt nor raw"),
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "user"}]}, "has no content"),
        ({"prompt": "a", "expect": {}}, "any of equals, contains, pattern"),
        ({"prompt": "a", "expect": {"matches": "a"}}, "unknown setting, 'matches'"),
        ({"prompt": "a", "expect": {"pattern": "("}}, "a regular expression"),
        ({"prompt": "a", "expect": {"equals": "a", "adapters": "absent"}}, "absent"),
    ],
)
def test_a_case_that_cannot_be_checked_is_refused(cli, zoo, case, words):
    cli("verify", zoo.chat_site, "--cases", cases(case)).refused(words)
