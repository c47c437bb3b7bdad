"""A session's states beside the user's own edits to the target, for an apply, a rebaseline and a verify.

Each state is a change to an *original*: the target as the project holds it with nothing of the session's
in it. A rebaseline that takes in the user's edits makes a new original, and carries the states over to it.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sessions.engine.checkout import Snapshot
from sessions.engine.checkpoint import Files, checkpoint_id
from sessions.engine.diffs.ancestry import edited_from
from sessions.engine.diffs.changes import changed_paths, merge
from sessions.engine.errors import Conflict, NotFound, Refused
from sessions.engine.outcomes import Outcome
from sessions.governor import governor
from sessions.models import Checkpoint, Event, Experiment, Session
from sessions.store import events


def load(checkpoint: str) -> Files:
    with suppress(Checkpoint.DoesNotExist, LookupError, AttributeError, zlib.error):
        if checkpoint_id(files := Checkpoint.load(checkpoint)) == checkpoint:
            return files
    raise Conflict(f"The stored files of checkpoint {checkpoint[:12]} no longer match their hash.")


def edits_taken_in(session: Session) -> list[Event]:
    """One event for each rebaseline that found edits, oldest first."""
    return list(session.events.filter(type=events.EDITS_TAKEN_IN).order_by("id")) if session.epoch > 1 else []


def first_baseline(session: Session) -> str:
    if not edits_taken_in(session):
        return session.baseline
    return str(session.events.get(type="session.launched").data["baseline"])


def original(session: Session, epoch: int | None = None) -> Files:
    """By default the current epoch's. It is the baseline, unless the session began from a checkpoint."""
    for event in reversed(edits_taken_in(session)):
        if event.data["epoch"] <= (epoch or session.epoch):
            return load(event.data["original"])
    with suppress(Refused):  # A pruning spares this snapshot where it differs from the baseline.
        if target := Snapshot.open(session.folder / "epoch-1").target:
            return target
    return load(first_baseline(session))


def kept_experiment(session: Session, number: int) -> Experiment:
    """A suspect win counts as kept once people have accepted it."""
    experiment = session.experiments.filter(number=number).first()
    if experiment is None:
        raise NotFound(f"{session.name} has no experiment {number}.")
    if not governor().can_apply(experiment):
        raise Conflict(f"Experiment {number} was not kept. Name one that was.")
    return experiment


def state_after(session: Session, experiment: Experiment) -> Files:
    """Its candidate, with the edits that later rebaselines took in. Raises Conflict."""
    for checkpoint, number in session.carried.items():
        if number == experiment.number:
            return load(checkpoint)
    if experiment.epoch == session.epoch:
        return load(experiment.candidate)
    try:
        return merge(original(session, experiment.epoch), original(session), load(experiment.candidate))
    except Conflict as conflict:
        what = f"Experiment {experiment.number} conflicts with your own edits, which a rebaseline took in."
        raise Conflict(f"{what} {conflict}") from None


def last_applied(session: Session) -> Files | None:
    """What the last apply wrote. None after an undo, and where later edits have replaced part of it."""
    if number := governor().applied(session):
        with suppress(Conflict):
            return state_after(session, kept_experiment(session, number))
    return None


@dataclass(frozen=True)
class OwnEdits:
    """What the user has changed in the target."""

    start: Files
    """The state that they edited: the original, or one that an apply, a merge or a patch put there."""
    on_disk: Files

    @property
    def paths(self) -> list[str]:
        return changed_paths(self.start, self.on_disk)

    def onto(self, state: Files, name: str) -> Files:
        """The state with these edits. `name` says which state it is, should they conflict."""
        try:
            return merge(self.start, self.on_disk, state)
        except Conflict as conflict:
            raise Conflict(f"Your own edits to the target conflict with {name}. {conflict}") from None


def own_edits(session: Session, on_disk: Files) -> OwnEdits:
    """`on_disk` is sealed, as checkpoints are."""
    start = edited_from(on_disk, original(session), _current_states(session), last_applied(session))
    return OwnEdits(start, on_disk)


def _current_states(session: Session) -> Iterator[Files]:
    """Those that are changes to the current original, newest first."""
    since = max((event.data["epoch"] for event in edits_taken_in(session)), default=1)
    keeps = session.experiments.filter(decision=Outcome.KEPT, epoch__gte=since).order_by("-number")
    known = [*keeps.values_list("candidate", flat=True), *session.carried, session.baseline]
    return map(load, dict.fromkeys(known))


def require_whole_target(snapshot: Snapshot, *states: Files) -> None:
    """A file that has left the target, but is still in the project, must not pass for a deleted one."""
    for path in sorted({path for files in states for path in files} - snapshot.target.keys()):
        if (snapshot.project / path).exists():
            raise Refused(f"must include {path}, which the session's states hold", "target")


@dataclass(frozen=True)
class CarriedStates:
    """The baseline and the best states with the user's edits in them, not yet stored."""

    edited: list[str]
    original: Files
    baseline: Files
    front: list[Files]
    kept: dict[int, Files]
    """By the experiment that each comes from."""

    def store(self, session: Session) -> dict[str, Any]:
        """Store these versions as the session's baseline and front. Return the audit event's data."""
        session.baseline = Checkpoint.store(self.baseline)
        session.front = list(dict.fromkeys(map(Checkpoint.store, self.front)))
        carried = {Checkpoint.store(files): number for number, files in self.kept.items()}
        carried.pop(session.baseline, None)
        session.carried, session.best_number = carried, carried.get(session.best)
        return {
            "epoch": session.epoch,
            "paths": self.edited,
            "original": Checkpoint.store(self.original),
            "baseline": session.baseline,
            "front": session.front,
            "carried": carried,
        }


def carry_over(session: Session, snapshot: Snapshot) -> CarriedStates:
    """Onto the target in a new snapshot. Raises Conflict, and writes nothing."""
    states = {checkpoint: load(checkpoint) for checkpoint in (*session.front, session.baseline)}
    require_whole_target(snapshot, *states.values())
    edits = own_edits(session, snapshot.target)
    start = checkpoint_id(edits.start)
    numbers = session.numbers_of([*session.front, start])
    merged = {start: edits.on_disk}
    for checkpoint, files in states.items():
        name = f"experiment {numbers[checkpoint]}" if checkpoint in numbers else "the baseline"
        merged[checkpoint] = edits.onto(files, name)
    undone = merged[session.baseline]
    with suppress(Conflict):  # They edit the checkpoint that the session began from, which is now theirs.
        undone = edits.onto(original(session), "the original")
    return CarriedStates(
        edited=edits.paths,
        original=undone,
        baseline=merged[session.baseline],
        front=[merged[checkpoint] for checkpoint in session.front],
        kept={number: merged[checkpoint] for checkpoint, number in numbers.items()},
    )
