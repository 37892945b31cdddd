import logging
import subprocess
import sys
from dataclasses import dataclass

import pytest
from webpack_lora.commands import main as cli

COMMAND = [sys.executable, "-m", "webpack_lora"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def succeeded(self):
        assert self.code == 0, self.out + self.err
        return self

    def refused(self, *words):
        assert self.code == 2, self.out + self.err
        assert "Traceback" not in self.err
        message = self.err[self.err.index("error: ") :]
        assert len(message.splitlines()) <= 4
        for word in words:
            assert word in message


def run_in_process(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["webpack-lora", *map(str, arguments)])
    monkeypatch.setattr(logging.getLogger("webpack_lora"), "handlers", [])
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        cli.main()
    return Outcome(ended.value.code or 0, *capsys.readouterr())


def run_apart(*arguments, command=COMMAND, **options):
    ended = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False, **options
    )
    return Outcome(ended.returncode, ended.stdout, ended.stderr)
