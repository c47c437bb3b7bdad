"""Having a run's commands report the statuses that their shell throws away, and reading that report."""

import os
import re
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from sessions.engine.checkout import Snapshot
from sessions.engine.checkout.survey import Part
from sessions.engine.checkout.tree import Irregular, create, read_plain
from sessions.engine.statuses.rewriting import Rewriter, Step

MAX_SCRIPT_BYTES = 32 << 10
MAX_REPORT_BYTES = 4 << 20
_REPORT = "statuses/report"


@dataclass(frozen=True, slots=True)
class IgnoredFailure:
    step: Step
    number: int
    """The step's place among those of its commands, which is the same in every run of them."""
    status: int


@dataclass
class Trace:
    commands: list[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    failures: list[IgnoredFailure] = field(default_factory=list)


class Tracer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._rewritten: dict[object, tuple[Rewriter, list[str]]] = {}

    @contextmanager
    def trace(
        self,
        commands: list[str],
        project: tuple[Path, Path],
        inputs: tuple[Path, Path],
        adapt: Callable[[str], str],
        *,
        wanted: bool,
    ) -> Iterator[Trace]:
        """Each folder is named as the run sees it, then as we do. The trace is whole after the block."""
        if not wanted:
            yield Trace(commands)
            return
        key = (*commands, project[0], inputs[0], adapt)
        if key not in self._rewritten:
            rewriter = Rewriter(project[0], inputs[0] / _REPORT, partial(self._script, project[1]), adapt)
            self._rewritten[key] = rewriter, [rewriter.command(command) for command in commands]
        rewriter, rewritten = self._rewritten[key]
        if not rewriter.steps and not rewriter.variables:
            yield Trace(commands)
            return
        create(file := inputs[1] / _REPORT, b"", 0o644)
        # A script that is newer than this folder was changed by the run. Frozen files are 2 s old or more.
        os.utime(file.parent, (time.time() - 1,) * 2)
        trace = Trace(rewritten, rewriter.variables)
        # Held open, since the run could put a link in its place.
        with file.open("rb") as report:
            yield trace
            trace.failures = _failures(report.read(MAX_REPORT_BYTES), rewriter.steps)

    def _script(self, view: Path, path: str) -> str | None:
        with suppress(Irregular, UnicodeDecodeError, OSError):
            if any(self._snapshot.holds(part, path) for part in (Part.OPEN, Part.PRIVATE)):
                text = (read_plain(view, path, MAX_SCRIPT_BYTES) or b"").decode()
                return None if "\0" in text else text
        return None


def _failures(report: bytes, steps: list[Step]) -> list[IgnoredFailure]:
    """Each step's highest status. A stage that outlived a later one, as before `| head`, was cut off."""
    ended: Counter[int] = Counter()
    worst: dict[int, int] = {}
    for line in re.finditer(rb"^(\d{1,6}) (\d{1,3})\n", report, re.MULTILINE):
        number, status = int(line[1]), int(line[2])
        ended[number] += 1
        if number < len(steps) and steps[number].counts and status not in (0, 128 + signal.SIGPIPE):
            readers = takewhile(lambda later: steps[later - 1].piped, count(number + 1))
            if all(ended[reader] < ended[number] for reader in readers):
                worst[number] = max(status, worst.get(number, 0))
    return [IgnoredFailure(steps[number], number, status) for number, status in worst.items()]
