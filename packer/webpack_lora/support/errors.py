"""The one error that callers are meant to catch."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Input or set-up that cannot be used. The message names the file, the cause and the remedy."""


class CannotRun(InputError):
    """A model whose architecture the runtime lacks."""


@contextmanager
def explained_os_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError("There is not enough memory.\nClose other programs, or use a machine with more.") from error
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(f"The disk is full{place}.\nFree some space, or choose another --out.") from error
        remedy = "\nChange its permissions, or choose another place." if isinstance(error, PermissionError) else ""
        raise InputError(f"{error.strerror or error}{place}.{remedy}") from error


def a_few(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


@contextmanager
def damage_explained(label: str, kind: str) -> Iterator[None]:
    """Parsers of pickles, archives and FlatBuffers raise nearly anything when their bytes are wrong."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:100]
        raise InputError(
            f"{label} is a damaged or cut off {kind} file ({detail}).\nDownload or save it again."
        ) from error
