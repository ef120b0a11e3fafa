"""From a command line as users type it to one that Hydra reads as they meant it."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from voicedetect.cli.patterns import expand
from voicedetect.errors import require
from voicedetect.experiment.compose import OPTIONAL_GROUPS, literal, plain_errors, quoted

# Hydra's grammar rejects ä and (, and splits at commas, so these are quoted.
_PATH = re.compile(r"data\.(path|table)|out|cache_dir|checkpoint|feature\.(.+\.)?encoder")
_WORD_LISTS = ("data.healthy", "data.pathological", "data.female", "data.male", "target.classes")
_NAME = re.compile(r"data\.(tab|columns\.\w+)")
_ITEM = re.compile(r"""\s*"[^"]*"|\s*'[^']*'|[^,]+""")  # of a list
_TAKES_VALUE = {
    *("--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn"),
    *("--package", "-p", "--experimental-rerun"),
}
# Whoever names a folder for Hydra gets what Hydra usually keeps there.
_HYDRAS_FILES = {
    "hydra.output_subdir": ".hydra",
    "hydra.sweep.dir": "${hydra.run.dir}",
    "hydra.sweep.subdir": "${hydra.job.num}",
}
_FLAG_WORDS = {"--cfg": ("job", "hydra", "all"), "-c": ("job", "hydra", "all")}
_NO_SWEEP = {
    "--run",
    "-r",
    "--help",
    "-h",
    "--hydra-help",
    "--info",
    "-i",
    "-sc",
    "--shell-completion",
}


def for_hydra(arguments: list[str]) -> list[str]:
    """Quotes paths and names, and adds `--multirun` if the arguments describe several jobs."""
    typed, flags = _apart(arguments)
    if {"-sc", "--shell-completion"} & set(flags):
        return arguments
    overrides = list(map(_override, typed))
    with plain_errors():
        parsed = OverridesParser.create().parse_overrides(overrides)
    keys = {override.key_or_group for override in parsed if not override.is_delete()}
    keys |= {"each"} if "fold=each" in overrides else set()
    swept = {override.key_or_group for override in parsed if override.is_sweep_override()}
    if keys & {"hydra.run.dir", "hydra.sweep.dir"}:
        overrides += [f"{key}={value}" for key, value in _HYDRAS_FILES.items() if key not in keys]

    others = [flag for flag in flags if flag not in ("-m", "--multirun")]
    if _NO_SWEEP & set(flags) or "hydra.mode=RUN" in overrides:
        return overrides + others
    if _FLAG_WORDS.keys() & set(flags):
        if not swept:
            return overrides + others
        # Hydra would refuse to show a sweep, so our sweeper does.
        shown = (*_FLAG_WORDS, *_FLAG_WORDS["--cfg"], "--resolve")
        others = [flag for flag in others if flag not in shown]
        overrides.append("hydra.sweeper.show=true")
    elif not (
        swept or others != flags or keys & {"each", "experiment", "hydra/launcher", "hydra/sweeper"}
    ):
        return overrides + flags

    if "hydra/sweeper" not in keys:
        # Hydra first composes a config without the swept choices, which may lack their settings.
        # It leaves sweeps out of that, so such a setting becomes a sweep over its one value.
        varied = swept | ({"feature", "model"} if "experiment" in keys else set())
        varied |= {"model"} if "feature" in varied else set()
        for at, override in enumerate(parsed):
            group, dot, _ = override.get_key_element().partition(".")
            is_open = group in varied or ("experiment" in swept and group != "hydra")
            if dot and is_open and not override.is_sweep_override() and override.value() != "":
                overrides[at] = (
                    f"{override.get_key_element()}=choice({override.get_value_string()})"
                )
    return [*overrides, *others, "--multirun"]


def _apart(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The overrides, and the flags with their values."""
    overrides, flags = [], list[str]()
    for before, argument, after in zip(
        ["", *arguments], arguments, [*arguments[1:], ""], strict=False
    ):
        name, equals, _ = argument.partition("=")
        is_value = before in _TAKES_VALUE or (
            before in (*_FLAG_WORDS, "--info", "-i") and not equals
        )
        if name.startswith("--") and equals and name not in {*_TAKES_VALUE, "--cfg", "--info"}:
            overrides.append(argument.removeprefix("--"))  # as `wandb agent` writes them
        elif name in _FLAG_WORDS and equals:
            flags += argument.split("=", 1)
        elif is_value or argument.startswith("-"):
            lacks_word = argument in _FLAG_WORDS and after not in _FLAG_WORDS[argument]
            flags += [argument, "job"] if lacks_word else [argument]
        else:
            require(equals or name.startswith("~"), f"Cannot read {argument!r}. Write key=value.")
            overrides.append(argument)
    return overrides, flags


def _override(text: str) -> str:
    written, equals, value = text.partition("=")
    key = written.lstrip("+")
    if key in OPTIONAL_GROUPS:
        is_off = value.lower() in ("null", "false")
        return f"~{key}" if is_off else f"{key}={value}"  # also where an experiment chose one
    if key in ("data", "feature", "target", "fold"):
        return f"{key}={value}"
    key = re.sub(r"^data\.corpora\.\w+\.", "data.", key)  # one of several has the same settings
    if written.startswith(("trainer.", "tune.")):  # any such setting, without Hydra's +
        return f"++{text}"
    if _NAME.fullmatch(key) and equals:
        is_keyword = value == "null" or (value.lower() == "false" and key != "data.tab")
        require(value, f"{key} is empty.")
        return text if is_keyword else f"{written}={quoted(literal(_unquoted(value)))}"
    if key in ("target.column", "data.task") and not re.match(r"null$|$|\[|.*\$\{|choice\(", value):
        return f"{written}={','.join(quoted(_unquoted(n.strip())) for n in _ITEM.findall(value))}"
    if key in _WORD_LISTS and value != "null" and not value.startswith("{"):
        words = [_unquoted(word.strip()) for word in _ITEM.findall(value.strip("[]"))]
        return f"{written}=[{','.join(quoted(literal(word)) for word in words)}]"
    if (_PATH.fullmatch(key) or key == "data.date_format") and equals:
        require(value and text != "out=null", f"{key} is empty.")
        parts = value.split(",") if _is_sweep(key, value) else [value]
        paths = [quoted(_as_typed(_unquoted(path))) for path in parts]
        return text if value == "null" else f"{written}={','.join(paths)}"
    return text


def _is_sweep(key: str, value: str) -> bool:
    """A folder that we write to is always one path. What we read must exist, so the disk tells."""
    if key in ("out", "cache_dir") or _exists(key, value):
        return False
    return key.endswith("encoder") or all(_exists(key, part) for part in value.split(","))


def _exists(key: str, path: str) -> bool:
    path = os.path.expanduser(path)
    return os.path.exists(expand(Path(path))[0] if path and key == "checkpoint" else path)


def _as_typed(path: str) -> str:
    """`${key}` is an interpolation, unless it is a lone word in the name of something on disk."""
    for found in reversed(list(re.finditer(r"\$\{[^.:}]*\}[^/\\]*", path))):
        if os.path.exists(os.path.expanduser(path[: found.end()])):
            return literal(path[: found.end()]) + _as_typed_rest(path[found.end() :])
    return _as_typed_rest(path)


def _as_typed_rest(path: str) -> str:
    # A Windows separator before an interpolation would escape it.
    return re.sub(r"\\+(?=\$\{)", lambda found: found[0] * 2, path)


def _unquoted(value: str) -> str:
    return re.sub(r"""^(['"])(.*)\1$""", r"\2", value)
