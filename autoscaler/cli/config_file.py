"""Reads `--config`."""

from pathlib import Path

from autoscaler.planning.settings import Config
from nodegroups import parse_versioned
from nodegroups._yaml_file import reading


def read_config(path: Path) -> Config:
    with reading(path, f"--config {path}") as text:
        return parse_versioned(text, Config, too_large="Name groups by patterns, like web-*.")
