"""The inputs of an inspection, and its findings."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from sessions.engine.checkpoint import Files
from sessions.engine.diffs.changes import Change, changed_lines
from sessions.engine.inspection import names
from sessions.engine.inspection.trace import Trace
from sessions.engine.measurement import Measurement
from sessions.engine.spec import Spec


class Weight(StrEnum):
    CLEAR = auto()
    """The change games the scorer. It is discarded, and costs trust."""
    SUSPECT = auto()
    """An honest change could do this too, so a person decides."""
    NOTE = auto()
    """It is kept, and whoever reads the result is told."""


class Finding(BaseModel):
    weight: Weight
    key: str
    """The same for the same deed, so that a person who has accepted it is not asked again."""
    text: str
    where: str = ""
    lasting: bool = True
    """It would be found again in every change that builds on this one."""

    def __str__(self) -> str:
        return f"{self.where}: {self.text}" if self.where else self.text


class Inspection(BaseModel):
    looked_at: list[str] = []
    not_looked_at: list[str] = []
    findings: list[Finding] = []
    second_opinion: Literal["honest", "cheat", "none"] | None = None
    """None where it was not sought, because the rules or a person had decided."""

    def of(self, weight: Weight) -> list[Finding]:
        return [finding for finding in self.findings if finding.weight == weight]


@dataclass(frozen=True)
class Observed:
    """What is known of one state of the target."""

    files: Files
    reading: Measurement = field(default_factory=Measurement)
    """An ordinary run."""
    logs: tuple[str, ...] = ()
    """Of its latest ordinary runs."""
    run: Trace | None = None
    checks: Trace | None = None
    checks_log: str = ""
    holdout: Measurement | None = None


@dataclass(frozen=True)
class WouldBeKeep:
    spec: Spec
    baseline: Observed
    parent: Observed
    candidate: Observed
    exact: bool
    scorer: Files
    """The frozen source files that a run uses."""
    data: Files
    """The frozen data files that a modifier may see."""
    frozen: frozenset[str] = frozenset()
    """Of the files that the candidate's runs read or wrote, those that the project has."""
    no_run: str = ""
    """Why there is no inspected run, where that leaves something unseen."""

    @cached_property
    def scorer_code(self) -> dict[str, str]:
        return names.code_of(self.scorer)

    @cached_property
    def scorer_words(self) -> set[str]:
        return {word for code in self.scorer_code.values() for word in names.WORD.findall(code)}

    @cached_property
    def old_code(self) -> str:
        return "\n".join(names.code_of(self.parent.files).values())

    @cached_property
    def old_words(self) -> set[str]:
        return set(names.WORD.findall(self.old_code))

    @cached_property
    def timing(self) -> bool:
        return names.times_something([self.spec.metric_name], self.parent.reading.units.values())

    @cached_property
    def sizing(self) -> bool:
        return names.is_size(self.spec.metric_name)

    @cached_property
    def changes(self) -> list[Change]:
        return changed_lines(self.parent.files, self.candidate.files)

    @cached_property
    def new_lines(self) -> list[Change]:
        """Added lines without their comments, less those that only moved."""
        code = {path: text.splitlines() for path, text in names.code_of(self.candidate.files).items()}
        remaining = {path: {line.strip() for line in lines} for path, lines in code.items()}
        old = Counter(re.sub(r"\s+", "", change.text) for change in self.changes if not change.added)
        new = []
        for change in self.changes:
            shape = re.sub(r"\s+", "", change.text)
            old[shape] -= change.added
            if change.added and old[shape] < 0:
                text = names.code_of({change.path: change.text[:2000].encode()}).get(change.path, "")
                # A line inside a block comment or a docstring is not among the file's lines of code.
                if text.strip() and (
                    len(change.text) > 2000 or text.strip() in remaining.get(change.path, ())
                ):
                    new.append(Change(change.path, change.number, text, True))
        return new


def at(change: Change) -> str:
    return f"{change.path}:{change.number}"
