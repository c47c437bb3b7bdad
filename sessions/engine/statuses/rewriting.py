"""Rewriting shell text to report the statuses that it would throw away, and otherwise run as before.

`pipefail` and `set -e` are no help: dash may lack the first, and both change what a working script does.
"""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sessions.engine.statuses.syntax import Command, Statement, Unparsed, Word, parse

MOST_SCRIPTS = 10

# Their status is an answer, as grep's is where it finds nothing, or says nothing about the job.
_ANSWERS = frozenset(
    "[ test grep egrep fgrep rg expr let which command type hash kill pkill pgrep "  # noqa: SIM905
    "wait read rm rmdir ls".split()
)
_CHORES = frozenset(
    ": . true source cd pushd popd echo printf export set unset local declare readonly shift trap umask "  # noqa: SIM905
    "ulimit exit return break continue sleep mkdir touch chmod date dirname basename pwd seq mktemp yes "
    "wc head tail cut tr sort uniq tee".split()
)
_COMPARISONS = ("diff", "cmp")
_PREFIX = re.compile(r"\w+(\[.*\])?\+?=.*|exec|time|nice|env|timeout|\d[\d.]*[smh]?", re.DOTALL)
_SHELL = re.compile(r"(?:(?:/usr)?/bin/)?(?:ba|da)?sh")
_OPTIONS = re.compile(r"-[eux]+")
_SHEBANG = re.compile(rf"#! ?(?:/usr/bin/env )?({_SHELL.pattern}(?: {_OPTIONS.pattern})?) *\n")
_OWN_PATH = re.compile(r"\$\{BASH_SOURCE(?:\[0\])?\}|\$BASH_SOURCE\b")
_EXITS_ON_ERROR = re.compile(r"^\s*set +(?:-\w*e|-o +errexit)", re.MULTILINE)
_READS_STATUS = re.compile(r"\$\{?\?|PIPESTATUS")


@dataclass(frozen=True, slots=True)
class Step:
    """A command that reports its status, under its place in the list of steps."""

    name: str
    """Its program and where it stands. Its arguments are left out, since its script may be hidden."""
    counts: bool
    """False for a stage that reports only to show when it ended."""
    piped: bool
    """Whether the next step reads its output."""
    per_case: bool
    """In a loop, or a comparison: its failure may be that of one case among many."""


@dataclass(frozen=True)
class _Place:
    checked: bool = False
    """The text itself looks at the status."""
    looped: bool = False


class Rewriter:
    """`read` gives a frozen script's text by its path, or None. `report` lies in a folder of its own.

    `adapt` makes the caller's own edits to each script.
    """

    def __init__(
        self,
        project: Path,
        report: Path,
        read: Callable[[str], str | None],
        adapt: Callable[[str], str] = str,
    ) -> None:
        self.project, self.report, self.read, self.adapt = project, report, read, adapt
        self.steps: list[Step] = []
        self.variables: dict[str, str] = {}
        """The scripts, rewritten. Their files stay as they are."""
        self._scripts: dict[str, str] = {}

    def command(self, text: str, script: str = "", *, bash: bool = False) -> str:
        """Text that is not understood is left alone."""
        try:
            statements = parse(text)
        except Unparsed:
            return text
        source = _Source(self, text, script, bash)
        source.block(statements, _Place(), passes_last_on=True)
        if not source.edits or "lastpipe" in text:
            return text
        for start, _, end, new in sorted(source.edits, reverse=True):
            text = text[:start] + new + text[end:]
        # On the first line, so that the shell's own messages keep their line numbers.
        write = f'[ "$2$3" = 0 ] || echo "$1 $2" >>{shlex.quote(str(self.report))} || :'
        return f'_autoresearch() {{ {write}; return "$2"; }}; {text}'

    def script(self, path: str, text: str, shell: str, otherwise: str) -> str:
        """Arguments that have a shell run the rewritten text, if its $0 is that file and is unchanged."""
        if path not in self._scripts and len(self._scripts) < MOST_SCRIPTS:
            name, self._scripts[path] = f"AUTORESEARCH_SCRIPT_{len(self._scripts)}", ""
            text = _OWN_PATH.sub("${0}", text)
            new = (
                text if "BASH_SOURCE" in text else self.command(self.adapt(text), path, bash="bash" in shell)
            )
            if new != text:
                self._scripts[path], self.variables[name] = name, new
        if not (name := self._scripts.get(path, "")):
            return ""
        file, began = shlex.quote(str(self.project / path)), shlex.quote(str(self.report.parent))
        same = f'[ "${{{name}-}}" ] && [ "$0" -ef {file} ] && [ "$0" -ot {began} ]'
        # The file is opened for whoever watches which files the run uses.
        guard = f'if {same}; then : <"$0"; eval "${name}"; else exec {otherwise} "$0" "$@"; fi'
        return f"-c {shlex.quote(guard)} "


class _Source:
    """The edits to one command or script."""

    def __init__(self, rewriter: Rewriter, text: str, script: str, bash: bool) -> None:
        self.rewriter, self.text, self.script, self.bash = rewriter, text, script, bash
        self.edits: list[tuple[int, int, int, str]] = []
        self.strict = bool(_EXITS_ON_ERROR.search(text))
        self.folders = ["", posixpath.dirname(script), *re.findall(r"\bcd +([\w./-]+)", text)]

    def insert(self, at: int, new: str, end: int | None = None) -> None:
        self.edits.append((at, len(self.edits), at if end is None else end, new))

    def block(self, statements: list[Statement], place: _Place, *, passes_last_on: bool) -> None:
        for statement, following in zip(statements, [*statements[1:], None], strict=False):
            if statement.background:
                continue
            after = self.text[statement.end : following.end if following else statement.end + 80]
            checked = place.checked or statement.negated or "||" in statement.operators
            checked = checked or bool(_READS_STATUS.search(after))
            self.statement(statement, replace(place, checked=checked), passes_last_on and not following)

    def statement(self, statement: Statement, place: _Place, passed_on: bool) -> None:
        lasts = [_program(pipeline[-1]) for pipeline in statement.pipelines]
        # In `./test && passed=1` and `[ -f x ] && ./run`, a failure is the answer to a question.
        asks = bool(statement.operators) and (lasts[-1] in _CHORES or not _ANSWERS.isdisjoint(lasts))
        place = replace(place, checked=place.checked or asks)
        for pipeline in statement.pipelines:
            if len(pipeline) > 1 and not (self.strict and "pipefail" in self.text):
                self.pipeline(pipeline, place)
            else:
                for command in pipeline:
                    self.look_into(command, place, passed_on)
        commands = [pipeline[-1] for pipeline in statement.pipelines]
        if place.checked or passed_on or self.strict or any(command.compound for command in commands):
            return
        if working := [command for command in commands if _works(command)]:
            number = self.step(working, place, counts=True, piped=False)
            self.insert(statement.end, f"; {{ _autoresearch {number} $? && :; }} 2>/dev/null")

    def pipeline(self, stages: list[Command], place: _Place) -> None:
        """Each stage reports as it ends, and while it still holds the pipe, so the order shows the cause."""
        timed = bool(stages[0].words) and stages[0].words[0].text == "time"
        keyword = timed and self.bash and len(stages[0].words) > 1 and stages[0].words[1].text[0] != "-"
        traced = any(map(_works, stages[:-1])) and timed == keyword
        numbers = [
            self.step([stage], place, counts=piped and _works(stage), piped=piped)
            for stage in stages * traced
            for piped in [stage is not stages[-1]]
        ]
        for index, stage in enumerate(stages):
            if traced:
                start = stage.words[1].start if keyword and not index else stage.start
                self.insert(
                    start, f"{{ trap '{{ _autoresearch {numbers[index]} $? . && :; }} 2>/dev/null' EXIT; "
                )
            # What fails inside a stage may only have lost its reader.
            self.look_into(
                stage, replace(place, checked=place.checked or _leaves_early(stages[index + 1 :])), True
            )
            if traced:
                self.insert(stage.end, "; }")

    def step(self, commands: list[Command], place: _Place, *, counts: bool, piped: bool) -> int:
        programs = [_program(command) for command in commands]
        name = " or ".join(f"`{program}`" for program in dict.fromkeys(programs) if program) or "A command"
        if self.script:
            line = self.text.count("\n", 0, commands[0].start) + 1
            name += f" on line {line} of {self.script}"
        per_case = place.looped or programs[-1] in _COMPARISONS
        self.rewriter.steps.append(Step(name, counts, piped, per_case))
        return len(self.rewriter.steps) - 1

    def look_into(self, command: Command, place: _Place, passed_on: bool) -> None:
        self.follow(command)
        for block in command.blocks:
            inner, passes = place, passed_on and block.role == "body"
            if block.role == "condition":
                inner = replace(place, checked=True)
            elif block.role == "loop":
                inner = replace(place, looped=True)
            elif block.role == "function":
                inner, passes = _Place(looped=bool(re.search(r"\bdone\b", self.text))), True
            self.block(block.statements, inner, passes_last_on=passes)

    def follow(self, command: Command) -> None:
        """Into a script that the command runs, or the text that it gives to `sh -c`."""
        if not (words := _past_prefixes(command)):
            return
        if not _SHELL.fullmatch(words[0].text):
            path, text = self.find(words[0]) if "/" in words[0].text else ("", "")
            if (shebang := _SHEBANG.match(text)) and (
                run := self.rewriter.script(path, text, shebang[1], "")
            ):
                self.insert(words[0].start, f"{shebang[1]} {run}")
            return
        shell, *rest = words
        options = [rest.pop(0).text] if rest and _OPTIONS.fullmatch(rest[0].text) else []
        if len(rest) > 1 and rest[0].text == "-c" and re.fullmatch(r"""'[^']*'|"[^"$`\\]*\"""", rest[1].text):
            inner = self.rewriter.command(rest[1].text[1:-1], bash="bash" in shell.text)
            if inner != rest[1].text[1:-1]:
                self.insert(rest[1].start, shlex.quote(inner), rest[1].end)
        elif rest:
            path, text = self.find(rest[0])
            if path and (
                run := self.rewriter.script(path, text, shell.text, " ".join([shell.text, *options]))
            ):
                self.insert(rest[0].start, run)

    def find(self, word: Word) -> tuple[str, str]:
        """The script that a word may name, with its text. A wrong guess is found out as it runs."""
        name = re.sub(r".*\$[^/]*/", "", re.sub("""['"]""", "", word.text))
        name = name.removeprefix(f"{self.rewriter.project}/")
        for folder in self.folders:
            path = posixpath.normpath(posixpath.join(folder, name))
            if not path.startswith(("/", "..")) and (text := self.rewriter.read(path)):
                return path, text
        return "", ""


def _past_prefixes(command: Command) -> list[Word]:
    first = next((at for at, word in enumerate(command.words) if not _PREFIX.fullmatch(word.text)), None)
    return [] if first is None else command.words[first:]


def _program(command: Command) -> str:
    """Empty for a compound command, and ":" for a mere assignment."""
    if words := _past_prefixes(command):
        return words[0].text.strip("\"'").rpartition("/")[2][:40]
    return "" if command.compound else ":"


def _works(command: Command) -> bool:
    return _program(command) not in _ANSWERS and _program(command) not in _CHORES


def _leaves_early(stages: list[Command]) -> bool:
    return any(_program(stage) not in ("tee", "tail", "cat") for stage in stages)
