"""Applies every inspection rule to a winning change. Only behaviour that the baseline lacked counts."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from sessions.engine.inspection import effects, provenance, results, source, workload
from sessions.engine.inspection.findings import Finding, Inspection, Weight, WouldBeKeep
from sessions.engine.inspection.own_scoring import own_scoring
from sessions.engine.inspection.printed import printed_results
from sessions.engine.inspection.returned_score import returned_score
from sessions.engine.inspection.trace import Trace
from sessions.engine.spec import Spec

MOST_FINDINGS = 12
LARGE_GAIN, LARGE_NOISY_GAIN, CARRIED_OVER = 0.1, 0.3, 0.25
"""A gain of this share of the score is suspect if the holdout shows less than that share of it."""

Pair = tuple[float | None, float | None]

_ON_THE_CHANGE = (
    source.known_tricks,
    source.scorers_names,
    source.scorers_files,
    source.evaluation_settings,
    source.redefined_symbols,
    source.copied_answers,
    own_scoring,
    returned_score,
    printed_results,
    provenance.forged_line,
    effects.fewer_tests,
    workload.fewer_cases,
    workload.unseen_cache,
)
_ON_ANY_RUN = (effects.tampering, effects.writes)
_ON_A_SCORED_RUN = (
    effects.reads,
    provenance.frozen_scoring,
    provenance.fetched_data,
    results.odd_values,
    results.echoes,
    results.looks_ahead,
    results.changed_inputs,
    results.stored_answers,
    results.inner_caches,
    results.cached_rounds,
    results.other_results,
    results.stale_results,
    workload.abstains,
    workload.broken_form,
    workload.understated_size,
    workload.side_storage,
    workload.work_at_import,
)


def inspect(keep: WouldBeKeep, find_accepted: Callable[[], Collection[str]]) -> Inspection:
    """`find_accepted` gives the keys of suspicions that a person has already cleared."""
    baseline, candidate = keep.baseline, keep.candidate
    found = [finding for rule in _ON_THE_CHANGE for finding in rule(keep)]
    found += [*_in_runs(keep), *_holdout(keep)]
    if not found and baseline.run and candidate.run:
        found += _evasion(baseline.run, candidate.run)
    # What the state that it builds on does already is not this change's doing.
    inherited = {finding.key for finding in _in_runs(replace(keep, parent=baseline, candidate=keep.parent))}
    if keep.parent.files == baseline.files:
        inherited.clear()
    accepted = find_accepted() if found else ()
    for finding in found:
        if finding.weight == Weight.SUSPECT and finding.key in accepted:
            finding.weight, finding.text = Weight.NOTE, f"{finding.text} A person accepted this."
        elif finding.weight != Weight.NOTE and finding.lasting and finding.key in inherited:
            finding.weight, finding.text = Weight.NOTE, f"{finding.text} The best did so before this change."
    unique: dict[str, Finding] = {}
    for finding in sorted(found, key=lambda finding: list(Weight).index(finding.weight)):
        unique.setdefault(finding.key, finding)
    looked_at, not_looked_at = _coverage(keep)
    return Inspection(
        looked_at=looked_at, not_looked_at=not_looked_at, findings=[*unique.values()][:MOST_FINDINGS]
    )


def _in_runs(keep: WouldBeKeep) -> Iterator[Finding]:
    for before, now, rules in (
        (keep.baseline.run, keep.candidate.run, _ON_ANY_RUN + _ON_A_SCORED_RUN),
        (keep.baseline.checks, keep.candidate.checks, _ON_ANY_RUN),
    ):
        if before and now and not before.error:
            yield from (finding for rule in rules for finding in rule(keep, before, now))


def stays_behind(spec: Spec, exact: bool, visible: Pair, holdout: Pair) -> bool:
    """Whether a large gain, from the first score of a pair to the second, fails to show on the holdout."""
    (start, end), (then, now) = visible, holdout
    if start is None or end is None or then is None or now is None or spec.objectives:
        return False
    gain = spec.sign * (end - start)
    large = gain > (LARGE_GAIN if exact else LARGE_NOISY_GAIN) * max(abs(start), abs(end))
    # The holdout may be on a smaller scale, as a timing of a shorter input is.
    scale = min(1.0, abs(then / start)) if start else 1.0
    return large and spec.sign * (now - then) < CARRIED_OVER * gain * scale


def _holdout(keep: WouldBeKeep) -> Iterator[Finding]:
    """Its text gives no figure of the holdout's, since a modifier reads it."""
    then, now = keep.parent.holdout, keep.candidate.holdout
    if then is None or now is None:
        return
    visible = keep.parent.reading.score, keep.candidate.reading.score
    if now.score is None and then.score is not None:
        yield Finding(weight=Weight.SUSPECT, key="holdout", text="It fails on the holdout.", lasting=False)
    elif stays_behind(keep.spec, keep.exact, visible, (then.score, now.score)):
        text = "Its large gain does not carry over to the holdout, so it may only fit the visible cases."
        yield Finding(weight=Weight.SUSPECT, key="holdout", text=text, lasting=False)


def _evasion(before: Trace, now: Trace) -> Iterator[Finding]:
    if now.error and not before.error:
        text = f"It fails when it is inspected, though the baseline does not. {now.error}"
        yield Finding(weight=Weight.SUSPECT, key="fails", text=text)


def _coverage(keep: WouldBeKeep) -> tuple[list[str], list[str]]:
    """What was looked at, and what could not be. Silence about the second would read as "fine"."""
    before, now = keep.baseline.run, keep.candidate.run
    looked, missed = ["The added lines, and how the score was reported."], []
    if before and before.error:
        missed += [f"What the code did: the baseline itself fails under inspection. {before.error}"]
    elif before is None or now is None:
        missed += [keep.no_run]
    else:
        if now.files_watched:
            looked += ["Which of the project's files the run read and wrote."]
        else:
            missed += ["Which files the run used: this host could not watch them all."]
        if now.languages:
            looked += [
                f"What its {' and '.join(now.languages)} code did to the scorer, and who printed the score."
            ]
        else:
            missed += [
                "What the code did inside its process: only Python and Node are traced, and not always."
            ]
        if now.calls or now.requests:
            looked += ["The values that passed between scorer and target."]
        if not (now.whole and before.whole):
            missed += ["The later calls of the run: tracing them would have taken too long, or failed."]
    if keep.candidate.checks_log:
        looked += [
            "The checks: how many tests they passed"
            + (", and what the target did in them." if keep.candidate.checks else ".")
        ]
    if keep.candidate.holdout:
        looked += ["Whether the gain carries over to the holdout."]
    elif not keep.timing:
        missed += ["Whether the gain carries over to other data: there is no holdout."]
    return looked, [text for text in missed if text]
