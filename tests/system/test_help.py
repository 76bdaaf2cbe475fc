"""--help, and completion in real shells."""

import os
import re
import select

import pytest
from harness import PATIENCE_S

SET_UP = {
    "bash": (["bash", "--norc", "-i"], "source <(cordon completion bash)"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "autoload compinit; compinit -uD; source <(cordon completion zsh)",
    ),
    "fish": (["fish", "-N", "-i"], "cordon completion fish | source"),
}


def test_every_command_has_help_with_examples(make_box):
    box = make_box(warm=False)
    names = re.findall(r"^  (\w+)  ", box.cordon("--help").out, re.MULTILINE)
    assert {"run", "start", "exec", "cp", "ls", "stop", "prune", "policy"} <= set(names)
    for name in names:
        text = box.cordon(name, "--help").out
        assert text.startswith(f"Usage: cordon {name}")
        assert f"cordon {name}" in text.partition("\nExamples:\n")[2]
    assert "did you mean 'start'" in box.cordon("strat", status=125).err


@pytest.mark.parametrize("shell", SET_UP)
def test_a_shell_completes_commands_options_values_ids_and_files(make_box, shell):
    box = make_box(engine="container")
    task = box.task()
    box.write("some-file")
    argv, set_up = SET_UP[shell]
    master, slave = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    path = f"{box.program.parent}:{box.env['PATH']}"
    box.popen(["setsid", "-c", *argv], env={"PATH": path, "TERM": "xterm"}, **streams)
    expected = {
        "doct": "doctor",
        "run --lifet": "run --lifetime",
        "run --tier adv": "run --tier adversarial",
        "policy expl": "policy explain",
        f"exec {task.id[:3]}": f"exec {task.id}",
        "run --ro some-": "run --ro some-file",
    }

    def enter(line):
        """The shell edits lines again once it has shown the mark."""
        os.write(master, f"{line}; echo mark$PWD\n".encode())
        seen = b""
        while b"mark/" not in seen:
            assert select.select([master], [], [], PATIENCE_S)[0], seen
            seen += os.read(master, 4096)

    enter(set_up)
    for typed in expected:
        # Ctrl-A and Ctrl-E turn the completed line into one that writes itself down.
        enter(f"cordon {typed}\t\x01echo \x05 >>~/lines")
    lines = (box.home / "lines").read_text().splitlines()
    assert lines == [f"cordon {line}" for line in expected.values()]
    os.close(master)
    os.close(slave)
