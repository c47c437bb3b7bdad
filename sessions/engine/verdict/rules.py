"""Keep, discard, or measure again."""

import math
from dataclasses import replace
from statistics import fmean

from sessions.engine.measurement import Purpose
from sessions.engine.numbers import counted, figure, same
from sessions.engine.outcomes import Flag
from sessions.engine.verdict.final_score import unbiased
from sessions.engine.verdict.lead import Lead, closest, hardest, leads, unbeaten
from sessions.engine.verdict.level import TWO_AGREE
from sessions.engine.verdict.noise import ENOUGH, STEADY
from sessions.engine.verdict.rationale import Reason, explain
from sessions.engine.verdict.statistics import Observation, Statistics
from sessions.engine.verdict.thresholds import (
    CLEAR,
    FAR,
    LUCK,
    MOST,
    SHOWN,
    promising,
    proven,
    tie_in_reach,
    tie_sureness,
)
from sessions.engine.verdict.types import Comparison, RunNeeded, Verdict

_FLAGS = {
    Reason.TIE: (Flag.TIE,),
    Reason.UNPROVEN: (Flag.NEAR_MISS,),
    Reason.APART: (Flag.NEAR_MISS,),
    Reason.NOISE: (Flag.WITHIN_NOISE,),
    Reason.SLIPPED: (Flag.WITHIN_NOISE,),
}


def judge(stats: Statistics, comparison: Comparison) -> Verdict | RunNeeded:
    """Ask again after each run that this asks for, until it gives a verdict."""
    runs = [r for r in stats.trial(comparison.experiment) if r.sample.checkpoint == comparison.candidate]
    if any(r.merit and r.sample.purpose.compared for r in runs):
        return _Judgement(stats, comparison, runs).decide()
    seeds = stats.seeds.get(comparison.best[0])
    return RunNeeded(comparison.candidate, Purpose.SCREEN, seed=seeds[-1] if seeds else None)


class _Judgement:
    """One look at a comparison, with the readings that there are so far."""

    def __init__(self, stats: Statistics, comparison: Comparison, runs: list[Observation]) -> None:
        self.stats, self.comparison = stats, comparison
        self.runs = [r for r in runs if r.merit and r.sample.purpose.compared]
        self.inspected = next((r for r in runs if r.sample.purpose is Purpose.INSPECT), None)
        at_home = [r for r in self.runs if r.sample.place == stats.home]
        self.away = not at_home
        usable = at_home or [stats.converted(self.runs[-1], comparison.best[0])]
        self.crowded = stats.cautious and usable[-1].sample.crowded
        # Under noise, a crowded screen says nothing beside readings that were made alone.
        self.mine = [r for r in usable if not stats.cautious or r.sample.crowded == self.crowded]
        self.spent = len(self.runs) >= MOST
        self.leads: dict[str, list[Lead]] = {}

    def decide(self) -> Verdict | RunNeeded:
        stats, comparison = self.stats, self.comparison
        if not all(r.sample.feasible for r in self.runs):
            return self._discard(Reason.INFEASIBLE, None)
        for rival in comparison.best:
            known = stats.readings(rival, self.crowded) if stats.cautious else stats.at_home(rival)
            if not (known or self._tries(rival, self.crowded)) and len(self._runs_of(rival)) < 3:
                return RunNeeded(rival, Purpose.CONFIRM, alone=stats.cautious and not self.crowded)
        self.leads = {rival: self._leads(rival) for rival in comparison.best if stats.feasible(rival)}
        if not self.leads:
            again = (stats.confirm and len(self.runs) < 2) or (self.away and not self.spent)
            return self._again() if again else self._keep(Reason.FEASIBLE, None)
        if not all(map(stats.at_home, self.leads)) or (self.away and self.spent):
            return self._discard(Reason.APART, None)
        lead = hardest(self.leads)
        if self.away:
            return self._from_afar(lead)
        if not stats.cautious:
            return self._exact(lead)
        trial = stats.trial(comparison.experiment)
        tying = comparison.simpler and any(r.sample.purpose is Purpose.REFRESH for r in trial)
        outcome = self._tie() if tying else self._noisy(lead)
        if tying or not comparison.simpler or isinstance(outcome, RunNeeded):
            return outcome
        # Kept ties may have worsened the best, so a win must also beat the last best that won on its score.
        won = outcome.keep and any(lead.gap > 0 for lead in self._anchored())
        if won or (Flag.NEAR_MISS in outcome.flags and not tie_in_reach(closest(self.leads))):
            return outcome
        return self._tie()

    def _from_afar(self, lead: Lead) -> Verdict | RunNeeded:
        """A screen from other hardware can only discard. The best is run there if that might settle it."""
        stats, place = self.stats, self.runs[-1].sample.place
        tried = [r.sample.place for r in self._runs_of(lead.rival)]
        there = RunNeeded(lead.rival, Purpose.CONFIRM, place=place)
        unsure = self._again() if place in tried or len(tried) > 1 else there
        if not (conversions := stats.conversions(place, self.comparison.best[0])):
            return unsure
        may_tie = self.comparison.simpler and lead.size > -2 and tie_in_reach(lead)
        if may_tie or promising(stats, lead):
            return self._again()
        doubt = conversions[lead.goal].doubt(lead.theirs.value, lead.spread.deviation)
        if doubt > lead.spread.deviation / 2 and promising(stats, lead, doubt):
            return unsure
        return self._discard(_short_of(lead), lead)

    def _exact(self, lead: Lead) -> Verdict | RunNeeded:
        tie = self.comparison.simpler and not lead.gap and closest(self.leads).gap == 0
        if lead.gap <= 0 and not tie:
            return self._discard(_short_of(lead), lead)
        # A screen from other hardware is a repeat too, if it says just the same.
        agreeing = (all(map(same, self.stats.converted(r).merit, self.mine[0].merit)) for r in self.runs)
        if self.stats.confirm and len(self.mine) < 2 and sum(agreeing) < 2:
            return self._discard(Reason.APART, None) if self.spent else self._again()
        return self._keep(Reason.TIE if tie else Reason.AHEAD, lead)

    def _noisy(self, lead: Lead) -> Verdict | RunNeeded:
        stats, count = self.stats, len(self.mine)
        # Readings that disagree hold an outlier, and only another one can say which it is.
        if not promising(stats, lead) and (lead.mine.settled or self.spent):
            return self._discard(_short_of(lead), lead)
        steady, needed = stats.steady(lead.rival, lead.goal), self._needed(lead)
        tries = sum(not r.sample.crowded for r in self._runs_of(lead.rival))
        usual = lead.spread.deviation and len(stats.signs) == 1 and not (steady or lead.too_good)
        clear = usual and count == 1 and not self.crowded and lead.size > CLEAR
        if clear or (lead.mine.count >= needed and proven(stats, lead)):
            # Only a fresh reading of the best shows that the machine has not changed under both.
            fresh = (
                self._tries(lead.rival, crowded=False) or self._beyond_drift(lead)
            ) and lead.theirs.settled
            if (steady or lead.spread.deviation) and not fresh:
                if tries < MOST // 2:
                    return self._again(lead.rival)
            elif clear and not self._borne_out(lead):
                return replace(self._again(), may_inspect=self.inspected is None)
            elif self._beyond_luck(lead):
                return self._keep(Reason.AHEAD, lead)
        if self.spent:
            return self._discard(Reason.UNPROVEN, lead)
        # A reading of the best is worth a little more, since later comparisons use it too.
        less_known = count >= needed and 1.06 * lead.theirs.error > lead.mine.error
        theirs = len(lead.paired) < count if lead.paired else less_known
        return self._again(lead.rival if theirs and tries < count else None)

    def _needed(self, lead: Lead) -> int:
        """How many of its readings must agree."""
        spread = lead.spread
        # A score that moves in steps is often as lucky twice.
        all_equal = spread.deviation and not self.stats.varied(self.comparison.candidate)
        if all_equal or self.stats.steady(lead.rival, lead.goal):
            return STEADY
        wild = spread.outliers or (lead.mine.count < len(self.mine) and not lead.paired)
        unknown = spread.deviation > 0 and spread.repeats < ENOUGH
        return 3 if wild or lead.too_good or unknown else 2

    def _beyond_drift(self, lead: Lead) -> bool:
        """Whether the lead is far more than the machine could explain.

        As large a lead must have proved real here before. A timing can jump by any amount, at any time.
        """
        far = FAR * max(lead.error, lead.spread.deviation) < lead.gap <= self.stats.widest[lead.goal]
        odd = lead.spread.outliers or lead.too_good or self.stats.steady(lead.rival, lead.goal)
        return far and not (odd or self.comparison.timing)

    def _borne_out(self, lead: Lead) -> bool:
        """Whether the inspected run read as the screen did. If the hooks spoil it, it is not used."""
        seen = self.inspected
        if not (seen and seen.merit and seen.sample.place == self.stats.home):
            return False
        below = lead.mine.value - seen.merit[0]
        both = replace(lead.mine, value=lead.mine.value - max(below, 0) / 2, error=lead.mine.error / 2**0.5)
        agrees = abs(below) < max(TWO_AGREE * lead.spread.deviation, lead.gap / 4)
        return agrees and proven(self.stats, replace(lead, mine=both))

    def _beyond_luck(self, lead: Lead) -> bool:
        """Whether the lead survives the loss of its luckiest reading, and a sudden change in the machine."""
        if len(lead.paired) > 1:
            return fmean(sorted(lead.paired)[:-1]) > LUCK * lead.error
        runs = [*self.mine, self.inspected] if len(self.mine) == 1 and self.inspected else self.mine
        mine = sorted(r.merit[lead.goal] for r in runs)
        mine = mine[len(mine) // 4 : -1]
        fresh = [r for r in self._tries(lead.rival, crowded=False) if r.merit]
        theirs = max(lead.theirs.value, self.stats.estimate(fresh, lead.goal).value if fresh else -math.inf)
        return fmean(mine) - theirs > LUCK * lead.spread.deviation

    def _tie(self) -> Verdict | RunNeeded:
        """A simpler change is held to the last best that won on its score, so ties cannot ratchet down."""
        lead = min(self._anchored(), key=tie_sureness)
        tries = [r for r in self._runs_of(lead.rival) if r.sample.purpose is Purpose.REFRESH]
        if lead.sureness() < -2.5 and (lead.mine.settled or self.spent):
            return self._discard(Reason.BEHIND, lead)
        if not tie_in_reach(lead):
            return self._discard(Reason.SLIPPED, lead)
        needed = STEADY if self.stats.steady(lead.rival, lead.goal) else 2
        if tries and lead.mine.count >= needed and tie_sureness(lead) > SHOWN:
            return self._keep(Reason.TIE, lead)
        if len(tries) < len(self.runs) - 1 and (not tries or lead.theirs.error >= lead.mine.error):
            return replace(self._again(lead.rival), purpose=Purpose.REFRESH)
        return self._discard(Reason.SLIPPED, lead) if self.spent else self._again()

    def _anchored(self) -> list[Lead]:
        return self._leads(self.stats.anchor(closest(self.leads).rival))

    def _leads(self, rival: str) -> list[Lead]:
        return leads(self.stats, self.mine, rival, self.runs[0].time)

    def _runs_of(self, rival: str) -> list[Observation]:
        """Those made for this experiment, crashes too."""
        return [r for r in self.stats.trial(self.comparison.experiment) if r.sample.checkpoint == rival]

    def _tries(self, rival: str, crowded: bool) -> list[Observation]:
        """The rival's runs for this experiment, less those made under another load or on other hardware."""
        runs = (r for r in self._runs_of(rival) if r.sample.crowded == crowded)
        return [r for r in runs if r.sample.place == self.stats.home or not r.merit]

    def _again(self, rival: str | None = None) -> RunNeeded:
        """The candidate's repeats get seeds that no modifier has seen. A rival gets the same ones."""
        if rival is None:
            return RunNeeded(self.comparison.candidate, Purpose.CONFIRM, self.stats.cautious)
        used = self.stats.seeds.get(rival, ())
        unused = (r.sample.seed for r in reversed(self.runs[1:]) if r.sample.seed not in used)
        return RunNeeded(rival, Purpose.CONFIRM, self.stats.cautious, seed=next(unused, None))

    def _keep(self, reason: Reason, lead: Lead | None) -> Verdict:
        stats, candidate, values = self.stats, self.comparison.candidate, self._merits(lead)
        front = unbeaten(self.leads, noisy=stats.cautious, tie=reason is Reason.TIE)
        merit = {rival: self.leads[rival][0].theirs.value for rival in front} | {candidate: values[0]}
        best = tuple(sorted(merit, key=lambda state: -merit[state]))
        flags = _FLAGS.get(reason) or ((Flag.TOO_GOOD,) if lead and lead.too_good else ())
        note = ""
        if stats.cautious and stats.noise > 0 and not stats.steady(candidate, 0):
            values[0] = unbiased(stats, candidate).value  # It becomes the session's score.
            if len(self.mine) == 1 and self.inspected and self.inspected.sample.values:
                note = (
                    f", and its inspected run read {figure(self.inspected.sample.values[0], beside=values)}"
                )
            elif len(self.mine) > 1 and not stats.unshared(0):
                note = ", less the luckiest"
        return self._verdict(True, reason, lead, best, flags, values, note)

    def _discard(self, reason: Reason, lead: Lead | None) -> Verdict:
        flags = _FLAGS.get(reason, ())
        return self._verdict(False, reason, lead, self.comparison.best, flags, self._merits(lead))

    def _merits(self, lead: Lead | None) -> list[float]:
        """The candidate's level on each goal."""
        return [
            (lead.mine if lead and lead.goal == goal else self.stats.estimate(self.mine, goal)).value
            for goal in range(len(self.stats.signs))
        ]

    def _verdict(
        self,
        keep: bool,
        reason: Reason,
        lead: Lead | None,
        best: tuple[str, ...],
        flags: tuple[str, ...],
        merits: list[float],
        note: str = "",
    ) -> Verdict:
        signs, lead = self.stats.signs, lead and self._as_shown(lead)
        values = [sign * merit for sign, merit in zip(signs, merits, strict=True)]
        note += ", converted from other hardware" * self.away
        readings = counted(len(self.mine), "reading") + note
        anchored = lead is not None and lead.rival not in self.comparison.best
        rationale = explain(reason, self.comparison.names, signs, values, readings, lead, anchored)
        if lead is None or len(signs) > 1:
            return Verdict(keep, rationale, values[0], best, flags)
        return Verdict(keep, rationale, values[0], best, flags, lead.rival, signs[0] * lead.theirs.value)

    def _as_shown(self, lead: Lead) -> Lead:
        """With the rival's score from its own readings, as the pages give it, unless that would mislead."""
        readings = self.stats.readings(lead.rival, self.crowded) or self.stats.known(lead.rival)
        shown = replace(lead, theirs=self.stats.estimate(readings, lead.goal))
        return lead if lead.paired or shown.gap * lead.gap < 0 else shown


def _short_of(lead: Lead) -> Reason:
    if lead.sureness() < -2:
        return Reason.BEHIND
    return Reason.NOISE if lead.spread.deviation else Reason.EQUAL
