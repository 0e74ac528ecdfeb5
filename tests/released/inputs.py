"""What users write: flags, and the keys of `--config`, scenario and `mock --groups` files."""

import json
import re
from contextlib import suppress

from autoscaler.cli.cloud import Cloud
from autoscaler.cli.command_line import IGNORED_SECTION, REFUSED_SECTION, sections
from autoscaler.sandbox.scenario.groups import GroupEntry
from contrib.schemas.generate import FORMATS, schema_text
from nodegroups import BadConfiguration
from tests.released.commands import output_of

_PROVIDERS = "aws azure clusterapi externalgrpc gce gcp magnum openshift openstack"
_OWN_HELP = {"demo", "groups", "providers", "mock", "serve-grpc", "record"}
# A value of each type. Which of them a flag takes tells its type.
_VALUES = ("true", "2", "0.5", "90s", "1:2", "20%")
_CHOICES = {
    "expander": "random most-pods least-waste least-nodes price priority priority,least-waste",
    "logging-format": "text json",
    "gpu-total": "t4:0:16",
    "nodes": "0:10:web",
}


def flags():
    of_run, of_groups = _help("run"), _help("groups")
    for flag, facts in of_run.items():
        yield from ((f"run {flag}", fact) for fact in facts)
    for command in re.findall(r"^  (\S+)", output_of("--help"), re.M):
        yield "commands", command
        for flag, facts in _help(command).items() if command != "run" else ():
            if of_run.get(flag) == facts:
                yield f"run {flag}", f"also {command}"
            else:
                yield from ((f"{command} {flag}", fact) for fact in facts)
    for provider in _PROVIDERS.split():
        for flag, facts in _help("groups", f"--cloud-provider={provider}").items():
            if flag not in of_groups:
                yield from ((f"{provider} {flag}", fact) for fact in facts)
    yield from _accepted_values()


def _help(command, *words):
    """By flag, what the command's help says of it."""
    switch = "--help" if command in _OWN_HELP else "--help-all"
    text = output_of(command, *words, switch, env={"COLUMNS": "10000", "NO_COLOR": "1"})
    found, section = {}, ""
    for line in re.sub(r"\n {3,}", "  ", text).splitlines():
        if not line.startswith("  -"):
            section = line.removesuffix(":")
            continue
        names, _, meaning = line.strip().partition("  ")
        facts = {"value" if names.endswith(" X") else "switch"}
        if section not in (IGNORED_SECTION, REFUSED_SECTION):  # those may come to have an effect
            default = re.search(r"\((repeatable|default .*)\)$", meaning)
            facts.add(default[1] if default else "no default")
        found |= dict.fromkeys(re.findall(r"-[-\w]+", names), facts)
    return {flag: facts for flag, facts in found.items() if flag not in ("-h", "--help", "--help-all")}


def _accepted_values():
    for title, options in sections(Cloud([])).items():
        for option in options if title not in (IGNORED_SECTION, REFUSED_SECTION) else ():
            taken = []
            for text in _CHOICES.get(option.name, "").split() or _VALUES:
                with suppress(ValueError, BadConfiguration):
                    option.parse(text)
                    taken.append(text)
            for text in ["any text"] if tuple(taken) == _VALUES else taken:
                yield f"run --{option.name}", f"takes {text}"


def file_formats():
    for name, kind in (FORMATS | {"mock group": GroupEntry}).items():
        schema = json.loads(schema_text(kind))
        yield from _keys(name.removesuffix(".json"), schema, schema["$defs"])


def _keys(path, schema, definitions):
    """By path, since the names of a schema's definitions are those of private classes."""
    if "$ref" in schema:
        yield from _keys(path, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for choice in schema.get("anyOf", ()):
        yield from _keys(path, choice, definitions)
    if "type" in schema:
        yield path, schema["type"]
    if "default" in schema and not isinstance(schema["default"], dict):  # its keys have their own
        yield path, f"default {json.dumps(schema['default'])}"
    yield from ((path, f"is {value}") for value in schema.get("enum", ()))
    for key, member in schema.get("properties", {}).items():
        if key not in schema.get("required", ()):
            yield f"{path}.{key}", "optional"
        yield from _keys(f"{path}.{key}", member, definitions)
    for keyword, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), dict):
            yield from _keys(path + suffix, schema[keyword], definitions)
