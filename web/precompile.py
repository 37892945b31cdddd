"""Runs under Pyodide, and repacks an archive of Python modules as bytecode, so that a visitor need not compile them."""

import marshal
import re
import zipfile
from importlib.util import MAGIC_NUMBER

# NumPy's tests, type stubs and tools for building extensions are half of its wheel.
_UNUSED = re.compile(r"^numpy/(.*/)?(tests|f2py|include|_examples)/|\.(pyi|pxd|a)$")
# The rest of the header says which source the bytecode is from, and none is shipped.
_HEADER = MAGIC_NUMBER + bytes(12)
_WITHOUT_DOCSTRINGS = 2


def precompile(source: str, target: str) -> None:
    with zipfile.ZipFile(source) as given, zipfile.ZipFile(target, "w") as made:
        for name in given.namelist():
            if _UNUSED.search(name):
                continue
            data, suffix = given.read(name), ""
            if name.endswith(".py"):
                code = compile(data, name, "exec", dont_inherit=True, optimize=_WITHOUT_DOCSTRINGS)
                data, suffix = _HEADER + marshal.dumps(code), "c"
            # A bare ZipInfo has a fixed date, so the same archive gives the same bytes.
            made.writestr(zipfile.ZipInfo(name + suffix), data, zipfile.ZIP_DEFLATED)
