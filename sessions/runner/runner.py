"""Running a claimed session: steps in a transaction, jobs outside it, until there is nothing to do."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from threading import Event

from django.db import connection
from django.utils import timezone

from sessions import loop
from sessions.engine.clock import Stopwatch
from sessions.engine.compute.messages import RunLost
from sessions.engine.cost import CapReached
from sessions.engine.errors import Cancelled, HostFault, Refused, is_host_fault
from sessions.models import Kind, Session, Status, StopReason
from sessions.models.db import OUTAGES
from sessions.runner import claims
from sessions.runner.heartbeat import heartbeat
from sessions.steps import lookahead
from sessions.steps.state import Callables, ClaimLost, Job, RunnerState, Step, Unlocked

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
SHORT_WAIT_SECONDS = 2.0
"""A runner sits out a wait up to this long, since giving a session up means reading it in again."""
TURN_SECONDS = 10.0
"""Seconds that a session runs before yielding to a queued one, for each second that it took to load."""
LOOK_AROUND_SECONDS = 1.0
HARMLESS_SUSPENSION = 0.01
"""As a share of a job's time. A night's run is not made again for a hiccup of a second."""
MOST_REPEATS = 2
"""A host that suspends every run, as a shared cluster may, must still get its results."""


@dataclass(frozen=True)
class RunnerOptions:
    foreground: bool = False
    """Take the session from any other runner, and keep it through waits that need no person."""
    shutdown: Event = field(default_factory=Event)
    """Once set, runs in flight are killed, to be made again by the next runner."""
    draining: Event = field(default_factory=Event)
    """Once set, runs in flight end by themselves, and no other starts."""
    others_wait: Callable[[], bool] = lambda: False
    callables: Callables = field(default_factory=Callables)


def is_transient(error: Exception) -> bool:
    """A full disk or a lost database says nothing about the session, which goes on once the fault is gone."""
    return isinstance(error, OUTAGES) or is_host_fault(error)


def run_session(session_id: str, options: RunnerOptions, *, take_over: bool) -> None:
    """Claim the session, and run it until it ends or has to wait. Raises only a fault that `is_transient`."""
    session = claims.claim(session_id, take_over=take_over)
    if session is None:
        return
    token, spent, about = session.claim, time.thread_time(), {"session": session_id}
    logger.info("Took %s", session.name, extra=about)
    try:
        # Django lets the driver's own error through when a lost cursor is closed.
        with connection.wrap_database_errors, heartbeat(session, options.shutdown) as held:
            held.state = state = _prepare(session, options.callables)
            turn = TURN_SECONDS * max(1.0, time.thread_time() - spent)
            with closing(state.sandbox):
                _Runner(state, options, turn).go()
        logger.info("Left %s, which is %s", session.name, session.status, extra=about)
    except ClaimLost:
        logger.info("%s is no longer this runner's", session.name, extra=about)
    except Exception as error:
        if is_transient(error):
            claims.abandon(session_id, token, error)
            raise
        logger.exception("%s failed", session.name, extra=about)
        claims.fail(session_id, token, error)


def _prepare(session: Session, callables: Callables) -> RunnerState:
    """What this host lacks, another may have, so that is a fault of the host and does not end the session."""
    try:
        state = RunnerState(session, callables)
    except Refused as refusal:
        raise HostFault(str(refusal)) from None
    if session.kind == Kind.SANDBOXED and state.sandbox.protection != session.protection:
        if state.sandbox.protection == "none":
            raise HostFault(f"It was launched under {session.protection}, and no sandbox works on this host.")
        with state.writing(session):
            session.protection = state.sandbox.protection
    return state


class _Runner:
    def __init__(self, state: RunnerState, options: RunnerOptions, turn: float) -> None:
        self.state, self.options = state, options
        self.pool = ThreadPoolExecutor(2 * state.spec.parallel, f"session-{state.session.id}")
        self.futures: dict[Future[bool], Job] = {}
        self.turn_ends = time.monotonic() + turn
        self.unlocked: Unlocked | None = None
        self.repeats: dict[tuple[int | None, str], int] = {}
        """How often in a row each job has been suspended."""

    def go(self) -> None:
        state, session = self.state, self.state.session
        ended: list[tuple[Job, bool]] = []
        then: Callable[[], object] | None = None
        settled = True
        try:
            while True:
                self._consider_leaving(settled)
                with state.writing(session):
                    session.seconds = state.seconds
                    state.read_inbox()
                    if then:
                        then()
                    for job, whole in ended:
                        state.in_flight.remove(job)
                        if whole:
                            job.finish()
                            if not job.essential:
                                session.setbacks = 0
                    started = self._steps()
                    if session.finished or (not state.in_flight and not self.unlocked and self._rests()):
                        return
                if self.unlocked:
                    self._start(started)
                    ended, then, self.unlocked = [], self.unlocked.work(), None
                    settled = False
                else:
                    ended, then, settled = self._work(started), None, True
        finally:
            for job in state.in_flight:
                job.cancel.set()
            self.pool.shutdown()

    def _consider_leaving(self, settled: bool) -> None:
        """A turn does not end straight after unlocked work, or a session might never get past it."""
        if self.options.shutdown.is_set() or self.options.draining.is_set():
            self.state.leaving = True
        elif settled and time.monotonic() > self.turn_ends:
            # Asked anew each time: while this session's runs end, another may already have made way.
            self.state.leaving = _unless_database_is_down(self.options.others_wait)
            self.turn_ends = time.monotonic() + LOOK_AROUND_SECONDS

    def _steps(self) -> list[Job]:
        """Settle all that can be settled, and begin as many jobs as there is room for."""
        state = self.state
        started: list[Job] = []
        state.alarm = None
        while (move := loop.step(state)) is not Step.WAIT:
            if isinstance(move, Unlocked):
                self.unlocked = move
                break
            if not isinstance(move, Job):
                continue
            if not state.has_room_for(move):
                break
            try:
                move.begin()
            except CapReached:
                if state.in_flight:
                    break  # What they have reserved may yet come back.
                state.closing_unaffordable = bool(state.session.stop_reason)
                state.session.stop_reason = state.session.stop_reason or StopReason.COST_CAP
                continue
            state.in_flight.append(move)
            started.append(move)
            full = len(state.in_flight) == state.spec.parallel == 1
            if full and not (lookahead.due(state) or lookahead.early_opinion(state)):
                break
        return started

    def _rests(self) -> bool:
        """With nothing in flight: give the session up, unless the wait is one to sit out."""
        state, session = self.state, self.state.session
        if session.pausing and session.status != Status.QUARANTINED:
            session.status = Status.PAUSED
        elif state.leaving:
            state.alarm = timezone.now()
            if session.status == Status.RUNNING:
                session.status = Status.QUEUED
        elif state.held and session.status == Status.RUNNING and state.alarm in state.held.values():
            session.status = Status.AWAITING_APPROVAL
        elif session.status == Status.RUNNING:
            soon = state.alarm and (state.alarm - timezone.now()).total_seconds() < SHORT_WAIT_SECONDS
            if self.options.foreground or soon:
                return False
        claims.release(session, state.alarm)
        return True

    def _start(self, started: list[Job]) -> None:
        self.futures |= {self.pool.submit(self._do_in_thread, job): job for job in started}

    def _work(self, started: list[Job]) -> list[tuple[Job, bool]]:
        """Returns the jobs that have ended, each with whether it ran to its end."""
        state = self.state
        if started and len(state.in_flight) == state.slots_taken == state.spec.parallel == 1:
            return [(started[0], self._do(started[0]))]
        self._start(started)
        while self.futures or not (self.options.shutdown.is_set() or self.options.draining.is_set()):
            if self.futures:
                if done := wait(self.futures, POLL_SECONDS, FIRST_COMPLETED).done:
                    in_order = [future for future in self.futures if future in done]
                    return [(self.futures.pop(future), future.result()) for future in in_order]
            else:
                with state.idle():
                    until = (state.alarm - timezone.now()).total_seconds() if state.alarm else POLL_SECONDS
                    time.sleep(max(0.0, min(until, POLL_SECONDS)))
            rung = state.alarm is not None and state.alarm <= timezone.now()
            if rung or _unless_database_is_down(state.session.changed_elsewhere):
                break
        return []

    def _do(self, job: Job) -> bool:
        watch = Stopwatch()
        try:
            job.work()
        except Cancelled:
            return False
        except RunLost as loss:  # The loop asks for it again, and the runs beside it go on.
            logger.warning("A run of %s was lost, and is made again. %s", self.state.session.name, loss)
            return False
        self._note_suspension(job, watch)
        # The signal that stops this process may have reached the run too, which would look like a crash.
        return job.essential or not self.options.shutdown.is_set()

    def _note_suspension(self, job: Job, watch: Stopwatch) -> None:
        key = job.number, job.doing
        repeats = self.repeats.pop(key, 0)
        if watch.suspended > HARMLESS_SUSPENSION * watch.worked and repeats < MOST_REPEATS:
            logger.warning(
                "Suspended for %.0f s during a job of %s", watch.suspended, self.state.session.name
            )
            job.suspended, self.repeats[key] = True, repeats + 1

    def _do_in_thread(self, job: Job) -> bool:
        try:
            return self._do(job)
        finally:
            connection.close()


def _unless_database_is_down(ask: Callable[[], bool]) -> bool:
    """Runs in flight are not given up for a question that can be asked again in a moment."""
    try:
        return ask()
    except OUTAGES:
        connection.close()
        return False
