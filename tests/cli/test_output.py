"""Standard output may be a pipe that nobody reads, or lack some characters."""

import io
import os

from autoscaler.cli import main


def test_a_reader_that_has_left_is_no_error(monkeypatch, capsys):
    read, write = os.pipe()
    os.close(read)
    with os.fdopen(write, "w") as pipe:
        monkeypatch.setattr("sys.stdout", pipe)

        assert main(["--help"]) == 0
    assert not capsys.readouterr().err


def test_a_character_that_the_terminal_lacks_is_spelled_out(monkeypatch, tmp_path):
    scenario = tmp_path / "day.yaml"
    scenario.write_text("{version: 1, name: Café, duration: 1s, groups: [{name: web}]}", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), encoding="ascii"))

    assert main(["simulate", str(scenario)]) == 0
    assert written.getvalue().startswith(rb"Caf\xe9: 1s")
