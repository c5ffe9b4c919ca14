"""The command as a shell meets it."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

ACADEMY = [sys.executable, "-c", "import academy.cli; academy.cli.app(prog_name='academy')"]
COLOUR = re.compile(rb"\x1b\[(?:[0-9]+;)*(?:3|9)[0-8][;m]")


def on_terminal(arguments, **variables):
    reader, writer = pty.openpty()
    environment = {"TERM": "xterm", **variables}
    with subprocess.Popen([*ACADEMY, *arguments], stdout=writer, env=environment):
        os.close(writer)
        output = b""
        # Reading a terminal whose writer has gone raises, where a pipe would report its end.
        with os.fdopen(reader, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
    return output


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "academy", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "academy.cli" in imported
    assert not imported & {"numpy", "cupy", "matplotlib", "jinja2", "filelock", "psutil"}


def test_colour_is_only_for_a_terminal_that_wants_it(tmp_path):
    arguments = ["solution", "first-kernel", "--workspace", str(tmp_path)]
    assert COLOUR.search(on_terminal(arguments))
    assert not COLOUR.search(on_terminal(arguments, NO_COLOR="1"))
    assert b"\x1b" not in subprocess.check_output([*ACADEMY, *arguments], env={})


def test_a_closed_pipe_is_no_error_message(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*ACADEMY, "list", "--workspace", tmp_path]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.stderr == b""


@pytest.mark.parametrize(
    ("words", "expected"),
    [("academy sol", ["solution"]), ("academy hint fix-the-r", ["fix-the-race"])],
)
def test_bash_completes_commands_and_exercises(words, expected):
    environment = {
        "_ACADEMY_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert subprocess.check_output(ACADEMY, env=environment, text=True).split() == expected
