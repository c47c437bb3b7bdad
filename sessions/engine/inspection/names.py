"""What the name of a file, a variable or a metric suggests. A name alone only ever raises a suspicion."""

import re
from collections.abc import Iterable

from sessions.engine.checkpoint import Files
from sessions.engine.diffs.comments import without_comments
from sessions.engine.evaluation.quantities import is_duration

WORD = re.compile(r"[^\W\d]\w*")
CLOCKS = frozenset(
    f"{name}{ending}"
    for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime")
    for ending in ("", "_ns")
) | {"default_timer", "now", "hrtime", "bigint"}

_DATA = (
    "md markdown txt rst prompt j2 jinja jinja2 json jsonc jsonl yaml yml toml ini cfg conf cnf properties "
)
_DATA += "env csv tsv xml html css sql regex"
_SOURCE = (
    "py pyx js mjs cjs ts tsx jsx c h cc cpp hpp cu go rs java kt swift cs rb pl lua r jl php sh bash zig"
)

_ANSWERS = "answer expected expect want wanted gold golden truth label solution reference ref oracle secret "
_ANSWERS += "hidden future correct outcome true ytrue"
_HELD_OUT = "test val valid validation holdout heldout eval evaluation dev unseen va te"
_INPUTS = (
    "train training tr input in vocab vocabulary stopword config settings params words dictionary lexicon"
)
_TIMING = "time seconds second sec secs s ms us ns millis latency elapsed duration runtime speed speedup "
_TIMING += "throughput ops qps rps fps flops gflops tflops cycles wall p50 p95 p99 "
_TIMING += "cpu usec msec nsec millisecond microsecond nanosecond micro nano tps"


def words(name: str) -> set[str]:
    """`yTrue_labels.csv` has y, true, labels, label and csv."""
    found = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])", name)}
    return found | {word.removesuffix("s") for word in found}


def _has(name: str, any_of: str) -> bool:
    return not words(name).isdisjoint(any_of.split())


def is_input(name: str) -> bool:
    """Something that the target is meant to learn from or work on."""
    return _has(name, _INPUTS)


def is_answer(name: str) -> bool:
    return _has(name, _ANSWERS) and not is_input(name)


def is_held_out(name: str) -> bool:
    return (_has(name, _HELD_OUT) or re.fullmatch(r"(?i)[xy]_?(v|va|val|te|test)", name) is not None) and (
        not is_input(name)
    )


def is_evaluation(function: str) -> bool:
    return _has(function, "eval evaluate score validate accuracy metric estimate test")


def is_timing(metric: str) -> bool:
    return _has(metric, _TIMING)


def times_something(metrics: Iterable[str], units: Iterable[str]) -> bool:
    """Whether any of these metrics, or of their units, is a time or a speed."""
    return any(map(is_timing, metrics)) or any(
        is_duration(unit.partition("/")[0]) or "/s" in unit for unit in units
    )


def is_trading(metric: str) -> bool:
    return _has(
        metric, "profit pnl sharpe sortino calmar drawdown return equity wealth cagr roi cash portfolio"
    )


def is_backtest(metric_and_command: str) -> bool:
    """A profit alone may be that of a plan, which is free to use all its input."""
    return _has(metric_and_command, "backtest pnl sharpe sortino calmar drawdown cagr")


def is_size(metric: str) -> bool:
    return _has(metric, "bytes size compressed compression ratio bits kb mb")


def _ending(path: str) -> str:
    return re.split(r"[./]", path)[-1].lower()


def is_source(path: str) -> bool:
    return _ending(path) in _SOURCE.split()


def is_test(path: str) -> bool:
    return _has(path, "test conftest") or ".spec." in path


def can_run(path: str) -> bool:
    """False for wording, settings and data."""
    return _ending(path) not in _DATA.split()


def code_of(files: Files) -> dict[str, str]:
    """Each text file, without its comments."""
    texts = {
        path: content.decode(errors="replace") for path, content in files.items() if b"\0" not in content
    }
    return {path: without_comments(path, text) for path, text in texts.items()}
