"""Standard output and error: what goes to which, and consoles with few characters, as cp1252."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from recov_env._util.errors import printable
from recov_env._util.masking import without_secrets

_HANDLER = "recov_env.spell_out"
_IN_ASCII = str.maketrans(
    {"×": "x", "−": "-", "–": "-", "÷": "/", "≤": "<=", "≥": ">=", "…": "...", "λ": "lambda"}
)


def say(kind: str, message: object) -> None:
    """One line on standard error, after any results."""
    sys.stdout.flush()
    line = without_secrets(" ".join(str(message).split()))  # it may quote a user's exception
    print(f"recov: {kind}: {printable(line)}", file=sys.stderr)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keeps results apart from what a user's code prints, and the programs that it starts."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def spell_out_unencodable() -> None:
    """Makes the streams write what they cannot encode in ASCII: by sense, or else as escapes."""
    codecs.register_error(_HANDLER, _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end
