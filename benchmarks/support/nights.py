"""Simulated sessions of a fixed length, under the product's decisions and under the plain loop.

The plain loop proposes, waits, runs once with its script's own seed, and keeps whatever reads higher than the
reading that it last kept. The product pays for every run that it makes: opening, repeats, refreshes,
inspected runs, profiles, judging again and closing. It also waits for a second opinion on each keep.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from benchmarks.support.worlds import Machine, Run, State
from sessions.engine import stopping, verdict
from sessions.engine.cost import FREE, Allowance
from sessions.engine.limits import closing_runs, opening_runs, spare_runs
from sessions.engine.measurement import Purpose
from sessions.engine.spec import parse_spec
from sessions.engine.verdict import Comparison, RunNeeded, Sample, Statistics

CONFLICTS = 0.2
"""Of the proposals that were made on a best that has moved on since, the share that cannot be merged."""


@dataclass(frozen=True)
class Night:
    kept: list[float]
    """The true effect of each keep that stands."""
    candidates: int
    runs: int
    overstated: float
    """The reported score less the true one, in deviations."""
    busy: float = 1.0
    """The share of the time in which the evaluator ran."""
    missed: int = 0
    """Candidates that were better than the best, and were not kept."""
    runs_of_best: int = 0
    """Made for a comparison or as a refresh."""
    covered: bool = False
    gain_covered: bool = False


def plain(machine: Machine) -> Night:
    """It has one kind of hardware."""
    best, first = State(), machine.run(State(), 0, "0")
    assert first.score is not None
    score, clock, kept, runs = first.score, first.seconds, [], 1
    while True:
        state = machine.change(best)
        run = machine.run(state, 0, "0", screen=True)
        if (clock := clock + machine.thinking + run.seconds) > machine.budget:
            over = machine.sign * (score - machine.truth(best)) / machine.deviation
            return Night(kept, runs - 1, runs, over, 1 - runs * machine.thinking / clock)
        runs += 1
        if run.score is not None and machine.sign * (run.score - score) > 0:
            kept.append(state.gain - best.gain)
            best, score = state, run.score


def ours(machine: Machine, *, lookahead: bool = False, stops: bool = False) -> Night:
    return _Session(machine, lookahead, stops).night()


class _Session:
    """Asks the product's pure rules what sessions/loop.py asks them, in the same order."""

    def __init__(self, machine: Machine, lookahead: bool, stops: bool) -> None:
        self.machine, self.lookahead, self.stops = machine, lookahead, stops
        evaluator = {"command": "true", "isolation": "replay"}
        fields = {"name": "night", "target": "t", "direction": "maximize", "modifier": {"command": "true"}}
        self.spec = parse_spec(fields | {"evaluator": evaluator, "budget": machine.budget})
        self.stats = Statistics((machine.sign,), confirm=True)
        self.states, self.best = {"0": State()}, "0"
        self.keeps: list[str] = []
        self.judged: set[str] = set()
        self.profiled: set[str] = set()
        self.durations: list[float] = []
        self.latest: dict[str, Run] = {}
        self.past: list[stopping.PastScreen] = []
        self.clock = self.busy = 0.0
        self.asked = 0.0
        """When the modifier was asked for the next proposal."""
        self.runs = self.runs_of_best = self.missed = 0
        self.baseline_inspected = not machine.inspected

    def night(self) -> Night:
        machine = self.machine
        while order := verdict.opening(self.stats, "0", opening_runs(self.spec, self.run_seconds)):
            self.run(order)
        self.asked, parent = self.clock, self.best
        while self.look_at_best() and self.has_room():
            while order := verdict.upkeep(self.stats, (self.best,), crowded=False):
                self.run(order)
            self.profile()
            if not self.lookahead:
                self.asked, parent = self.clock, self.best
            self.clock = max(self.clock, self.asked + machine.thinking)
            if parent != self.best and machine.merges.random() >= CONFLICTS:
                parent = self.best
            edited, self.asked, parent = parent, self.clock, self.best
            self.experiment(edited)
        return self.close()

    def experiment(self, parent: str) -> None:
        number, timing = len(self.states), bool(self.machine.clock)
        self.states[name := str(number)] = state = self.machine.change(self.states[parent])
        while self.look_at_best():
            outcome = verdict.judge(self.stats, Comparison(number, name, (self.best,), timing=timing))
            if not isinstance(outcome, RunNeeded):
                if outcome.keep and self.inspect(name):
                    self.wait_for_opinion()
                    self.keeps.append(name)
                    self.best = name
                    return
                break
            if outcome.may_inspect and self.machine.inspected:
                outcome = RunNeeded(name, Purpose.INSPECT)
            if not self.run(outcome, number, parent):
                break
        self.missed += state.gain > self.states[self.best].gain

    def inspect(self, name: str) -> bool:
        """The baseline's is made once. An exact or clear winner's repeat was its inspected run."""
        wanted = ["0"] * (not self.baseline_inspected)
        seen = any(r.sample.purpose is Purpose.INSPECT for r in self.stats.trial(int(name)))
        wanted += [name] * (self.machine.inspected and not self.stats.deterministic and not seen)
        self.baseline_inspected = True
        return all(self.run(RunNeeded(state, Purpose.INSPECT)) for state in wanted)

    def wait_for_opinion(self) -> None:
        """With lookahead, it is asked for as the inspected run, or an exact session's repeat, begins."""
        overlaps = self.lookahead and (self.machine.inspected or self.stats.deterministic)
        self.clock += max(0.0, self.machine.thinking - self.run_seconds * overlaps)

    def profile(self) -> None:
        """A timing's best is profiled for the modifier, in at most one run of eight."""
        due = self.best not in self.profiled and 8 * len(self.profiled) <= self.runs
        if self.machine.clock and due and self.clock + 8 * self.run_seconds <= self.deadline:
            self.profiled.add(self.best)
            self.run(RunNeeded(self.best, Purpose.PROFILE))

    def look_at_best(self) -> bool:
        """False where the search has run out of time."""
        stats = self.stats
        while self.clock < self.deadline:
            found = verdict.locate_noise(stats, "0", (self.best,))
            if not found and not verdict.doubted(stats, "0", (self.best,), self.judged):
                return True
            outcome = found or verdict.rejudge(stats, "0", (self.best,), self.keeps)
            if isinstance(outcome, RunNeeded):
                self.run(outcome)
            else:
                self.best, self.judged = outcome.best[0], self.judged | set(outcome.judged)
                self.keeps = [name for name in self.keeps if name not in outcome.overturned]
        return False

    def run(self, order: RunNeeded, number: int | None = None, parent: str = "") -> bool:
        """Whether it gave a score. A run of the search is cut off at the deadline."""
        machine, state, screen = self.machine, self.states[order.checkpoint], order.purpose is Purpose.SCREEN
        self.runs += 1
        self.runs_of_best += order.checkpoint == self.best and order.purpose in _OF_THE_BEST
        seed, place = self.runs if order.seed is None else order.seed, verdict.place_for(self.stats, order)
        inspected = order.purpose is Purpose.INSPECT
        run = machine.inspect(state, place) if inspected else machine.run(state, seed, place, screen=screen)
        if screen and self.stops and parent == self.best:
            run = self.watch(run, number or 0)
        searching = self.durations and order.purpose is not Purpose.FINAL
        seconds = min(run.seconds, max(self.deadline - self.clock, 0)) if searching else run.seconds
        self.clock, self.busy = self.clock + seconds, self.busy + seconds
        if screen and self.lookahead:  # The loop acts on a screen once the next proposal is in.
            self.clock = max(self.clock, self.asked + machine.thinking)
        if run.score is None or seconds < run.seconds:
            return False
        if order.purpose.compared:
            self.durations.append(seconds)
            self.latest[order.checkpoint] = run
        if order.purpose.compared or inspected:
            values = (run.score,)
            self.stats.add(
                Sample(order.checkpoint, order.purpose, values, number, True, False, run.place, seed, parent)
            )
        return True

    def watch(self, run: Run, number: int) -> Run:
        """A screen as early stopping leaves it."""
        machine, best = self.machine, self.machine.as_best(self.latest[self.best])
        goal = stopping.Goal(machine.sign, machine.clock, self.stats.noise, machine.thinking)
        rival = stopping.Run(best.seconds, best.score, best.curve, best.cases)
        rule = stopping.StopRule(goal, rival, self.past, verdict.final(self.stats, "0", self.best).end)
        finishes = stopping.lets_finish(machine.seed, number)
        for so_far in run.looks():
            if (stop := rule.look(so_far)) and not (stop.uncertain and finishes):
                run = Run(None, so_far.seconds, run.place)
                break
        self.past.append(rule.record(stopping.Run(run.seconds, run.score, run.curve, run.cases)))
        return run

    @property
    def run_seconds(self) -> float:
        return median(self.durations[-9:] or [0.0])

    @property
    def deadline(self) -> float:
        pace, noisy = (self.spec, Allowance(), self.run_seconds, FREE), self.stats.cautious
        held = closing_runs(*pace, full=noisy or self.machine.counts_cases) + spare_runs(*pace, noisy=noisy)
        return self.machine.budget - held * self.run_seconds

    def has_room(self) -> bool:
        """For an experiment with its proposal, its repeat, its inspection and its second opinion."""
        inspections = (not self.baseline_inspected) + (self.machine.inspected and self.stats.cautious)
        return self.clock + 2 * self.machine.thinking + (2 + inspections) * self.run_seconds < self.deadline

    def close(self) -> Night:
        machine, stats, best = self.machine, self.stats, self.states[self.best]
        truths = []
        while self.clock + self.run_seconds / 2 <= machine.budget and (
            order := verdict.closing(stats, "0", self.best, coarse=machine.counts_cases)
        ):
            self.run(order)
            truths.append(machine.truth(best, stats.home or "0"))
        truth = fmean(truths or [machine.truth(best, stats.home or "0")])
        gain = machine.truth(best, stats.home or "0") - machine.truth(State(), stats.home or "0")
        result = verdict.final(stats, "0", self.best)
        gains = [0.0, *(self.states[name].gain for name in self.keeps)]
        return Night(
            kept=[after - before for before, after in pairwise(gains)],
            candidates=len(self.states) - 1,
            runs=self.runs,
            overstated=machine.sign * (result.end - truth) / machine.deviation,
            busy=self.busy / self.clock,
            missed=self.missed,
            runs_of_best=self.runs_of_best,
            covered=_holds(result.interval or (result.end,) * 2, truth),
            gain_covered=_holds(result.gain_interval or (result.end - result.start,) * 2, gain),
        )


_OF_THE_BEST = (Purpose.CONFIRM, Purpose.REFRESH)


def _holds(interval: tuple[float, ...], truth: float) -> bool:
    return interval[0] - 1e-9 <= truth <= interval[1] + 1e-9


@dataclass(frozen=True)
class Tally:
    """The means over many sessions."""

    nights: list[Night]

    def mean(self, of: Callable[[Night], float]) -> float:
        return fmean(map(of, self.nights))

    @property
    def candidates(self) -> float:
        return self.mean(lambda night: night.candidates)

    @property
    def keeps(self) -> float:
        return self.mean(lambda night: len(night.kept))

    @property
    def useless(self) -> float:
        """Kept, for each 100 candidates."""
        return 100 * self.wrong * self.keeps / self.candidates

    @property
    def wrong(self) -> float:
        return self.mean(lambda night: sum(effect <= 0 for effect in night.kept)) / (self.keeps or 1)

    @property
    def gain(self) -> float:
        return self.mean(lambda night: sum(night.kept))

    @property
    def runs(self) -> float:
        """For each candidate."""
        return self.mean(lambda night: night.runs) / (self.candidates or 1)

    @property
    def overstated(self) -> float:
        return self.mean(lambda night: night.overstated)
