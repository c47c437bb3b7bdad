"""What a person can do to a session. Every entry point calls these, and each checks the person's rights."""

import math
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from sessions import states
from sessions.access import Actor, Right
from sessions.analysis.verifications import being_verified, verifications
from sessions.engine.checkout import Snapshot, check_target
from sessions.engine.checkpoint import Files
from sessions.engine.compute.dispatch import local_part, require_hosts
from sessions.engine.errors import Conflict, Refused
from sessions.engine.inputs.needs import unmet_needs
from sessions.engine.inputs.scorer import Scorer
from sessions.engine.paths import expanded
from sessions.engine.sandbox import protection, require_compute, require_protection
from sessions.engine.sandbox.environment import environment, withheld_variables
from sessions.engine.sandbox.policy import grants
from sessions.engine.sealing import redact, reseal
from sessions.engine.spec import Spec
from sessions.engine.spec.differences import differences
from sessions.engine.spec.reading import read_fields
from sessions.engine.spec.rereading import base_of, reread
from sessions.engine.strategies import check_stage
from sessions.engine.strategies.exploring.parents import approved
from sessions.engine.text import storable
from sessions.governor import governor
from sessions.instructions import read_instructions
from sessions.models import (
    Checkpoint,
    Epoch,
    Experiment,
    Kind,
    Note,
    Schedule,
    Session,
    Status,
    StopReason,
    Submission,
)
from sessions.models.db import write
from sessions.models.experiment import REVIEW
from sessions.models.schedule import next_time
from sessions.session_secrets import sealed_spec, secrets_of, with_secrets
from sessions.store import events, records

MAX_NOTE = 4000
MAX_DESCRIPTION = 2000
MAX_QUEUED_MUTATIONS = 100


def launch(
    actor: Actor,
    spec: Spec,
    directory: Path,
    *,
    spec_file: Path | None = None,
    queue: bool = True,
    kind: Kind = Kind.SANDBOXED,
    start: Files | None = None,
    along: Callable[[Session], None] | None = None,
) -> Session:
    """Store a new session, with its snapshot of the project.

    Without `queue` no worker takes it, since the caller will run it.
    `start` stands in for the target on disk, to go on from a checkpoint.
    `along` runs in the transaction that stores the session: if it raises, nothing is launched.
    """
    directory = expanded(directory).resolve()
    workspace = actor.workspace(spec.workspace, Right.RUN)
    governor().admit(actor, workspace, spec, directory)
    if not queue and kind != Kind.EMBEDDED:  # A worker may have what this host lacks.
        require_compute(spec)
    spec = with_secrets(spec, workspace.sessions.filter(directory=str(directory)))
    session = Session(workspace=workspace, name=spec.name, kind=kind, created_by=actor.user)
    session.spec, session.directory = spec, str(directory)
    with suppress(Refused):  # A file that cannot be read now is not read later either.
        if spec_file:
            session.spec_base, session.spec_file = base_of(spec, read_fields(spec_file)), str(spec_file)
    session.seed = secrets.randbelow(2**31) if spec.seed is None else spec.seed
    session.wake_at = timezone.now() if queue else None
    try:
        snapshot = _take_snapshot(session, spec, session.snapshot_folder, [start or {}])
        target = snapshot.target if start is None else snapshot.sealed(start)
        _check_start(spec, target)
        spec, session.spec_base = sealed_spec(spec, session.spec_base, snapshot)
        session.spec = spec
        session.protection = "none" if kind == Kind.EMBEDDED else protection(spec)
        with write():
            session.baseline = Checkpoint.store(target)
            session.front = [session.baseline]
            session.save(force_insert=True)
            launched = {"spec": spec.as_json(), "directory": session.directory, "baseline": session.baseline}
            with session.changing():
                Epoch.objects.create(session=session, number=1, spec_text=session.spec_text)
                events.emit(session, "session.launched", launched, str(actor))
            if along:
                along(session)
            if spec.schedule and queue:
                _schedule(actor, session, spec.schedule)
    except BaseException:
        shutil.rmtree(session.folder, ignore_errors=True)
        raise
    return session


def _schedule(actor: Actor, session: Session, cron: str) -> None:
    order = {"cron": cron, "next_at": next_time(cron, timezone.now()), "last": session, "problem": ""}
    Schedule.objects.update_or_create(
        workspace=session.workspace,
        name=session.name,
        directory=session.directory,
        defaults=order | {"local": actor.local, "roots": list(actor.roots)},
    )


def _take_snapshot(session: Session, spec: Spec, folder: Path, like: list[Files]) -> Snapshot:
    directory = Path(session.directory)
    if not directory.is_dir():
        raise Refused(f"{directory} is not a folder", "directory")
    _require_no_verification(spec, directory)
    read_instructions(spec, directory)
    folder.parent.mkdir(parents=True, exist_ok=True)
    snapshot = Snapshot.take(spec, directory, folder, settings.HOME, like)
    if session.kind != Kind.EMBEDDED:
        require_protection(spec, snapshot)
    for access in (local_part(spec).evaluator, *spec.modifier):
        grants(snapshot, settings.HOME, access)
    _require_variables(spec, snapshot)
    require_hosts(spec, snapshot, settings.HOME)
    return snapshot


def _require_variables(spec: Spec, snapshot: Snapshot) -> None:
    """As far as the commands and the files that they name tell. The baseline's first run shows the rest."""
    table = spec.evaluator
    module = (table.function or "").partition(":")[0].removesuffix(".py").replace(".", "/")
    commands = [table.setup, table.command or f"{module}.py", table.checks, table.holdout]
    scorer = Scorer.read(snapshot, snapshot.target, commands)
    if refusal := unmet_needs(scorer, withheld_variables(snapshot, environment(snapshot, table))).refusal:
        raise Refused(refusal, "evaluator.env")


def _check_start(spec: Spec, target: Files) -> None:
    if strays := [path for path in target if not spec.targets(path)]:
        raise Refused(f"must include {strays[0]}, which the state to start from holds", "target")
    for stage in spec.all_stages:
        check_stage(spec, stage, target)


def require_unused_system(spec: Spec, directory: Path) -> None:
    """For runs outside a session: a live system that a session or a verification is using is left alone."""
    if spec.evaluator.live:
        unfinished = Session.objects.filter(directory=str(directory), finished_at=None)
        if any(session.spec.evaluator.live for session in unfinished):
            raise Conflict(
                f"A session is using this project's {spec.evaluator.isolation} system. Stop it first."
            )
    _require_no_verification(spec, directory)


def _require_no_verification(spec: Spec, directory: Path) -> None:
    sessions = Session.objects.filter(directory=str(directory)).only("id") if spec.evaluator.live else []
    for session in filter(being_verified, sessions):
        if (latest := verifications(session)) and latest[0].running and latest[0].started.data["live"]:
            system = f"this project's {spec.evaluator.isolation} system"
            raise Conflict(f"A verification is using {system}. Wait for it, or cancel it.")


def wake(session: Session) -> None:
    """Tell the runner that there are new rows to read, or ask for a runner."""
    with session.changing():
        session.inbox += 1
        if session.status == Status.AWAITING_APPROVAL:
            session.status = Status.QUEUED
        if not session.finished:
            session.wake_at = timezone.now()


def _steerable(actor: Actor, session: Session) -> None:
    actor.require(Right.RUN, session.workspace_id)
    if session.finished:
        raise Conflict(f"{session.name} has already ended: it is {session.status}.")


def pause(actor: Actor, session: Session) -> None:
    """Runs in flight end first, and nothing that they found is lost."""
    with session.changing():
        _steerable(actor, session)
        if session.status == Status.QUARANTINED:
            raise Conflict(f"{session.name} is quarantined, so it runs nothing until it is reviewed.")
        if session.status == Status.PAUSED or session.pausing:
            return
        _pause(session)
        events.emit(session, "session.paused", {}, str(actor))


def _pause(session: Session) -> None:
    if session.attended or session.needs_restore:
        session.pausing = True
        wake(session)
    else:
        session.status, session.claim, session.wake_at = Status.PAUSED, "", None


def resume(actor: Actor, session: Session, *, queue: bool = True) -> None:
    with session.changing():
        _steerable(actor, session)
        if session.status == Status.QUARANTINED:
            raise Conflict(f"{session.name} is quarantined: only a review under Approvals releases it.")
        if session.deferred_until and session.deferred_until > timezone.now():
            session.deferred_until = None  # Its owner may have lifted the limit.
            if queue:
                wake(session)
        if session.status == Status.PAUSED or session.pausing:
            session.pausing = False
            if session.status == Status.PAUSED:
                session.status = Status.QUEUED
            events.emit(session, "session.resumed", {}, str(actor))
            if queue:
                wake(session)


def stop(actor: Actor, session: Session) -> None:
    """Runs in flight are killed, and a live system gets its best state back. Stopping twice is harmless."""
    with session.changing():
        actor.require(Right.RUN, session.workspace_id)
        if session.finished:
            return
        events.emit(session, "session.stopped", {}, str(actor))
        end(session)


def end(session: Session) -> None:
    """Stop for a person whose right to do so has been checked."""
    with session.changing():
        session.stop_reason, session.pausing = StopReason.USER, False
        # A runner that died may not have brought its last keeps to the branch.
        unpublished = session.claim and session.ever_kept and session.kind == Kind.SANDBOXED
        owed = session.attended or session.needs_restore or unpublished
        if session.status != Status.QUARANTINED and owed:
            if session.status == Status.PAUSED:
                session.status = Status.QUEUED
            wake(session)
        else:
            records.finish(session)


def require_ended(session: Session) -> None:
    if not session.finished:
        raise Conflict(f"{session.name} is {session.get_status_display().lower()}. Stop it first.")


def archive(actor: Actor, session: Session, *, archived: bool = True) -> None:
    """Take an ended session out of the lists, or bring it back. Nothing else about it changes."""
    with session.changing():
        actor.require(Right.RUN, session.workspace_id)
        if session.archived != archived:
            require_ended(session)
            session.archived = archived
            events.emit(session, "session.archived" if archived else "session.unarchived", {}, str(actor))


def unarchive(actor: Actor, session: Session) -> None:
    archive(actor, session, archived=False)


def _spec_to_take_in(actor: Actor, session: Session) -> tuple[Spec, str]:
    actor.require(Right.RUN, session.workspace_id)
    if session.kind == Kind.IMPORTED:
        raise Conflict("An imported session has no project to measure.")
    session.refresh_from_db()
    spec, spec_base = reread(session.spec, session.spec_path, session.spec_base)
    governor().admit(actor, session.workspace, spec, Path(session.directory))
    return with_secrets(spec, Session.objects.filter(id=session.id)), spec_base


def spec_changes(actor: Actor, session: Session) -> list[str]:
    """What a rebaseline would change in the spec, one line for each key. Raises Refused as it would."""
    return _changes_to(session, _spec_to_take_in(actor, session)[0])


def _changes_to(session: Session, spec: Spec) -> list[str]:
    before, known = with_secrets(session.spec, Session.objects.filter(id=session.id)), secrets_of(session)
    return [redact(str(change), known) for change in differences(before, spec)]


def rebaseline(
    actor: Actor, session: Session, *, queue: bool = True, shown: list[str] | None = None
) -> list[str]:
    """Take in the project and spec as they are now, as a new epoch. Returns the target's edited paths.

    Those edits go into the baseline and every best state. An ended session reopens, and a paused one stays
    paused. `shown` is what `spec_changes` told the person: any other change to the spec is refused.
    """
    spec, spec_base = _spec_to_take_in(actor, session)
    if shown is not None and shown != _changes_to(session, spec):
        raise Conflict("The spec has changed since this page was opened. Nothing was done: read it again.")
    draft = session.folder / f"epoch-{secrets.token_hex(4)}.new"
    try:
        snapshot = _take_snapshot(
            session, spec, draft, [states.original(session), *map(states.load, session.front)]
        )
        sealed, spec_base = sealed_spec(spec, spec_base, snapshot)
        protected = session.protection if session.kind == Kind.EMBEDDED else protection(spec)
        while True:
            merged_for, carried = (session.epoch, session.front), _carry_over(session, spec, snapshot)
            with session.changing():
                if (session.epoch, session.front) != merged_for:
                    continue  # Merging is too slow for the lock, and a change was kept meanwhile.
                if session.status == Status.QUARANTINED:
                    raise Conflict(f"{session.name} is quarantined: release it under Approvals first.")
                records.abandon_open_experiments(session, "The session was rebaselined")
                paused = session.status == Status.PAUSED or session.pausing
                _open_epoch(session, sealed)
                session.protection, session.spec_base = protected, spec_base
                shutil.rmtree(session.snapshot_folder, ignore_errors=True)
                draft.rename(session.snapshot_folder)
                events.emit(session, "session.rebaselined", {"spec": sealed.as_json()}, str(actor))
                if carried.edited:
                    events.emit(session, events.EDITS_TAKEN_IN, carried.store(session), str(actor))
                session.wake_at = timezone.now() if queue else None
                if paused:
                    _pause(session)
                return carried.edited
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _carry_over(session: Session, spec: Spec, snapshot: Snapshot) -> states.CarriedStates:
    try:
        carried = states.carry_over(session, snapshot)
    except Conflict as conflict:
        raise Conflict(
            f"{conflict} Neither the session nor your files were changed. Revert that edit and "
            "rebaseline again, or start a new session on the project as it is."
        ) from None
    _check_start(spec, carried.front[0])
    return carried


def _open_epoch(session: Session, spec: Spec) -> None:
    session.spec, session.epoch = spec, session.epoch + 1
    session.stage = min(session.stage, len(spec.modifier) - 1)
    session.status, session.stop_reason, session.message, session.finished_at = Status.QUEUED, "", "", None
    session.claim, session.pausing, session.doubted, session.last_setback = "", False, False, ""
    session.baseline_score = session.best_score = session.holdout_start = session.holdout_end = None
    session.interval, session.gain_interval, session.unconfirmed = None, None, False
    session.cautions, session.deferred_until, session.archived = {}, None, False
    last = session.experiments.order_by("-number").values_list("number", flat=True).first()
    Epoch.objects.create(session=session, number=session.epoch, after=last or 0, spec_text=session.spec_text)


def note(actor: Actor, session: Session, text: str) -> Note:
    """It reaches every later proposal of a strategy that reads instructions, which a sweep does not."""
    if not text.strip() or len(text) > MAX_NOTE:
        raise Refused(f"a note holds 1 to {MAX_NOTE:,} characters", "text")
    text = redact(text, secrets_of(session))
    with session.changing():
        _steerable(actor, session)
        made = Note.objects.create(session=session, text=storable(text.strip()), author=str(actor))
        session.inbox += 1
        events.emit(session, "session.note", {"text": made.text}, made.author)
    return made


def submit(
    actor: Actor,
    session: Session,
    description: str,
    files: Mapping[str, bytes | None],
    *,
    estimated_risk: float = 0.0,
    origin: str = "person",
    parent: str = "",
    as_written: bool = False,
) -> Submission:
    """Queue a mutation of `parent`, by default the best: new content for some files, or None to delete.

    It passes the same guards, gate and verdict as any other. It is measured as written, except that an
    agent's change of a former best is moved onto the current one unless it asks for `as_written`.
    """
    if not description.strip() or len(description) > MAX_DESCRIPTION:
        raise Refused(f"a description holds 1 to {MAX_DESCRIPTION:,} characters", "description")
    if not (math.isfinite(estimated_risk) and 0 <= estimated_risk <= 1):
        raise Refused("must be from 0 to 1", "estimated_risk")
    if not all(path and path.isprintable() for path in files):
        raise Refused("each path must be one line of text", "files")
    session.refresh_from_db()
    _steerable(actor, session)
    parent = parent or session.best
    require_parent(session, parent)
    before = Checkpoint.load(parent)
    after = {path: content for path, content in {**before, **files}.items() if content is not None}
    if too_much := check_target(after):
        raise Refused(too_much, "files")
    snapshot = Snapshot.open(session.snapshot_folder)
    sealed = reseal(after, before, snapshot.vault, snapshot.secrets.distinctive)
    description = redact(description, snapshot.secrets)
    with session.changing():
        _steerable(actor, session)
        if session.submissions.filter(number=None).count() >= MAX_QUEUED_MUTATIONS:
            raise Conflict(f"{MAX_QUEUED_MUTATIONS} mutations are queued already.")
        submission = Submission.objects.create(
            session=session,
            origin=origin,
            author=str(actor),
            parent=parent,
            candidate=Checkpoint.store(sealed, before),
            description=storable(description.strip()),
            estimated_risk=estimated_risk,
            as_written=as_written or origin == "person" or not _was_best(session, parent),
        )
        submitted = {"description": submission.description, "candidate": submission.candidate}
        events.emit(session, "mutation.submitted", submitted, submission.author)
        wake(session)
    return submission


def _was_best(session: Session, checkpoint: str) -> bool:
    return checkpoint in (session.baseline, *session.front) or bool(session.numbers_of([checkpoint]))


def may_build_on(session: Session, checkpoint: str) -> bool:
    offered = session.experiments.filter(candidate=checkpoint).defer("log").order_by("number")
    return _was_best(session, checkpoint) or bool(approved(experiment.trial() for experiment in offered))


def require_parent(session: Session, checkpoint: str) -> None:
    """Raises Refused unless a change may build on this state."""
    if not session.has_checkpoint(checkpoint):
        raise Refused("is not a checkpoint of this session", "parent")
    if not may_build_on(session, checkpoint):
        raise Refused(
            "You can build only on a finished experiment that was allowed to run, and that did not "
            "tamper, cheat or come under suspicion of cheating."
        )


def try_again(session: Session, experiment: Experiment) -> None:
    """Queue a suspect win that people have accepted. In a session that has ended, it can only be applied."""
    if not session.finished:
        same = {name: getattr(experiment, name) for name in ("author", "parent", "candidate", "description")}
        same |= {"source": experiment.number, "as_written": bool(experiment.rival)}
        Submission.objects.create(session=session, origin=REVIEW, **same)
        wake(session)
