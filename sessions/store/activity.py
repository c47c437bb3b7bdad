"""What a runner is doing this second. It is a file, not a row: losing it loses nothing."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sessions.models import Session


@dataclass(frozen=True)
class Activity:
    number: int | None
    """The experiment, or None for a run of the baseline or the best."""
    doing: str
    """Either "proposing", "probing", "publishing", "second opinion" or a reading's purpose."""
    since: float
    """Unix time."""
    log: str
    curves: dict[str, Any] = field(default_factory=dict)


def show_activities(session: Session, activities: list[Activity]) -> None:
    draft = session.folder / "live.new"
    with suppress(OSError):
        draft.write_text(json.dumps([vars(activity) for activity in activities]))
        draft.replace(session.folder / "live.json")


def activities(session: Session) -> list[Activity]:
    if session.attended:
        with suppress(OSError):
            return [Activity(**entry) for entry in json.loads((session.folder / "live.json").read_text())]
    return []
