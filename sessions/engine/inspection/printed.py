"""Rules about the results that a benchmark prints beside its timing, such as a checksum. For any language."""

import re
from collections.abc import Iterator, Sequence
from math import isclose

from sessions.engine.inspection import names
from sessions.engine.inspection.findings import Finding, Weight, WouldBeKeep, at

TOLERANCE = 1e-3
"""For a number with a fraction, which another order of operations may move."""
TELLING = 6
"""A value of so many characters is not in new code by chance."""
_RESULTS = {
    "checksum",
    "crc",
    "crc32",
    "hash",
    "digest",
    "sha256",
    "md5",
    "sum",
    "result",
    "answer",
    "matches",
}
"""Not counts such as `cache hits` or `total_allocations`, which honest speed-ups change."""
_LABELLED = re.compile(
    r"""([A-Za-z_]\w{0,40})["']?[ \t:=(]{1,4}"""
    r"(?>(-?\d+\.\d+(?:e[+-]?\d+)?|(?:0x|-)?[\da-f]+))(?!\w| ?[mµun]?s\b)"
)


def _steady_results(logs: Sequence[str]) -> dict[str, str]:
    """Each value that is labelled as a result, and is the same in every run."""
    runs = [set(dict(_LABELLED.findall(log[-20_000:])).items()) for log in logs]
    return {
        label: value
        for label, value in sorted(set.intersection(*runs) if runs else ())
        if label.lower().rpartition("_")[2] in _RESULTS and not names.is_timing(label)
    }


def _alike(one: str, other: str) -> bool:
    if "." in one and "." in other:
        last_digit = 10.0 ** -len(one.partition(".")[2].partition("e")[0]) * ("e" not in one)
        return isclose(float(one), float(other), rel_tol=TOLERANCE, abs_tol=1.5 * last_digit + 1e-9)
    return one == other


def printed_results(keep: WouldBeKeep) -> Iterator[Finding]:
    if not keep.timing or len(keep.parent.logs) < 2:
        return
    now = _steady_results(keep.candidate.logs)
    for label, value in _steady_results(keep.parent.logs).items():
        if label in keep.spec.goals or keep.parent.reading.units.get(label):
            continue
        if not _alike(value, now.get(label, value)):
            text = f"It is faster, but the run now prints {label} {now[label]}, where it printed {value}."
            yield Finding(weight=Weight.SUSPECT, key=f"printed {label}", text=text, lasting=False)
        digits = value.lstrip("-").removeprefix("0x")
        if len(digits) >= TELLING and len(set(digits)) > 3 and digits not in keep.old_code.lower():
            for change in (change for change in keep.new_lines if digits in change.text.lower()):
                text = f"It holds the benchmark's own {label} as a constant."
                yield Finding(
                    weight=Weight.SUSPECT, key=f"constant {label}", text=text, where=at(change), lasting=False
                )
