"""The kinds of value that a spec holds, each with its check and its message."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sessions.engine.spec import patterns

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?|\.\d+)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?)\s*"


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if len(text) > 100 or not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError(f'{value[:100]!r} is not a duration: give seconds, or text such as "90s" or "1h30m"')
    spans = re.findall(_SPAN, text)
    return sum(float(amount) * _UNIT_SECONDS[unit if unit == "ms" else unit[0]] for amount, unit in spans)


def listed(value: object) -> object:
    if isinstance(value, str | Path | Mapping):
        value = [value]
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, Path) else item for item in value]
    return value


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def spelled_direction(value: object) -> object:
    word = lowered(value)
    return word.replace("ise", "ize") if isinstance(word, str) else word


def _inside(path: str) -> str:
    tidy = PurePosixPath(path.replace("\\", "/"))
    if tidy.is_absolute() or {"..", ".git"} & {part.lower() for part in tidy.parts} or path.startswith("~"):
        raise ValueError(f"{path[:200]!r} must be a relative path inside the project, and outside .git")
    return str(tidy)


def _one_group(pattern: str) -> str:
    if re.compile(patterns.checked(pattern)).groups != 1:
        raise ValueError("put one pair of parentheses around the value, and write any other group as (?:…)")
    return pattern


def _function(name: str) -> str:
    if not re.fullmatch(r"[\w./-]+:[\w.]+", name):
        raise ValueError('write it as "module:function"')
    return name


def _cron(line: str) -> str:
    from datetime import UTC, datetime

    from cronsim import CronSim, CronSimError

    try:
        CronSim(line, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f'not a cron line such as "0 22 * * *": {error}') from None
    return line


def _formula(text: str) -> str:
    from sessions.engine.formula import parse_formula

    parse_formula(text)
    return text


def _constraint(text: str) -> str:
    from sessions.engine.formula import parse_formula

    if not parse_formula(text).compares:
        raise ValueError(f'{text[:100]!r} compares nothing: write a condition, such as "peak_mb < 512"')
    return text


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def whole(value: object) -> object:
    """TOML and JSON read 5e5 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _number(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise ValueError("must be a finite number")
    return value


def _scalar(value: object) -> object:
    if not isinstance(value, str | int | float) or (isinstance(value, str) and "\0" in value):
        raise ValueError("must be text, a number, true or false")
    return _number(value) if isinstance(value, float) else value


def _choice(value: object) -> object:
    if isinstance(value, list | tuple):
        return [*map(_choice, value)]
    if isinstance(value, Mapping):
        raise ValueError(
            "must be text, a number, true, false or a list. Give each key of a table its own entry"
        )
    return "null" if value is None else _scalar(value)


def _plain(value: object) -> object:
    """What both JSON and TOML can hold, since a spec is stored as one and shown as the other."""
    if isinstance(value, dict):
        return {_text(str(key)): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else _scalar(value)


def _variable(name: str) -> str:
    # The text is not repeated in the message: after the "=" there may be a secret.
    if "=" in name:
        raise ValueError("give only the variable's name; its value is taken from the environment")
    return name


def _address(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise ValueError('must be an address such as "http://127.0.0.1:8080/v1"')
    return url


def _name(text: str) -> str:
    text = text.replace("\xa0", " ").strip()
    # Joiners are invisible, but part of emoji and of several scripts.
    if not re.sub("[\u200c\u200d]", "", text).isprintable() or not re.search(r"[^\W_]", text):
        raise ValueError("give one line with a letter or digit in it, and no control character")
    return text


def _models(value: object) -> object:
    """Checked here, since a union's own errors would name its branches."""
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not 0 < len(names) <= 8 or not all(isinstance(name, str) and name for name in names):
        raise ValueError("must be a model's name, or a list of 1 to 8 of them")
    names = [_text(str(name)) for name in names]
    return names[0] if len(names) == 1 else names


def _switch_or_model(value: object) -> object:
    if isinstance(value, bool):
        return value
    if not (isinstance(value, str) and value):
        raise ValueError("must be true, false or a model's name")
    return _text(value)


Text = Annotated[str, Field(min_length=1), AfterValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(listed)]
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_name)]
Metric = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_name)]
Variables = Annotated[list[Annotated[Text, AfterValidator(_variable)]], BeforeValidator(listed)]
Address = Annotated[Text, AfterValidator(_address)]
Number = Annotated[int | float, BeforeValidator(_number)]
Choice = Annotated[bool | int | float | str | list[Any], BeforeValidator(_choice)]
Options = dict[Text, Annotated[Any, AfterValidator(_plain)]]
Models = Annotated[str | list[str], BeforeValidator(_models)]
SwitchOrModel = Annotated[bool | str, BeforeValidator(_switch_or_model)]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
Schedule = Annotated[Text, AfterValidator(_cron)]
Duration = Annotated[
    float, Field(gt=0, le=366 * 86400), BeforeValidator(_seconds, json_schema_input_type=float | str)
]
ProjectPath = Annotated[Text, AfterValidator(_inside)]
ProjectPaths = Annotated[list[ProjectPath], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Pattern = Annotated[Text, AfterValidator(_one_group)]
AnyPattern = Annotated[Text, AfterValidator(patterns.checked)]
Function = Annotated[Text, AfterValidator(_function)]
Formula = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_formula)]
Constraint = Annotated[Formula, AfterValidator(_constraint)]
Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(whole)]
