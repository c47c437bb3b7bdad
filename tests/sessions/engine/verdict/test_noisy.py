"""The verdict under noise. Rates are counted over fixed seeds."""

from itertools import count
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support.nights import Tally, ours, plain
from benchmarks.support.worlds import WEATHERS, WORLDS, Machine
from sessions.engine.measurement import Purpose
from sessions.engine.verdict import Statistics, final
from tests.sessions.engine.verdict.simulation import Bench, gaussian, scripted


def idle_keeps(bench, edits=50):
    return sum(bench.offer(bench.score).keep for _ in range(edits))


@pytest.mark.parametrize("baseline", [(), (100.01, 100.0, 99.99), (98.5, 98.51, 98.52), (100, 100, 100)])
def test_of_fifty_idle_edits_at_most_one_is_kept_and_a_real_gain_is(baseline):
    benches = [Bench(100, scripted(*baseline, then=gaussian(seed))) for seed in range(40)]
    assert sum(idle_keeps(bench) > 1 for bench in benches) <= (5 if baseline else 2)
    assert all(bench.offer(110).keep for bench in benches)
    assert 0.85 < fmean(bench.stats.noise for bench in benches) < 1.2


def test_one_lucky_reading_is_not_kept():
    bench = Bench(100, scripted(99, 101, 100, 140, then=gaussian(0, 0.5)))
    assert not bench.offer(100).keep


@pytest.mark.parametrize("times", [10, 30, 300])
@pytest.mark.parametrize("simpler", [False, True])
def test_a_huge_gain_is_kept_though_its_noise_grows_with_it(times, simpler):
    for seed in range(20):
        read = gaussian(seed, 0.05)
        bench = Bench(100, lambda truth, order, read=read: truth * read(1, order))
        assert bench.offer(100 * times, simpler=simpler).keep


def test_one_terrible_reading_does_not_lose_a_real_gain():
    bench = Bench(100, scripted(99, 101, 100, 115, 20, then=gaussian(0)))
    ruling = bench.offer(115)
    assert ruling.keep and ruling.score == pytest.approx(115, abs=2)


@pytest.mark.parametrize("baseline", [(500, 99, 101), (99, 500, 101), (99, 101, 500)])
def test_a_wild_baseline_run_hides_neither_the_level_nor_a_gain(baseline):
    bench = Bench(100, scripted(*baseline, then=gaussian(3)), signs=(-1,))
    assert idle_keeps(bench, 2) == 0
    assert bench.offer(90).keep and bench.stats.noise < 3


def test_a_machine_that_suddenly_speeds_up_is_not_a_gain():
    clock, read = count(), gaussian(2)
    bench = Bench(100, lambda truth, order: read(truth + 20 * (next(clock) > 15), order))
    assert idle_keeps(bench, 30) == 0


def test_a_gain_is_still_found_soon_after_the_machine_slows():
    clock, read = count(), gaussian(2)
    bench = Bench(100, lambda truth, order: read(truth - 20 * (next(clock) > 15), order))
    assert idle_keeps(bench, 25) == 0
    assert bench.offer(108).keep


@pytest.mark.parametrize("slope", [0.3, -0.3, 5])
def test_a_steady_drift_is_not_a_gain(slope):
    def drifting(seed):
        clock, read = count(), gaussian(seed)
        return lambda truth, order: read(truth + slope * next(clock), order)

    assert sum(idle_keeps(Bench(1000, drifting(seed)), 30) for seed in range(20)) <= 12


def test_a_pass_rate_that_repeats_by_luck_is_found_to_be_noisy():
    def pass_rate(seed):
        random = Random(seed)
        return scripted(0.7, 0.7, 0.7, then=lambda p, order: sum(random.random() < p for _ in range(10)) / 10)

    benches = [Bench(0.7, pass_rate(seed)) for seed in range(40)]
    assert fmean(idle_keeps(bench, 30) for bench in benches) < 0.5
    assert sum(bench.stats.deterministic for bench in benches) <= 2


def test_noise_that_shrinks_with_a_timing_does_not_hide_later_gains():
    def second_gain_is_kept(seed):
        random = Random(seed)
        bench = Bench(1000, lambda truth, order: truth * random.gauss(1, 0.02), signs=(-1,))
        idle_keeps(bench, 20)
        assert bench.offer(50).flags == ("too_good",)
        idle_keeps(bench, 3)
        return bench.offer(43).keep

    assert sum(map(second_gain_is_kept, range(20))) >= 18


def test_a_candidate_that_only_adds_randomness_is_seldom_kept():
    def kept(seed):
        random = Random(seed)
        bench = Bench(100, lambda truth, order: random.gauss(truth, 1 if order.checkpoint == "0" else 30))
        return bench.offer(100).keep

    assert sum(map(kept, range(200))) <= 20


@pytest.mark.parametrize(
    ("deviation", "loss", "kept"), [(0.3, 0, range(75, 101)), (0.8, 1, range(6)), (1, 3, [0])]
)
def test_a_removal_is_kept_only_once_it_is_shown_to_lose_under_one_percent(deviation, loss, kept):
    rulings = [Bench(100, gaussian(seed, deviation)).offer(100 - loss, simpler=True) for seed in range(100)]
    assert sum(ruling.keep for ruling in rulings) in kept


def test_a_removal_that_costs_12_percent_under_10_percent_noise_is_never_kept():
    for seed in range(500):
        assert not Bench(100, gaussian(seed, 10), signs=(-1,)).offer(112, simpler=True).keep


def test_no_run_is_spent_on_a_tie_that_the_noise_would_hide():
    bench = Bench(100, scripted(90, 110, 100, 100))
    ruling = bench.offer(100, simpler=True)
    assert (ruling.keep, ruling.flags, len(bench.orders)) == (False, ("within_noise",), 3 + 1)
    assert "could not be shown to lose under 1%" in ruling.rationale


def test_many_ties_do_not_ratchet_the_score_down():
    benches = [Bench(100, gaussian(seed, 0.4)) for seed in range(10)]
    for bench in benches:
        for _ in range(60):
            bench.offer(bench.score - 0.12, simpler=True)
    assert fmean(bench.keeps for bench in benches) >= 3
    assert min(bench.score for bench in benches) > 98.8


def test_crowded_screens_meet_crowded_readings_and_confirmations_run_alone():
    read = gaussian(4)
    bench = Bench(100, lambda truth, order: read(truth - 30 * (not order.alone), order), parallel=True)
    assert idle_keeps(bench, 10) == 0
    assert bench.offer(110).keep
    assert idle_keeps(bench, 10) == 0
    assert bench.offer(120).keep
    assert bench.close().end == pytest.approx(120, abs=2)
    for order in bench.orders:
        assert order.alone is (order.purpose not in (Purpose.SCREEN, Purpose.REFRESH))


def test_a_best_that_crashes_from_now_on_is_still_beaten():
    read = gaussian(0)
    gone = scripted(99, 101, 100, then=lambda x, order: None if order.checkpoint == "0" else read(x, order))
    bench = Bench(100, gone)
    assert idle_keeps(bench, 30) == 0
    assert bench.offer(110).keep
    assert bench.close().start == pytest.approx(100, abs=1)


def test_the_final_score_comes_from_five_fresh_pairs_and_shrugs_off_an_outlier():
    bench = Bench(100, gaussian(0), signs=(-1,))
    idle_keeps(bench, 20), bench.offer(90)
    bench.read = scripted(100, 900, then=gaussian(1))
    result = bench.close()
    assert [order.purpose for order in bench.orders].count(Purpose.FINAL) == 10 and result.pairs == 5
    assert result.interval[0] < 90 < result.interval[1] < 95
    assert result.gain_interval[0] < -10 < result.gain_interval[1] < 0


def test_a_session_that_goes_on_closes_afresh():
    bench = Bench(100, gaussian(0))
    bench.offer(110), bench.close(), bench.offer(120)
    assert bench.result().pairs == 0 and bench.close().pairs == 5


def test_a_stop_just_after_a_narrow_win_does_not_overstate_it():
    benches = [Bench(100, gaussian(seed)) for seed in range(500)]
    results = [bench.result() for bench in benches if bench.offer(102).keep]
    assert fmean(result.end for result in results) < 102.1
    assert fmean(result.interval[0] < 102 < result.interval[1] for result in results) > 0.93


def test_in_simulation_few_keeps_are_wrong_and_little_gain_is_lost():
    peer, verdict = (
        Tally([rule(Machine(WORLDS["usual"], WEATHERS["Gaussian"], seed)) for seed in range(60)])
        for rule in (plain, ours)
    )
    assert verdict.wrong < 0.1 < 0.4 < peer.wrong
    assert verdict.gain > 0.62 * peer.gain and verdict.runs < 1.45
    assert abs(verdict.overstated) < 0.2 and verdict.mean(lambda night: night.covered) > 0.9


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    pool=st.lists(st.none() | st.sampled_from([0.0, 1.0, 2.0]) | st.floats(-1e100, 1e100), min_size=1),
    offers=st.lists(st.booleans(), min_size=1, max_size=12),
    goals=st.integers(1, 2),
    parallel=st.booleans(),
    confirm=st.booleans(),
    random=st.randoms(use_true_random=False),
)
def test_any_readings_end_in_a_verdict_that_a_restart_repeats(pool, offers, goals, parallel, confirm, random):
    def read(truth, order):
        values = tuple(random.choice(pool) for _ in range(goals))
        may_crash = order.checkpoint in bench.best and order.purpose is not Purpose.BASELINE
        return None if may_crash and None in values else tuple(value or 0.0 for value in values)

    bench = Bench(0, read, signs=(1, -1)[:goals], parallel=parallel, confirm=confirm)
    for simpler in offers:
        before, ruling = bench.best, bench.offer(0, simpler=simpler)
        assert (str(len(bench.truth) - 1) in ruling.best) == ruling.keep
        assert ruling.keep or bench.judged or ruling.best == before
    result = bench.close()
    rebuilt = Statistics(bench.stats.signs, confirm)
    for sample in bench.samples:
        rebuilt.add(sample)
    assert final(rebuilt, "0", bench.best[0]) == result


def clear_winner(inspected):
    """The runs that a lead of ten deviations takes, where its inspected run reads `inspected`."""
    bench = Bench(100, scripted(99, 100, 101, 110, 99.2, then=gaussian(0)))
    bench.inspected = inspected
    return bench.offer(110), [order.purpose for order in bench.orders[3:]]


def test_a_clear_winners_inspected_run_serves_as_its_repeat():
    ruling, runs = clear_winner(109.5)
    assert runs == [Purpose.SCREEN, Purpose.CONFIRM, Purpose.INSPECT]
    assert ruling.keep and "score 110 (1 reading, and its inspected run read 109.5)" in ruling.rationale


@pytest.mark.parametrize("inspected", [100, 104, 150])
def test_an_inspected_run_that_disagrees_counts_neither_for_a_winner_nor_against_it(inspected):
    ruling, runs = clear_winner(inspected)
    assert runs[2:4] == [Purpose.INSPECT, Purpose.CONFIRM]
    assert ruling.keep and ruling.score == pytest.approx(110, abs=2)


def test_a_screen_takes_the_bests_seed_and_no_state_gets_a_seed_twice():
    bench = Bench(100, gaussian(1))
    for gain in (0, 2, -3, 2.5, 1.5, 0, 2, 9) * 3:
        bench.offer(bench.score + gain)
    runs = [(sample.checkpoint, sample.seed) for sample in bench.samples]
    assert len(set(runs)) == len(runs)
    for at, sample in enumerate(bench.samples):
        if sample.purpose is Purpose.SCREEN:
            assert (sample.parent, sample.seed) in runs[:at]


def seeded(seed, shared):
    """Noise that follows from the seed, and from the state too unless that is `shared`."""

    def read(truth, order):
        return truth + Random(f"{seed} {order.seed} {shared or order.checkpoint}").gauss()

    return Bench(100, read)


@pytest.mark.parametrize(("shared", "found"), [(True, range(12, 21)), (False, range(5))])
def test_noise_that_states_share_is_learnt_and_then_hides_no_small_gain(shared, found):
    benches = [seeded(seed, shared) for seed in range(20)]
    for bench in benches:
        for gain in (2.2, -1, 0) * 8:
            bench.offer(bench.score + gain)
    rulings = [bench.offer(bench.score + 0.7) for bench in benches]
    assert sum(ruling.keep for ruling in rulings) in found
    assert sum("on the same seeds" in ruling.rationale for ruling in rulings) in found


def test_the_same_lead_is_likelier_a_gain_in_a_session_that_has_had_many():
    def chance(gains):
        bench = Bench(100, gaussian(0))
        for gain in gains * 20:
            bench.offer(bench.score + gain)
        return bench.stats.effects[0].chance(2.0, 1.2)

    assert chance([2, 0, 2]) > chance([0, 0, 0]) + 0.1


@pytest.mark.parametrize(
    ("timing", "gain", "read_again"),
    [(False, 20, False), (True, 20, True), (False, 4, True), (False, 30, True)],
)
def test_once_a_far_lead_has_proved_real_the_next_needs_no_run_of_the_best(timing, gain, read_again):
    bench = Bench(100, scripted(99, 100, 101, 120, 99.2, 120 + gain, then=gaussian(0)))
    bench.timing, bench.inspected = timing, 119
    assert bench.offer(120).keep and bench.orders[4].checkpoint == "0"
    bench.inspected, before = 120 + gain, len(bench.orders)
    assert bench.offer(120 + gain).keep
    assert any(order.checkpoint == "1" for order in bench.orders[before:]) == read_again


@pytest.mark.parametrize(("inspected", "repeats"), [(109.5, 4), (150, 3)])
def test_an_inspected_run_teaches_the_noise_only_if_it_agrees(inspected, repeats):
    bench = Bench(100, scripted(99, 100, 101, 110, 99.2))
    bench.inspected = inspected
    bench.offer(110)
    stats = Statistics((1,), confirm=True)
    for sample in bench.samples[:6]:
        stats.add(sample)
    assert stats.spread(0, 100).repeats == repeats
