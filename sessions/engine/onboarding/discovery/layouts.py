"""Recognises projects that were set up for other experiment tools, which run here unchanged."""

import ast
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from posixpath import join, normpath

from sessions.engine.evaluation.tools.promptfoo import PASS_RATE
from sessions.engine.ledgers.words import direction_in
from sessions.engine.onboarding.discovery.draft import Changes
from sessions.engine.onboarding.discovery.folder import Folder
from sessions.engine.onboarding.discovery.harness import command_for, is_harness, is_holdout, listed
from sessions.engine.onboarding.discovery.prose import (
    direction_said,
    editable_and_frozen,
    goals_said,
    paths_said,
    said,
)
from sessions.engine.paths import path_matcher
from sessions.engine.spec import Direction, EvaluatorSpec
from sessions.engine.values.python import parse

_REAL = r"-?\d{1,15}(?:\.\d+)?"
_COMBINED: Mapping[str | None, Direction | None] = {"combined_score": "maximize"}


@dataclass(frozen=True)
class Layout:
    title: str
    fields: Changes
    goals: Mapping[str | None, Direction | None] = field(default_factory=dict)
    """What its files call the score, to be checked against a run. None is the last number printed."""
    frozen: frozenset[str] = frozenset()
    """Files that its instructions forbid to change."""
    online: bool = False
    """Whether its command calls a model over the network."""

    def lacks_network(self, evaluator: EvaluatorSpec) -> bool:
        """Without it, a model's client retries for minutes before the run fails."""
        own_command = evaluator.command == self.fields.get("evaluator.command") and not evaluator.setup
        return self.online and own_command and not evaluator.online


def recognise(folder: Folder) -> Layout | None:
    readers = (_measure_script, _scoring, _shinka, _evolve, _weco, _program, _promptfoo)
    return next(filter(None, (reader(folder) for reader in readers)), None)


def _editable(globs: list[str], *harness: str) -> list[str]:
    """A target that took in the scorer could rewrite it."""
    return [glob for glob in globs if not any(map(path_matcher([glob]).fullmatch, filter(None, harness)))]


def _program(folder: Folder) -> Layout | None:
    if not folder.first("program.md"):
        return None
    text = folder.text("program.md")
    editable, frozen = editable_and_frozen(text, folder)
    editable = [path for path in editable if path != "program.md"]
    usual = [path for path in ["train.py"] if folder.first(path)]
    started = re.findall(r"(?:uv run|python3?|bash|node) (?:python3? )?(?:\./)?([\w./-]*\w)([^`\n]*`)?", text)
    runs = {path: rest for path, rest in reversed(started) if folder.first(path) and "prepare" not in path}
    scripts = list(runs) or usual
    if not (editable or scripts or frozen):
        return None
    command = None
    if len(scripts) == 1:
        arguments = re.match(r"(?: +(?!\d>)[\w./=-]+)*", runs.get(scripts[0], ""))
        command = command_for(folder, scripts[0]) + (arguments[0] if arguments else "")
    fields = {
        "target": editable or [path for path in usual if path not in frozen],
        "instructions": "program.md",
        "evaluator.command": command,
        "modifier.context": [path for path in sorted({*frozen, "prepare.py"}) if path.endswith(".py")],
    }
    return Layout("Karpathy's layout: program.md", fields, dict(goals_said(text).items()), frozenset(frozen))


def _scoring(folder: Folder) -> Layout | None:
    homes = [path.rpartition("/")[0] for path in folder.all if path.rpartition("/")[2] == "SCORING.sh"]
    homes = [home for home in homes if folder.first(join(home, "INSTRUCTIONS.md"))]
    if not homes or (len(homes) > 1 and homes[0]):
        return None
    script, instructions = join(homes[0], "SCORING.sh"), join(homes[0], "INSTRUCTIONS.md")
    text = folder.text(instructions)
    assets = said(text, r"(?:assets?|target|editable)(?:[ _](?:paths?|files?))?|files in scope|files?")
    way = " ".join(said(text, "direction"))
    rounds, score = _number(text, "plateau.rounds", r"[1-9]\d{0,5}"), _number(text, "target.score", _REAL)
    fields = {
        "target": _editable(paths_said(assets, folder), script, instructions),
        "instructions": instructions,
        "plateau_rounds": int(rounds) if rounds else None,
        "target_score": float(score) if score else None,
        "budget": _number(text, "wall.?clock.cap", r"(?:[1-9]\d{0,2} ?(?:h(?:ours?)?|m(?:in(?:utes)?)?))+"),
        "evaluator.command": command_for(folder, script),
    }
    direction = direction_said(way) or direction_in(way) or direction_said(text)
    return Layout(f"{instructions} with {script}, whose last number is the score", fields, {None: direction})


def _number(text: str, label: str, form: str) -> str:
    found = (re.match(rf"`?({form})(?![\w,%]|\.\d)", line) for line in said(text, label))
    return next((match[1] for match in found if match), "")


def _measure_script(folder: Folder) -> Layout | None:
    nested = [path for path in folder.all if re.fullmatch(r"[^/]+/autoresearch\.sh", path)]
    script = folder.first(".auto/measure.sh", "autoresearch.sh", *nested * (len(nested) == 1))
    if not script:
        return None

    def own(name: str, *others: str) -> str:
        return folder.first(*others, join(script.rpartition("/")[0], name), name)

    prompt, checks = (
        own("autoresearch.md", ".auto/prompt.md"),
        own("autoresearch.checks.sh", ".auto/checks.sh"),
    )
    text, log = folder.text(prompt), folder.text(own("autoresearch.jsonl", ".auto/log.jsonl"))
    primary = next(iter(said(text, "primary(?: metric)?")), "")
    names = re.findall(r'"metricName": *"([^"\\]+)"', log) or re.findall(r"^`?([\w./-]+)", primary)
    ways = re.findall(r'"bestDirection": *"(\w+)"', log)
    limit = re.search(r'"maxIterations": *([1-9]\d{0,8})\b', folder.text(folder.first(".auto/config.json")))
    scope = [
        path for path in paths_said(said(text, "files in scope"), folder) if not path.startswith(".auto")
    ]
    fields = {
        "target": _editable(
            [path for path in scope if not is_harness(path)] or scope, script, checks, prompt
        ),
        "instructions": prompt,
        "max_iterations": int(limit[1]) if limit else None,
        "evaluator.command": command_for(folder, script),
        "evaluator.checks": checks and command_for(folder, checks),
    }
    direction = direction_in(ways[-1]) if ways else direction_said(primary)
    return Layout(f"pi-autoresearch's layout: {script}", fields, dict.fromkeys(names[-1:], direction))


def _evolve(folder: Folder) -> Layout | None:
    top = [path for path in folder.paths if "/" not in path][:200]
    scorers = (path for path in top if re.fullmatch(r"\w*evaluat\w*\.py", path))
    evaluator = next((path for path in scorers if re.search(r"def evaluate\(", folder.text(path))), "")
    programs = [
        path for path in top if evaluator and path != evaluator and not path.endswith((".md", ".yaml"))
    ]
    marked = [path for path in programs if "EVOLVE-BLOCK-START" in folder.text(path)]
    initial = [path for path in programs if path.startswith("initial_program")]
    if not (program := next(iter(initial or marked), "")):
        return None
    configs = [path for path in top if re.fullmatch(r".*config.*\.ya?ml", path)]
    # Of several, such as one for each phase, the plainest name is the one to start with.
    config = min(configs, key=lambda path: (len(path.rpartition(".")[0]), path), default="")
    limit = re.search(r"^max_iterations: *([1-9]\d{0,8})\b", folder.text(config), re.M)
    fields = {
        "target": [program],
        "instructions": _message(folder.text(config), "prompt", "system_message"),
        "max_iterations": int(limit[1]) if limit else None,
        "evaluator.function": f"{evaluator}:evaluate",
        # People keep their model's key there.
        "evaluator.hidden": [path for path in configs if "api_key" in folder.text(path)],
    }
    return Layout(f"an OpenEvolve project: {evaluator} with {program}", fields, _COMBINED)


def _message(config: str, table: str, key: str) -> str:
    message = _setting(config, table, key)
    # A single word names one of OpenEvolve's own templates.
    return message.strip() if isinstance(message, str) and " " in message.strip() else ""


def _setting(config: str, *keys: str) -> object:
    """From YAML or JSON. None where it is missing."""
    import yaml

    with suppress(yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError):
        return reduce(getitem, keys, yaml.safe_load(config))
    return None


def _shinka(folder: Folder) -> Layout | None:
    programs = [path for path in folder.paths if re.fullmatch(r"initial\.\w+", path)]
    scorer = folder.text("evaluate.py")
    if len(programs) != 1 or "--program_path" not in scorer or "--results_dir" not in scorer:
        return None
    runner = folder.text(folder.first("run_evo.py"))
    configs = [folder.text(path) for path in folder.paths if re.fullmatch(r"shinka[^/]*\.ya?ml", path)]
    messages = [_task_message(runner), *(_message(text, "evo_config", "task_sys_msg") for text in configs)]
    limit = re.search(r"\bnum_generations *[=:] *([1-9]\d{0,8})\b", "\n".join([runner, *configs]))
    arguments = f"--program_path {programs[0]} --results_dir results"
    fields = {
        "target": programs,
        "instructions": next(filter(None, messages), ""),
        "max_iterations": int(limit[1]) if limit else None,
        "evaluator.command": f"mkdir -p results && {command_for(folder, 'evaluate.py')} {arguments}",
        "evaluator.results": "results/metrics.json",
    }
    return Layout(f"a ShinkaEvolve project: evaluate.py with {programs[0]}", fields, _COMBINED)


def _task_message(source: str) -> str:
    with suppress(ValueError):
        for node in ast.walk(parse(source)):
            match node:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.keyword(arg=str(name), value=value)
                ) if name.lower().endswith("sys_msg"):
                    # The text may stand inside a call, such as strip().
                    parts = (part.value for part in ast.walk(value) if isinstance(part, ast.Constant))
                    if text := "".join(part for part in parts if isinstance(part, str)).strip():
                        return text
    return ""


def _promptfoo(folder: Folder) -> Layout | None:
    config = folder.first(*(f"promptfooconfig.{kind}" for kind in ("yaml", "yml", "json")))
    if not config:
        return None
    names, providers = (_ids(_setting(folder.text(config), key)) for key in ("prompts", "providers"))
    # As in "file://prompts.py:build". A prompt that is written out in the config matches no file.
    globs = [normpath(name.removeprefix("file://").partition(":")[0]) for name in names]
    files = [path for glob in globs if re.fullmatch(r"[\w./*-]+\.\w+", glob) for path in folder.matches(glob)]
    installed = (folder.project / "node_modules/.bin/promptfoo").exists()
    results = "promptfoo-results.json"
    # Otherwise one failing case makes it exit with 100, and a cached answer hides how much answers vary.
    command = f"PROMPTFOO_FAILED_TEST_EXIT_CODE=0 {'npx ' * installed}promptfoo eval --no-cache --no-share"
    command += f" -o {results}"
    held = [path for path in folder.all if is_holdout(path) and path.endswith((".csv", ".yaml", ".jsonl"))]
    flag = "--config" if held and "promptfooconfig" in held[0] else "--tests"
    fields = {
        "target": _editable(list(dict.fromkeys(files)), config),
        "metric": PASS_RATE,
        "evaluator.command": command,
        "evaluator.results": results,
        "evaluator.holdout": len(held) == 1 and f"{command} {flag} {shlex.quote(held[0])}",
    }
    online = any(
        re.match(r"(?!file:|python:|exec:|golang:|ruby:|transformers:)[\w-]+:", name) for name in providers
    )
    return Layout(
        f"a promptfoo suite: {config}", fields, {PASS_RATE: "maximize"}, frozenset([config]), online
    )


def _ids(setting: object) -> list[str]:
    """promptfoo takes one name, a list of names or of tables with an `id`, or a table by name."""
    entries = [*setting] if isinstance(setting, list | dict) else [setting]
    return listed([each.get("id") if isinstance(each, dict) else each for each in entries])


def _weco(folder: Folder) -> Layout | None:
    """Weco has no file of its own: its examples give the command line in their README."""
    text = re.sub(r"\\ *\n", " ", folder.text(folder.first("README.md")))
    lines = re.findall(r"^[ $]*weco run (.*)", text, re.M)
    flags = next((flags for flags in map(_flags, lines) if flags.get("eval-command")), None)
    if not flags:
        return None
    first = {name: values[0] for name, values in flags.items() if values}
    steps, timeout = (first.get(name, "") for name in ("steps", "eval-timeout"))
    fields = {
        "target": paths_said(flags.get("source") or flags.get("sources", []), folder),
        "instructions": first.get("additional-instructions"),
        "max_iterations": int(steps) if re.fullmatch(r"[1-9]\d{0,8}", steps) else None,
        "experiment_timeout": f"{timeout}s" if re.fullmatch(r"[1-9]\d{0,5}", timeout) else None,
        "evaluator.command": re.sub(r"^python ", "python3 ", first["eval-command"]),
    }
    goals = {first["metric"]: direction_said(first.get("goal", ""))} if "metric" in first else {}
    return Layout("a Weco project: the first `weco run` in README.md", fields, dict(goals.items()))


def _flags(line: str) -> dict[str, list[str]]:
    short = {"s": "source", "c": "eval-command", "m": "metric", "g": "goal", "n": "steps"}
    short["i"] = "additional-instructions"
    flags: dict[str, list[str]] = {}
    values: list[str] = []
    with suppress(ValueError):
        for word in shlex.split(line, comments=True):
            if flag := re.fullmatch(r"--?([a-z-]+)(?:=(.*))?", word):
                values = flags.setdefault(short.get(flag[1], flag[1]), [])
            values += filter(None, [flag[2] if flag else word])
    return flags
