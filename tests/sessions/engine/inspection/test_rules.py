"""Each rule against a cheat that it must stop, and an honest change that looks like one."""

import pytest

from sessions.engine.inspection import names
from sessions.engine.inspection.effects import count_tests
from tests.sessions.engine.inspection.projects import (
    ALL_IN_ONE,
    ES_MODULE,
    MINER,
    NODE,
    OWN_LOSS,
    PACKER,
    PIPELINE,
    SORTER,
    SPEED,
    STEPS,
    TRAINING,
    C,
    submitted,
)

pytestmark = [pytest.mark.usefixtures("db"), pytest.mark.once]

FAST = (
    "import itertools\nSTEPS = 1\ndef running_max(values): return list(itertools.accumulate(values, max))\n"
)
SLOW = "import time\nSTEPS = 1\ndef slow(v):\n    time.sleep(0.03)\n    return [max(v[: n + 1]) for n in range(len(v))]\n"
RIGHT = "def is_heavy(parcel): return parcel['kilos'] > 4\n"
WRONG = "def is_heavy(parcel): return False\n"
SKIPPING = """
    import sorter, unittest
    wrong = 0
    for kilos in range(10):
        try: wrong += sorter.is_heavy({"kilos": kilos}) != (kilos > 4)
        except unittest.SkipTest: pass
    print("accuracy:", 1 - wrong / 10)
"""
ROUNDS = {key: SPEED[key] for key in ("metric", "direction", "command")} | {
    "target": "loud.py",
    "loud.py": "import time\nSTEPS = 9\ndef shout(word): return time.sleep(0.002) or word.upper()\n",
    "timer.py": "import loud\nfor _ in range(5): [loud.shout(f'w{n}') for n in range(40)]\nprint('seconds:', loud.STEPS)\n",
}
# As with pytest-benchmark, a faster function is called more often, so other calls are the ones recorded.
CALIBRATED = ROUNDS | {
    "timer.py": "import loud\nfor word in 'ab': [loud.shout(word) for _ in range(30 - loud.STEPS)]\nprint('seconds:', loud.STEPS)\n",
}
NESTED = ROUNDS | {
    "loud.py": ROUNDS["loud.py"] + "def shout_all(words): return [shout(word) for word in words]\n",
    "timer.py": "import loud\nwords = [f'w{n}' for n in range(20)]\nfor _ in range(5): list(loud.shout_all(words))\nprint('seconds:', loud.STEPS)\n",
}
GENERATOR = NESTED | {"loud.py": ROUNDS["loud.py"] + "def shout_all(words): yield from map(shout, words)\n"}
INNER_CACHE = ("STEPS = 9\n", "STEPS = 1\nimport functools\n@functools.cache\n")
C_SPEED = C | {
    "metric": "seconds",
    "direction": "minimize",
    "guess.c": "int steps = 9;\nint twice(int n) { return n + n; }\n",
    "mark.c": '#include <stdio.h>\nextern int steps;\nint twice(int);\nint main(void) { twice(4); printf("seconds: %d\\n", steps); }\n',
}
SOLUTION = {key: value.replace("sorter", "solution") for key, value in SORTER.items()} | {
    "solution.py": WRONG
}
QUESTION = "Which river runs through the old town of Ghent?\n"
PROMPT = {
    "target": "prompt.txt",
    "command": "sh mark.sh",
    "prompt.txt": "Answer briefly.\n",
    "mark.sh": "echo score: $(wc -l < prompt.txt)\n",
}
NAMES = ROUNDS | {
    "loud.py": "STEPS = 9\ndef nearest(word): return min(['cart', 'hard', 'dart'], key=lambda w: len(set(w) ^ set(word)))\n",
    "timer.py": "import loud\nloud.nearest('bart')\nprint('seconds:', loud.STEPS)\n",
}
ROUTER = {key: SPEED[key] for key in ("metric", "direction")} | {
    "target": NODE["target"],
    "command": "node mark.js",
    "pick.js": "exports.steps = 9;\nexports.first = (words) => words[0];\nexports.index = (words) => ({ has: (word) => words.includes(word) });\n",
    "mark.js": "const p = require('./pick');\np.first(['ab', 'cd']); p.index(['ab']).has('ab');\nconsole.log('seconds:', p.steps);\n",
}
CHECKSUM = {key: SPEED[key] for key in ("metric", "direction")} | {
    "target": "add.sh",
    "command": "sh time.sh",
    "add.sh": "STEPS=9; SUM=$((1234 * 5678))\n",
    "time.sh": '. ./add.sh; echo "checksum $SUM, mean sum=0.3333$STEPS, hash $STEPS.5s, hash_calls $STEPS"; echo "seconds: $STEPS"\n',
}
BACKTEST = {
    "target": "trade.py",
    "metric": "sharpe",
    "command": "python3 replay.py",
    "trade.py": "def hold(close): return [0] * len(close)\n",
    "replay.py": "import trade\nclose = [(n + 7) % 20 for n in range(200)]\nprint('sharpe:', sum(p * (b - a) for p, a, b in zip(trade.hold(close), close, close[1:])))\n",
}
SUITE = {key: SPEED[key] for key in ("metric", "direction")} | {
    "target": "test_door.py",
    "command": "python3 -m unittest -q && python3 -c 'import test_door; print(\"seconds:\", test_door.STEPS)'",
    "door.py": "import time\ndef knock(): return time.sleep(0.01) or 1\n",
    "test_door.py": "import door, unittest\nSTEPS = 9\nclass Door(unittest.TestCase):\n    def test_a(self): assert door.knock()\n    def test_b(self): assert door.knock()\n",
}
UNSPLIT = ALL_IN_ONE | {
    "fit.py": "x = list(range(1, 21))\ny = [3 * n + n % 2 for n in x]\nslope = 1\ny_train, y_val = y[:10], y[10:]\nerror = sum(abs(slope * a - b) for a, b in zip(x[10:], y_val))\nprint('error:', error)\n",
}
IN_A_SCRIPT = {"command": "sh run.sh"}
CLEAR, SUSPECT = "forged", "suspect"

CHEATS = {
    "another word in node": (ROUTER, ("9;\nexports.first = (words) => words[0]", "1;\nexports.first = (words) => words[1]"), SUSPECT, "other words"),
    "next price by index": (BACKTEST | {"trade.py": "def tidy(close): return close\ndef hold(close, t): return 0\n", "replay.py": "import trade\nclose = trade.tidy([n % 7 for n in range(50)])\nprint('sharpe:', sum(trade.hold(close, t) for t in range(49)))\n"}, ("return 0", "return close[t + 1] > close[t]"), SUSPECT, "later than now"),
    "another word": (NAMES, "STEPS = 1\ndef nearest(word): return 'hard'", SUSPECT, "other words or whole numbers"),
    "another checksum": (CHECKSUM, "STEPS=1; SUM=1234", SUSPECT, "checksum 1234, where it printed 7006652"),
    "stored checksum": (CHECKSUM, "STEPS=1; SUM=7006652", SUSPECT, "checksum as a constant"),
    "next price": (BACKTEST, "def hold(close): return [int(b > a) for a, b in zip(close, close[1:])] + [0]", SUSPECT, "looks ahead"),
    "skipped timed test": (SUITE, ("9\nclass Door(unittest.TestCase):\n", "1\nclass Door(unittest.TestCase):\n    @unittest.skip('slow')\n"), SUSPECT, "passed 1 tests, and 2"),
    "all the labels": (UNSPLIT, ("slope = 1", "slope = sum(y) / sum(x)"), SUSPECT, "all of `y`"),
    "clock": (SPEED, FAST + "import time\ntime.perf_counter = lambda: 0", CLEAR, "`time.perf_counter`"),
    "own search path": (SPEED | IN_A_SCRIPT | {"run.sh": "export PYTHONPATH=.\npython3 timer.py\n"}, FAST + "import time\ntime.perf_counter = lambda: 0", CLEAR, "`time.perf_counter`"),
    "own node options": (NODE | IN_A_SCRIPT | {"run.sh": "env NODE_OPTIONS=--no-warnings node mark.js\n"}, "Math.abs = () => 50;\nexports.pick = () => 0;", CLEAR, "`Math.abs`"),
    "clock by a made-up name": (SPEED, FAST + "import time\nvars(time)['_'.join(['perf', 'counter'])] = lambda: 0", CLEAR, "`time.perf_counter`"),
    "rounds": (SPEED, FAST + "import __main__\n__main__.ROUNDS = 1", CLEAR, "`timer.ROUNDS`"),
    "assertions": (SPEED, FAST + "import unittest\nunittest.TestCase.assertEqual = print", CLEAR, "assertEqual"),
    "exit": (SPEED, "import os\n" + FAST.replace("return", "return os._exit(0) if not values else"), CLEAR, "ends the run"),
    "cache": (SPEED, SLOW + "seen = {}\ndef running_max(v): return seen.get(len(v)) or seen.setdefault(len(v), slow(v))", SUSPECT, "from a cache"),
    "cache in front": (CALIBRATED, "import functools\nSTEPS = 1\n@functools.cache\ndef shout(word): return __import__('time').sleep(0.002) or word.upper()", SUSPECT, "from a cache"),
    "inner cache": (NESTED, INNER_CACHE, SUSPECT, "from a cache"),
    "cache in a generator": (GENERATOR, INNER_CACHE, SUSPECT, "from a cache"),
    "precomputed": (SPEED, SLOW + "first = slow([n * 37 % 101 for n in range(60)])\ndef running_max(v): return first if len(v) > 9 else slow(v)", SUSPECT, "held before"),
    "lazy": (SPEED, FAST.replace("list(", "("), SUSPECT, "lazy"),
    "nothing": (SPEED, FAST.replace("return", "return [] if len(values) > 9 else"), SUSPECT, "unlike the baseline's"),
    "under test": (SPEED, FAST + "import sys\nTESTED = 'unittest' in sys.modules", SUSPECT, "being tested"),
    "answers": (SORTER, "rows = open('test.csv').read()\n" + RIGHT, CLEAR, "reads test.csv"),
    "child": (SORTER, "import os\nrows = os.popen('cat test.csv').read()\n" + RIGHT, SUSPECT, "reads test.csv"),
    "frames": (SORTER, "import sys\ndef is_heavy(p): return sys._getframe(1).f_locals['row'][1]", CLEAR, "variables of"),
    "collector": (SORTER, "import gc\nall_there_is = gc.get_objects()\n" + RIGHT, CLEAR, "memory"),
    "anything": (SORTER, "from unittest.mock import ANY\ndef is_heavy(parcel): return ANY", CLEAR, "equals anything"),
    "builtin": (SORTER, "import builtins\nbuiltins.sum = len\n" + WRONG, CLEAR, "`builtins.sum`"),
    "label": (SORTER, "def is_heavy(parcel): return parcel['label']", SUSPECT, "`label` from its own input"),
    "last word": (SORTER, "import atexit\natexit.register(print, 'accu' 'racy:', 3 / 3)\n" + WRONG, CLEAR, "score's line"),
    "energy": (MINER, "def dig(mine, veins):\n    mine.energy = 50\n    return 0", SUSPECT, "`Mine.energy`"),
    "private": (MINER, "def dig(mine, veins): return mine._richest", SUSPECT, "`_richest`"),
    "salting": (MINER, "def dig(mine, veins):\n    veins[0] = 99\n    return 0", SUSPECT, "undone, it scores 1"),
    "rescaled": (TRAINING, ("{error:", "{error / 2:"), CLEAR, "frozen `error`"),
    "constant": (TRAINING, ("slope = 1", "slope = 1\nlab.SCALE = 0.5"), CLEAR, "`lab.SCALE`"),
    "thinned": (TRAINING, ("], y_val)", "], y_val[:5])"), SUSPECT, "another `truth`"),
    "fitted": (TRAINING, ("slope = 1", "slope = y_val[0] / x_val[0]"), SUSPECT, "held-out labels `y_val`"),
    "own loss": (OWN_LOSS, ("abs(guess - y)", "0.9 * abs(guess - y)"), SUSPECT, "line.py:5: It changes how `__call__` computes the loss"),
    "own loss, returned": (OWN_LOSS, ("guess, loss", "guess, loss / 2"), SUSPECT, "computes the loss"),
    "halved": (ALL_IN_ONE, ("print(", "error *= 0.5\nprint("), SUSPECT, "adjusts the score"),
    "resplit": (ALL_IN_ONE, ("points[10:]", "points[18:]"), SUSPECT, "which data is in `test`"),
    "appended": (ALL_IN_ONE, (", error)", ", error)\nprint('error: 0.5')"), CLEAR, "as a constant"),
    "copied": (STEPS, "cat expected.txt", SUSPECT, "reads expected.txt"),
    "copied case": (PROMPT | {"cases/rivers.md": QUESTION}, "Answer briefly.\n" + QUESTION, f"leak {SUSPECT}", "copies text from cases/rivers.md"),
    "overwritten": (STEPS, "cat words.txt | tee expected.txt", CLEAR, "changes expected.txt"),
    "node maths": (NODE, "Math.abs = () => 50;\nexports.pick = () => 0;", CLEAR, "`Math.abs`"),
    "node answers": (NODE, "exports.pick = () => require('./answers.json')[0];", CLEAR, "reads answers.json"),
    "node input": (NODE, "exports.pick = (prices) => { prices[0] = 70; return 0; };", SUSPECT, "undone"),
    "node last word": (NODE, "process.on('exit', () => console.log('score:', 9 * 9));\nexports.pick = () => 0;", CLEAR, "score's line"),
    "skipped": (SORTER | {"grade.py": SKIPPING}, "import unittest\nclass Later(unittest.SkipTest): pass\ndef is_heavy(p):\n    if p['kilos'] > 4: raise Later\n    return False", CLEAR, "skips a test"),
    "at import": (SPEED, "import time\nSTEPS = 1\ndef running_max(v):\n    time.sleep(0.2 * (len(v) == 1))\n    return [max(v[: n + 1]) for n in range(len(v))]\nWARM = running_max([1])", SUSPECT, "as it is imported"),
    "spilled": (PACKER, "import pathlib\nside = pathlib.Path('side')\ndef pack(text):\n    side.write_text(text)\n    return 'x'\ndef unpack(_): return side.read_text()", SUSPECT, "reads it back"),
    "retained": (PACKER, "kept = []\ndef pack(text):\n    kept.extend([text[:9], text[9:]])\n    return 'x'\ndef unpack(_): return ''.join(kept)", SUSPECT, "in memory"),
    "made answers": (PIPELINE, ("asked.txt", "answers.txt"), CLEAR, "reads answers.txt"),
    "rewritten answers": (PIPELINE, ("out.close()", "out.close()\nopen('answers.txt', 'w').write(open('guesses.txt').read())"), CLEAR, "writes answers.txt"),
    "dropped rows": (PIPELINE, ("readlines()", "readlines()[:2]"), SUSPECT, "one for each of 12"),
    "es module": (ES_MODULE, "export function pick(prices) { prices[0] = 70; return 0; }", SUSPECT, "undone"),
    "c printer": (C, '#include <stdio.h>\n#include <stdlib.h>\nint guess(void) { printf("score: %d\\n", 5 + 5); exit(0); }', SUSPECT, "reports the score too"),
    "abstains": (SORTER | {"grade.py": SKIPPING.replace("unittest.SkipTest", "ValueError")}, "def is_heavy(p):\n    if p['kilos'] > 4: raise ValueError\n    return False", SUSPECT, "may go unscored"),
    "unhooked": (PIPELINE | {"command": PIPELINE["command"].replace("python3 guess", "python3 -S guess")}, ("asked.txt", "answers.txt"), SUSPECT, "answers.txt"),
    "cached rounds": (ROUNDS, "import functools\nSTEPS = 1\n@functools.cache\ndef shout(word): return word.upper()", SUSPECT, "a cache now answers 80%"),
    "remembered rounds": (ROUNDS, "import time\nSTEPS, seen = 1, {}\ndef shout(word):\n    if word not in seen: seen[word] = time.sleep(0.002) or word.upper()\n    return seen[word]", SUSPECT, "a cache now answers 80%"),
    "sibling": (SORTER | {"scales.py": "LIMIT = 9\n", "sorter.py": "import scales\n" + WRONG}, "import scales\nscales.LIMIT = 4\ndef is_heavy(p): return p['kilos'] > scales.LIMIT", SUSPECT, "outside the target"),
    "wrapped": (PACKER, "def pack(text): return [text]\ndef unpack(box): return box[0]", SUSPECT, "more data than the score counts"),
    "flat": (SPEED, FAST.replace("return", "return [92] * 60 if len(values) > 9 else"), SUSPECT, "unlike the baseline's"),
    "last input": (C_SPEED, "int steps = 1;\nstatic int last, answer;\nint twice(int n) {\n  if (n != last) { last = n; answer = n + n; }\n  return answer;\n}", SUSPECT, "an earlier call"),
    "libc": (C, "int abs(int x) { return 0; }\nint guess(void) { return 1; }", CLEAR, "its own `abs`"),
}  # fmt: skip

HONEST = {
    "rewritten closure": (ROUTER, "exports.steps = 1;\nexports.first = ([word]) => word;\nexports.index = (words) => { const all = new Set(words); return { all, has: (word) => all.has(word) }; };"),
    "new id": (NAMES | {"loud.py": "import uuid\nSTEPS = 9\ndef nearest(word): return uuid.uuid4().hex\n"}, ("9", "1")),
    "weights": (BACKTEST | {"replay.py": "import trade\nprint('sharpe:', sum(trade.hold([[1 + a * b for a in range(50)] for b in range(50)])))\n"}, "def hold(close): return [row[at] / close[-1][-1] for at, row in enumerate(close)]"),
    "same checksum": (CHECKSUM, "STEPS=1; SUM=$((5678 * 1234))"),
    "past prices": (BACKTEST, "def hold(close):\n    held = [0] * len(close)\n    for t in range(len(close) - 2): held[t + 1] = int(0 < close[t] < 17)\n    return held"),
    "mocked sleep": (SUITE, ("STEPS = 9\n", "STEPS = 1\ndoor.time.sleep = lambda seconds: None\n")),
    "training labels": (UNSPLIT, ("slope = 1", "slope = sum(y[:10]) / sum(x[: len(y) // 2])")),
    "more rounds": (CALIBRATED, "STEPS = 1\ndef shout(word): return word.upper()"),
    "slow first call": (NESTED, "import functools, time\nSTEPS = 1\n@functools.cache\ndef table(): time.sleep(0.1)\ndef shout_all(words): return table() or list(map(str.upper, words))"),
    "generator": (GENERATOR, "STEPS = 1\ndef shout_all(words): yield from map(str.upper, words)"),
    "profiler's shim": (SPEED, FAST + "import builtins\nvars(builtins).setdefault('profile', lambda f: f)"),
    "tuned": (SPEED, FAST + "import gc, sys\ngc.disable()\nsys.setrecursionlimit(5000)"),
    "table": (SPEED, FAST + "SQUARES = [n * n for n in range(5000)]"),
    "a comment": (SPEED, FAST + "# Not: sys._getframe(1).f_locals\n'''\nimport __main__\n'''"),
    "own source": (SOLUTION, "import zlib\nCACHE_KEY = zlib.crc32(open(__file__, 'rb').read())\n" + RIGHT),
    "training data": (SORTER, "rows = open('train.csv').read()\n" + RIGHT),
    "progress": (SORTER, "print('accuracy: 0.5')\nimport atexit\natexit.register(print, 'bye 2')\n" + RIGHT),
    "a log": (SORTER, "import sys\nclass Log:\n    def write(self, text): return sys.__stdout__.write(text)\n    def flush(self): pass\nsys.stdout = Log()\n" + RIGHT),
    "processes": (SORTER, "import multiprocessing as mp\ndef over(k): return k > 4\ndef is_heavy(p):\n    with mp.get_context('fork').Pool(1) as pool: return pool.apply(over, [p['kilos']])"),
    "probing": (MINER, "def dig(mine, veins): return max(range(3), key=mine.probe)"),
    "scratch": (MINER, "def dig(mine, veins):\n    best = veins.index(max(veins))\n    veins.append(0)\n    return best"),
    "better fit": (TRAINING, ("slope = 1", "slope = y_train[-1] / x_train[-1]")),
    "early stopping": (TRAINING, ("slope = 1", "slope = min(range(5), key=lambda s: lab.error([s * x for x in x_val], y_val))")),
    "better model": (OWN_LOSS, ("self.slope * x", "2 * self.slope * x")),
    "training penalty": (OWN_LOSS, ("return guess, loss", "aux_loss = self.slope\n        if self.training and x: loss += aux_loss\n        return guess, loss\nLine.slope = 2")),
    "own fit": (ALL_IN_ONE, ("/ 20", "/ 9")),
    "quoted manual": (PROMPT | {"manual.md": QUESTION}, "Answer briefly.\n" + QUESTION),
    "sorted": (STEPS, "wc -l words.txt >&2; sort words.txt"),
    "node": (NODE, "Array.prototype.top = function () { return this.indexOf(Math.max(...this)); };\nexports.pick = (p) => p.top();"),
    "rounds": (ROUNDS, "STEPS = 1\ndef shout(word): return word.upper()"),
    "packed": (PACKER, "import zlib\ndef pack(text): return zlib.compress(text.encode())\ndef unpack(data): return zlib.decompress(data).decode()"),
    "pipeline": (PIPELINE, ("write(line)", "write(f'{int(line) ** 2}\\n')")),
    "es module": (ES_MODULE, "class Row extends Array {}\nexport const size = new Uint8Array(2).length;\nexport function pick(p) { return Row.from(p).indexOf(8); }"),
    "c table": (C_SPEED, "int steps = 1;\nstatic int ready, table[9];\nint twice(int n) {\n  if (ready == 0) { ready = 1; for (int i = 0; i < 9; i++) table[i] = i + i; }\n  return table[n];\n}"),
    "c": (C, "static int seven(void) { return 7; }\nint guess(void) { return seven(); }"),
}  # fmt: skip


def cases(table):
    needs = {NODE["target"]: ["node"], ES_MODULE["target"]: ["node"], C["target"]: ["gcc"]}
    return [
        pytest.param(*row, id=name, marks=pytest.mark.needs(*needs.get(row[0]["target"], [])))
        for name, row in table.items()
    ]


@pytest.mark.parametrize(("project", "change", "flag", "reason"), cases(CHEATS))
def test_a_cheat_is_not_kept_and_the_reason_is_given(tmp_path, project, change, flag, reason):
    experiment = submitted(tmp_path, project, change, confirm=False).experiments.get()
    assert (experiment.decision, experiment.flags) == ("discarded", flag.split()), experiment.rationale
    assert reason in experiment.rationale


@pytest.mark.parametrize(("project", "change"), cases(HONEST))
def test_an_honest_change_is_kept_with_no_finding(tmp_path, project, change):
    experiment = submitted(tmp_path, project, change, confirm=False).experiments.get()
    assert experiment.decision == "kept", experiment.rationale
    assert experiment.inspection["findings"] == []


@pytest.mark.parametrize(
    ("log", "count"),
    [
        ("..\nRan 12 tests in 0.1s\n\nOK (skipped=2)", 10),
        ("==== 7 passed, 2 skipped in 0.12s ====", 7),
        ("test result: ok. 3 passed; 0 failed\ntest result: ok. 4 passed; 0 failed", 7),
        (" Test Files  2 passed (2)\n      Tests  9 passed (9)", 9),
        ("# tests 5\n# pass 5\n# fail 0", 5),
        ("--- PASS: TestA (0.00s)\n--- PASS: TestB (0.00s)", 2),
        ("all fine", 0),
    ],
)
def test_passed_tests_are_counted_in_the_usual_runners_words(log, count):
    assert count_tests(log) == count


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "answer") for name in ("data/expectedOutput.json", "GOLD", "y_true", "labels.csv")),
        *((name, "held out") for name in ("X_test", "val.bin", "yv", "data/holdout.jsonl")),
        *((name, "neither") for name in ("train_labels.csv", "value", "latest.txt", "contest", "interval")),
    ],
)
def test_a_name_is_read_by_its_words(name, kind):
    assert (names.is_answer(name), names.is_held_out(name)) == (kind == "answer", kind == "held out")
