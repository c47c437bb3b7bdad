"""The part of a briefing that stays the same: the goal, the scorer and the machine."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from sessions.engine.checkout import Snapshot
from sessions.engine.checkpoint import Files
from sessions.engine.inspection.names import can_run, is_source
from sessions.engine.numbers import duration
from sessions.engine.spec import Spec
from sessions.engine.strategies.background import Background, Machine
from sessions.engine.strategies.briefing.answers import without_answers
from sessions.engine.strategies.briefing.text import as_text, clip, data, fenced, fitting

SCORER, PACKAGES = 10_000, 1200
"""In characters."""
SHORTEST_QUOTE = 10
"""A shorter line of the scorer, such as a lone number, may well be in a run's own output too."""
MOST_FILES, LARGEST_FILE = 200, 256 << 10
_BUILD_FILE = re.compile(r"(?i)(.*/)?(makefile|justfile)")


def goal(spec: Spec, instructions: str) -> str:
    aims = " and ".join(f"{direction} {name}" for name, direction in spec.goals.items())
    lines = [f"# Goal\n{aims[0].upper()}{aims[1:]}{f' = {spec.score}' if spec.score else ''}."]
    lines += [f"Must hold: {constraint}" for constraint in spec.constraints]
    if spec.evaluator.checks:
        lines.append("The project's checks must still pass.")
    if instructions.strip():
        lines.append(f"\n# The owner's instructions\n{instructions.strip()}")
    return "\n".join(lines)


class Project:
    """`context` is what the owner chose to show. It is shown as it is, unless it must hold the holdout."""

    def __init__(self, spec: Spec, snapshot: Snapshot, background: Background, context: Files = {}) -> None:  # noqa: B006
        self._spec, self._snapshot = spec, snapshot
        self._machine = background.machine()
        self.opened = background.opened()
        self._code = code = self._code_of_a_run()
        withheld = set(code if self._holds_the_holdout else ())
        self.context = {path: content for path, content in context.items() if path not in withheld}
        self.scorer = {} if withheld else dict(self._read([path for path in code if path not in context]))
        """The frozen code that a run uses, less its tables of data. What the command names comes first."""

    def task(self, instructions: str) -> str:
        return "\n\n".join([goal(self._spec, instructions), *self._scoring()])

    def describe(self, instructions: str) -> str:
        parts = [self.task(instructions), data("The machine", self._machine_text())]
        parts += [f"# Read-only file {path}\n{fenced(as_text(text))}" for path, text in self.context.items()]
        return "\n\n".join(filter(None, parts))

    def readme(self) -> str:
        """Where a modifier may see it. It often says what the score stands for."""
        paths = (name + ending for name in ("README", "readme") for ending in (".md", ".rst", ".txt", ""))
        content = next(filter(None, map(self._snapshot.shown, paths)), b"")
        return self._snapshot.secrets.scrub_text(as_text(content))

    def without_its_answers(self, text: str) -> str:
        """A traceback quotes whole lines of the scorer, those that are not shown as they stand included."""
        whole = _lines(self._snapshot.shown(path) or b"" for path in self._code[:MOST_FILES])
        shown = _lines([*self.scorer.values(), *self.context.values(), *self._snapshot.target.values()])
        left_out = {line for line in whole - shown if len(line) >= SHORTEST_QUOTE}
        lines = text.split("\n")
        return "\n".join("<a line of the scorer>" if line.strip() in left_out else line for line in lines)

    @cached_property
    def unshown(self) -> list[str]:
        """Where not all of the scorer's files fit, the room goes to those that lead on from the command.

        The others are mostly libraries that the target uses.
        """
        if sum(map(len, self.scorer.values())) <= SCORER:
            return []
        table, left_out, room = self._spec.evaluator, dict(self.scorer), SCORER
        leads = [f"{table.command} {table.function} {table.setup} tests test benchmarks bench"]
        while leads:
            words = set(re.findall(r"[\w-]+", leads.pop(0)))
            for path, content in list(left_out.items()):
                *folders, name = path.split("/")
                names = {*folders[-1:], name.partition(".")[0], name.partition("_")[0]}
                if len(content) <= room and not words.isdisjoint(names):
                    room -= len(left_out.pop(path))
                    leads.append(content.decode())
        return list(left_out)

    @property
    def _holds_the_holdout(self) -> bool:
        """A holdout that reads no data of its own has its cases in code, which the scorer may share."""
        found = self._snapshot.holdout
        return bool(self._spec.evaluator.holdout) and not (found and found.reasons)

    def _code_of_a_run(self) -> list[str]:
        table = self._spec.evaluator
        module = (table.function or "").partition(":")[0]
        words = re.findall(r"[\w./-]+", f"{table.command or module} {table.setup or ''}")
        named = [word.removeprefix(f"{self._snapshot.project}/").removeprefix("./") for word in words]
        named += [f"{word.replace('.', '/')}.py" for word in named]
        used = dict.fromkeys([*named, *self.opened])
        return [path for path in used if is_source(path) or _BUILD_FILE.fullmatch(path)]

    def _read(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        for path in paths[:MOST_FILES]:
            if (content := self._snapshot.shown(path)) and len(content) <= LARGEST_FILE:
                yield path, without_answers(as_text(content)).encode()

    def _scoring(self) -> Iterator[str]:
        table, scrub = self._spec.evaluator, self._snapshot.secrets.scrub_text
        commands = {"Setup": table.setup, "Command": table.command, "Function": table.function}
        lines = [
            f"{label}: {clip(without_answers(scrub(command)), 600)}"
            for label, command in (commands | {"Checks": table.checks}).items()
            if command and not self._holds_the_holdout
        ]
        limits = f"A run fails after {duration(self._spec.experiment_timeout)}"
        limits += f", or over {table.memory_mb} MB of memory" * bool(table.memory_mb)
        lines.append(f"{limits}.{' It has no network, so nothing can be installed.' * (not table.online)}")
        if table.holdout:
            lines.append("A gain is also measured on cases that you never see.")
        unshown = self.unshown
        if unshown:
            lines.append(f"It also runs these read-only files: {', '.join(fitting(unshown, 1000))}")
        yield "\n".join(["# How a change is scored", *lines])
        for path, content in self.scorer.items():
            if path not in unshown:
                yield f"# Read-only file {path}\n{fenced(content.decode())}"

    def _machine_text(self) -> str:
        if not any(map(can_run, self._snapshot.target)):  # Wording and settings import nothing.
            return "; ".join(self._machine.hardware)
        code = b"\n".join([*self._snapshot.target.values(), *self.scorer.values()]).lower()
        return "\n".join(_described(self._machine, set(re.findall(r"[\w-]+", code.decode(errors="replace")))))


def _lines(files: Iterable[bytes]) -> set[str]:
    return {line.strip() for content in files for line in as_text(content).split("\n")}


def _described(machine: Machine, mentioned: set[str]) -> Iterator[str]:
    yield from filter(None, map("; ".join, (machine.hardware, machine.programs)))
    for language, versions in machine.packages.items():
        names = sorted(versions, key=lambda name: name.lower() not in mentioned)
        listed: Sequence[str] = fitting((f"{name} {versions[name]}," for name in names), PACKAGES)
        more = f", and {len(names) - len(listed)} more" * (len(names) > len(listed))
        yield f"{language} packages: {' '.join(listed).rstrip(',') or 'none'}{more}"
