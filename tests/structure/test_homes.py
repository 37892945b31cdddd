"""A task or a family is named only in its own files and its registry. The linters check the imports."""

import re
from pathlib import Path

from webpack_lora.families.registry import FAMILIES
from webpack_lora.tasks.registry import TASKS

ROOT = Path(__file__).parents[2]
HOMES = re.compile(r"/(tasks|families|page/views|bundle)/|/api\.ts$")


def test_no_other_file_asks_which_task_or_family_it_has():
    names = [task.name for task in TASKS] + [name for family in FAMILIES for name in family.types]
    quoted = re.compile(f"[\"']({'|'.join(names)})[\"']")
    sources = [*ROOT.glob("packer/**/*.py"), *ROOT.glob("web/src/**/*.ts"), *ROOT.glob("templates/*")]
    naming = {path.relative_to(ROOT).as_posix() for path in sources if quoted.search(path.read_text("utf-8"))}
    assert "web/src/tasks/registry.ts" in naming
    assert [name for name in naming if not HOMES.search(name)] == []
