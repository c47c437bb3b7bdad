"""Running a job in a clean sandbox, whichever back end provides it."""

import errno
import os
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

from sessions.engine.checkout import Edits, Snapshot
from sessions.engine.checkout.copy_plan import reroot
from sessions.engine.checkout.edits import find_edits, secret_written
from sessions.engine.checkout.holdout import Cover
from sessions.engine.checkout.tree import Irregular, create
from sessions.engine.checkout.turns import Side, turn
from sessions.engine.errors import HostFault, Refused
from sessions.engine.images import Image
from sessions.engine.inputs.needs import unmet_needs
from sessions.engine.inputs.outside import HiddenPaths
from sessions.engine.inputs.scorer import Scorer
from sessions.engine.inputs.unfrozen import depended_on
from sessions.engine.measurement import Where
from sessions.engine.sandbox.backends.base import Backend, PreparedRun, Prewarmer
from sessions.engine.sandbox.backends.compile_caches import CompileCaches
from sessions.engine.sandbox.collect import Collector, Reports
from sessions.engine.sandbox.diagnosis import failure, likely_cause
from sessions.engine.sandbox.environment import secret_values, withheld_variables
from sessions.engine.sandbox.escapes import Escapes
from sessions.engine.sandbox.file_use import FileUse, Outside, watch_files
from sessions.engine.sandbox.hooks import hooked, keep_hooks
from sessions.engine.sandbox.output import Output
from sessions.engine.sandbox.policy import Policy, make_policy
from sessions.engine.sandbox.request import RunRequest, RunResult
from sessions.engine.sandbox.resources import ResourceMonitor, keep_on
from sessions.engine.sandbox.scratch import scratch_root, short_of
from sessions.engine.sealing import KnownSecrets
from sessions.engine.spec import EvaluatorSpec
from sessions.engine.statuses import Tracer

BackendFactory = Callable[[Policy, Path], Backend]


class Executor:
    """Keeps a back end for each run in flight, and reuses it for the next run with the same access."""

    def __init__(self, factory: BackendFactory, snapshot: Snapshot, home: Path, *, confined: bool) -> None:
        self.snapshot = snapshot
        self._factory = factory
        self._home = home
        self._confined = confined
        self._image: Image | None = None
        self._secrets = lru_cache(maxsize=16)(snapshot.secrets.including)
        self._escapes = Escapes(snapshot)
        self._tracer = Tracer(snapshot)
        self._lock = Lock()
        self._policies: dict[str, Policy] = {}
        self._idle: defaultdict[str, list[Prewarmer]] = defaultdict(list)
        self._closed = False
        weakref.finalize(self, _dismiss, self._idle)

    def run(self, request: RunRequest) -> RunResult:
        """Thread-safe. Raises Cancelled, and the host's faults, which are not the candidate's."""
        if not self._confined and (escape := self._escapes.find(request.command, request.setup)):
            return RunResult(exit_code=1, error=escape)
        access = request.access
        key = repr(
            (type(access), request.modifier, access.online, access.env, access.readable, access.writable)
        )
        cover = Cover() if request.sees_holdout else self.snapshot.cover(modifier=request.modifier)
        key += f" {hash(cover.paths)}"
        with self._lock:
            if key not in self._policies:
                image = None if request.modifier else self._image
                self._policies[key] = make_policy(
                    self.snapshot, self._home, access, cover, modifier=request.modifier, image=image
                )
            policy, idle = self._policies[key], self._idle[key]
            prewarmer = idle.pop(0) if idle else Prewarmer(partial(self._factory, policy))
        try:
            with _turn(policy, request), prewarmer.lend(request.cancel) as (backend, prepared):
                result = self._run_in(backend, prepared, policy, request)
        except BaseException:
            prewarmer.dismiss()
            prewarmer.join()
            raise
        if (result.error or request.modifier) and short_of(1 << 20):
            # The run is to blame for a full disk only if throwing away what it wrote makes room.
            prewarmer.dismiss()
            prewarmer.join()
            if full := short_of(16 << 20):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(full))
            return result
        with self._lock:
            idle.append(prewarmer)
        if self._closed:
            self.close()
        return result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            _dismiss(self._idle)

    def _run_in(
        self, backend: Backend, prepared: PreparedRun, policy: Policy, request: RunRequest
    ) -> RunResult:
        try:
            backend.write_target(request.files if request.modifier else self.snapshot.unsealed(request.files))
        except Refused as refusal:
            return RunResult(exit_code=1, error=str(refusal))
        caches = CompileCaches(policy, request, prepared.inputs)
        keep_on(prepared.pid, request.cores)
        variables = prepared.variables | dict(request.variables)
        secrets = self._secrets(frozenset(secret_values(variables, request.access.env)))
        view = prepared.project.outside
        collector = Collector(self.snapshot, view, request.collect)
        watching = _watching(policy, prepared, request)
        monitor = ResourceMonitor(prepared.pid, view, policy.memory_mb)
        hidden = HiddenPaths(self.snapshot, view, policy.has) if request.survey and self._confined else None
        reports, began = Reports(view, request.reports), time.time_ns()
        opened, adapt = self.snapshot.seals.opened, keep_hooks if request.hooks else str
        with (
            hooked(prepared, request.hooks, variables) as hooks,
            self._tracer.trace(
                [opened(request.setup or ""), adapt(opened(request.command))],
                prepared.project,
                prepared.inputs,
                adapt,
                wanted=request.trace_statuses,
            ) as trace,
            watching as file_use,
        ):
            variables |= {
                **caches.variables,
                **hooks.variables,
                **trace.variables,
                **_hand_over(prepared, request),
            }
            prepared.shell.enter(str(prepared.project.inside), variables)
            run = replace(request, setup=trace.commands[0], command=trace.commands[1])
            result = self._execute(
                prepared, run, Output(secrets, request.watch, request.wanted), monitor, policy, caches
            )
        if not backend.intact():
            raise HostFault(f"A run's working folder, under {scratch_root()}, was deleted while it ran.")
        result = replace(result, file_use=file_use, hook_report=secrets.scrub(hooks.report))
        if result.error and (
            cause := likely_cause(result.log, request, policy, prepared, confined=self._confined)
        ):
            result = replace(result, error=f"{result.error} {secrets.scrub_text(cause)}")
        if not (prepared.project.outside.is_dir() and os.access(prepared.project.outside, os.R_OK | os.X_OK)):
            lost = "The command removed the project's folder, or locked it."
            return replace(result, error=result.error or lost)
        if request.survey and not result.error:
            result = self._surveyed(result, request, policy, variables, hidden, began)
            if caches.compiled_while_timed():
                result = replace(result, needs=result.needs.with_timed_compiling(request.setup))
        if request.trace_statuses:
            written = reports.gather(file_use.written if file_use else ())
            written = {path: secrets.scrub(content) for path, content in written.items()}
            result = replace(result, ignored_failures=trace.failures, reports=written)
        if request.modifier:
            edits = find_edits(self.snapshot, prepared.project.outside, request.files, backend.touched())
            wrote = secret_written(request.files, edits.files, secrets)
            result = replace(result, edits=Edits(request.files, wrote) if wrote else edits)
        result = _with_files(result, collector, secrets) if request.collect else result
        if not result.error and caches.keep(baseline=request.baseline):
            result = replace(result, cold=True)
        return _within_memory(result, monitor, backend) if policy.memory_mb else result

    def _surveyed(
        self,
        result: RunResult,
        request: RunRequest,
        policy: Policy,
        variables: dict[str, str],
        hidden: HiddenPaths | None,
        began: int,
    ) -> RunResult:
        snapshot, use = self.snapshot, result.file_use or FileUse()
        opened = (path for path in use.seen.opened if not path.startswith("/"))
        scorer = Scorer.read(snapshot, request.files, [request.setup, request.command], opened)
        # What a live system keeps outside the project is meant to change.
        live = isinstance(request.access, EvaluatorSpec) and request.access.live
        readable = [root for root in policy.data_roots if not live and root not in policy.writable]
        return replace(
            result,
            needs=unmet_needs(scorer, withheld_variables(snapshot, variables), hidden),
            unfrozen=depended_on(
                snapshot,
                readable,
                [str(path) for path in policy.writable],
                scorer,
                use.seen,
                use.written,
                began,
            ),
        )

    def _execute(
        self,
        prepared: PreparedRun,
        request: RunRequest,
        output: Output,
        monitor: ResourceMonitor,
        policy: Policy,
        caches: CompileCaches,
    ) -> RunResult:
        steps = {"The setup": request.setup} if request.setup else {}
        for subject, command in (steps | {"The command": request.command}).items():
            moved = reroot(command, self.snapshot.project, prepared.project.inside)
            timer = _python_for(policy) if request.time_cpu and subject not in steps else ""
            if subject not in steps:
                caches.before_command()
                if request.started:
                    request.started(Where())
            ended = prepared.shell.run(moved, output, request.timeout, request.cancel, monitor.excess, timer)
            prepared.shell.drain(output)
            stdout, stderr = output.take()
            if error := failure(ended, subject, request.timeout):
                break
        result = RunResult(ended.code, stdout, stderr, ended.seconds, ended.timed_out, error, output.log())
        return replace(result, cpu_seconds=ended.cpu_seconds)


def _python_for(policy: Policy) -> str:
    """Our own where the run can see it, since the project may have none."""
    own = Path(sys.executable).resolve()
    return str(own) if policy.shows(own) and not policy.image else "python3"


def _turn(policy: Policy, request: RunRequest) -> AbstractContextManager[None]:
    if not (request.sees_holdout or request.finding_holdout):
        return nullcontext()
    snapshot = policy.snapshot
    places = [*policy.data_roots, *(snapshot.project / path for path in snapshot.data_in_place)]
    return turn(Side.READING if request.sees_holdout else Side.WATCHING, places, request.cancel)


def _watching(
    policy: Policy, prepared: PreparedRun, request: RunRequest
) -> AbstractContextManager[FileUse | None]:
    if not (request.watch_files or request.finding_holdout):
        return nullcontext()
    outside = Outside(policy.data_roots, policy.shows) if request.finding_holdout or request.survey else None
    linked = prepared.project.inside != policy.snapshot.project
    return watch_files(policy.snapshot, prepared.project.outside, linked=linked, outside=outside)


def _dismiss(idle: dict[str, list[Prewarmer]]) -> None:
    prewarmers = [prewarmers.pop() for prewarmers in idle.values() for _ in range(len(prewarmers))]
    for prewarmer in prewarmers:
        prewarmer.dismiss()
    for prewarmer in prewarmers:
        prewarmer.join()


def _hand_over(prepared: PreparedRun, request: RunRequest) -> dict[str, str]:
    """Copy the job's host files in, and return the variables that say where they are."""
    variables = {}
    for name, file in request.inputs.items():
        create(prepared.inputs.outside / name / file.name, file.read_bytes(), 0o444)
        variables[name] = str(prepared.inputs.inside / name / file.name)
    return variables


def _within_memory(result: RunResult, monitor: ResourceMonitor, backend: Backend) -> RunResult:
    """The last look, for what came and went between the others. It ends the run's processes."""
    excess = "" if result.error else monitor.memory_excess() or monitor.peak_excess(backend.peak_memory())
    return replace(result, error=f"The run failed for {excess}") if excess else result


def _with_files(result: RunResult, collector: Collector, secrets: KnownSecrets) -> RunResult:
    try:
        files, left_out = collector.gather()
    except Irregular as error:
        return replace(result, error=result.error or f"The run's output is refused: {error}.")
    note = f"\n[Not saved, over the limit on a run's files: {', '.join(left_out[:10])}]\n" if left_out else ""
    collected = {path: secrets.scrub(content) for path, content in files.items()}
    return replace(result, collected=collected, log=result.log + note)
