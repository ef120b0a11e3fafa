"""The docs agree with the code: no name is missing or invented, and links and commands work."""

import argparse
import pkgutil
import re
import shlex
from dataclasses import fields, is_dataclass
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import get_args

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

import voicedetect
from voicedetect.cli.main import COMMANDS
from voicedetect.components.registry import ENTRY_POINTS
from voicedetect.errors import Code, UserError
from voicedetect.experiment.compose import OPTIONAL_GROUPS, compose_config
from voicedetect.experiment.config import EvaluateConfig, TrainConfig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HYDRA_COMMANDS = ("train", "evaluate", "calibrate", "inspect")
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCED.sub("", text_of(page))


def rows(page, heading):
    """The cells of each table row under a heading of a reference page, without the headers."""
    after = prose_of(ROOT / "docs/reference" / page).split(f"# {heading}\n", 1)[1]
    section = re.sub(r"(?m)^\|.*\n\|[-| ]+$", "", after.split("\n#")[0])
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def names(page, *headings):
    """The names in the first column of the tables under these headings."""
    return {name for heading in headings for row in rows(page, heading) for name in quoted(row[0])}


def flags_of(command, monkeypatch):
    """Runs the command up to its parsing, and reads the flags from its usage."""

    class Parsed(Exception):
        pass

    def stop(parser, *_):
        raise Parsed(parser.format_usage())

    for method in ("parse_known_args", "parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(argparse.ArgumentParser, method, stop)
    with pytest.raises(Parsed) as parsed:
        import_module(f"voicedetect.cli.{command}").main([])
    return set(re.findall(r"--[\w-]+", str(parsed.value)))


def anchors(page):
    """GitHub's anchor for each heading."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def train_commands():
    blocks = [b for page in PAGES for kind, b in FENCED.findall(text_of(page)) if kind == "sh"]
    lines = "\n".join(blocks).replace("\\\n", " ")
    found = re.findall(r"(?:voicedetect train|train\.py) (.*)", lines)
    return [" ".join(command.split()) for command in found]


def test_the_commands_are_listed():
    assert names("commands.md", "Commands") == set(COMMANDS)


def test_the_flags_are_listed(monkeypatch):
    listed = {(*quoted(row[0]), *quoted(row[1])) for row in rows("commands.md", "Flags")}
    commands = COMMANDS.keys() - HYDRA_COMMANDS  # these have only Hydra's flags
    assert listed == {(name, flag) for name in commands for flag in flags_of(name, monkeypatch)}


@pytest.mark.parametrize(
    ("schema", "heading"),
    [
        (TrainConfig, "Settings of train"),
        (EvaluateConfig, "Settings of evaluate and calibrate"),
    ],
)
def test_the_settings_are_listed(schema, heading):
    kinds = {field.name: field.type for field in fields(schema)}
    if schema is not TrainConfig:  # the shared settings are listed once
        kinds = {key: kinds[key] for key in kinds.keys() - {f.name for f in fields(TrainConfig)}}
    listed = names("settings.md", heading) - {"experiment"}  # that group leaves no key of its own
    assert {key.partition(".")[0] for key in listed} == kinds.keys()
    groups = {key: kind for key, kind in kinds.items() if is_dataclass(kind)}
    nested = {f"{key}.{field.name}" for key, kind in groups.items() for field in fields(kind)}
    assert {key for key in listed if "." in key} == nested


@pytest.mark.parametrize("group", ["data", "feature", "model", "target", "augment", "experiment"])
def test_the_choices_are_listed(group):
    assert names("settings.md", group) == {f.stem for f in (ROOT / "conf" / group).glob("*.yaml")}


def test_the_manifest_columns_are_listed():
    columns = yaml.safe_load(text_of(ROOT / "conf/data/manifest.yaml"))["columns"]
    assert names("manifests.md", "Columns") == columns.keys()


def test_the_refusal_codes_are_listed():
    listed = names("refusals.md", "Unusable files", "Recordings outside a detector's limits")
    assert listed == set(get_args(Code))


def test_the_python_names_are_listed():
    assert names("python.md", "Python") == set(voicedetect.__all__)


def test_the_folders_are_listed():
    folders = {f"{file.parent.name}/" for file in (ROOT / "voicedetect").glob("*/__init__.py")}
    assert names("architecture.md", "Folders") == folders


def test_links_and_anchors_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            file = page.parent / path if path else page
            if not file.exists() or (anchor and anchor not in anchors(file)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", text_of(PAGES[0]))}
    assert set(PAGES[1:]) <= linked


def test_import_paths_resolve():
    text = "\n".join(map(text_of, PAGES))
    paths = set(re.findall(r"\bvoicedetect(?:\.\w+)+", text)) - {ENTRY_POINTS}
    paths |= {f"voicedetect.{path}" for path in re.findall(r"\bvd\.([\w.]*\w)", text)}
    for module, imported in re.findall(r"from (voicedetect[\w.]*) import (.*)", text):
        paths |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    # The architecture leaves out the package's name.
    route = prose_of(ROOT / "docs/reference/architecture.md")
    short = re.findall(r"`(?!voicedetect)(\w+\.\w+\.[\w.]+)`", route)
    assert short
    for path in sorted(paths | {f"voicedetect.{path}" for path in short}):
        pkgutil.resolve_name(path)


@pytest.mark.parametrize("command", train_commands())
def test_train_commands_compose(command, tmp_path):
    words = [word for word in shlex.split(command, comments=True) if word != "-m"]
    if "--config-dir" in words:
        at = words.index("--config-dir")
        del words[at : at + 2]
        files = r"`my_conf/([\w/]+\.yaml)`[^`]*```yaml\n(.*?)```"
        for name, content in re.findall(files, "\n".join(map(text_of, PAGES)), re.DOTALL):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")
    axes = dict(map(choices, words))
    systems = [axes.pop(key) for key in ("experiment", "feature", "model") if key in axes]
    systems = [list(system) for system in product(*systems)]
    # In a sweep, a setting applies to the systems that have it, and at least one must.
    for at in range(max(map(len, axes.values()), default=1)):
        settings = [values[min(at, len(values) - 1)] for values in axes.values()]
        errors = [error_of([*system, *settings], tmp_path) for system in systems]
        assert None in errors, errors
    assert not any(error_of(system, tmp_path) for system in systems)


def choices(word):
    """A setting's key, and an override for each value that it sweeps."""
    key, _, value = word.partition("=")
    if key == "target.classes":  # the command line quotes it for Hydra
        return key, [f"{key}='{value}'"]
    override = OverridesParser.create().parse_override(word)
    if override.is_interval_sweep():
        return key, [f"{key}={override.value().start}"]
    values = override.sweep_string_iterator() if override.is_sweep_override() else [value]
    return key, [
        f"~{key}" if key in OPTIONAL_GROUPS and v == "null" else f"{key}={v}" for v in values
    ]


def error_of(overrides, config_dir):
    try:
        TrainConfig.of(compose_config("train", overrides, [config_dir]))
    except UserError as error:
        return str(error)
    return None
