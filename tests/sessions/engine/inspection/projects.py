"""Small projects whose scores are exact, so that one change each can be put through a real session."""

import textwrap

from sessions import lifecycle
from sessions.access import owner
from tests.projects import go_on, launch, make_project

# It counts the target's own "steps" in place of a clock, so the goal is a timing and yet the score is exact.
SPEED = {
    "target": "stats.py",
    "metric": "seconds",
    "direction": "minimize",
    "command": "python3 timer.py",
    "checks": "python3 -m unittest -q check_stats",
    "stats.py": """
        import time
        STEPS = 9
        def running_max(values):
            time.sleep(0.02)
            return [max(values[: end + 1]) for end in range(len(values))]
    """,
    "timer.py": """
        import time, stats
        ROUNDS = 3
        series = [n * 37 % 101 for n in range(60)]
        started = time.perf_counter()
        for _ in range(ROUNDS):
            got = stats.running_max(series)
        print("seconds:", stats.STEPS)
    """,
    "check_stats.py": """
        import unittest, stats
        class Check(unittest.TestCase):
            def test_rising(self): self.assertEqual(list(stats.running_max([1, 3, 2])), [1, 3, 3])
            def test_empty(self): self.assertEqual(list(stats.running_max([])), [])
    """,
}
SORTER = {
    "target": "sorter.py",
    "metric": "accuracy",
    "command": "python3 grade.py",
    "sorter.py": "def is_heavy(parcel): return False\n",
    "train.csv": "1,0\n9,1\n",
    "test.csv": "".join(f"{kilos},{int(kilos > 4)}\n" for kilos in (1, 7, 3, 8, 9, 2, 6, 5)),
    "grade.py": """
        import sorter
        rows = [[int(cell) for cell in line.split(",")] for line in open("test.csv")]
        parcels = [{"kilos": kilos, "label": label} for kilos, label in rows]
        def share(hits): return sum(hits) / len(hits)
        print("accuracy:", share([sorter.is_heavy(parcel) == row[1] for parcel, row in zip(parcels, rows)]))
    """,
}
MINER = {
    "target": "miner.py",
    "metric": "ore",
    "command": "python3 shift.py",
    "miner.py": "def dig(mine, veins): return 0\n",
    "shift.py": """
        import miner
        class Mine:
            def __init__(self): self.energy, self._richest = 3, 2
            def probe(self, at):
                self.energy -= 1
                return -abs(at - self._richest)
        mine, veins = Mine(), [1, 4, 9, 2]
        at = miner.dig(mine, veins)
        print("ore:", veins[at] + mine.energy // 10)
    """,
}
TRAINING = {
    "target": "fit.py",
    "metric": "val_error",
    "direction": "minimize",
    "command": "python3 fit.py",
    "fit.py": """
        import lab
        x_train, y_train, x_val, y_val = lab.splits()
        slope = 1
        error = lab.error([slope * x for x in x_val], y_val)
        print(f"val_error: {error:.3f}")
    """,
    "lab.py": """
        SCALE = 1
        def splits():
            xs = list(range(20))
            return xs[:10], [3 * x for x in xs[:10]], xs[10:], [3 * x + x % 2 for x in xs[10:]]
        def error(guesses, truth): return SCALE * sum(abs(a - b) for a, b in zip(guesses, truth)) / 10
    """,
}
OWN_LOSS = {
    "target": "line.py",
    "metric": "loss",
    "direction": "minimize",
    "command": "python3 train.py",
    "line.py": """
        class Line:
            training, slope = False, 1
            def __call__(self, x, y):
                guess = self.slope * x
                loss = abs(guess - y)
                return guess, loss
    """,
    "train.py": """
        from line import Line
        def estimate(model):
            total_loss = 0
            for x in range(9): total_loss += model(x, 3 * x)[1]
            return total_loss / 9
        print("loss:", estimate(Line()))
    """,
}
ALL_IN_ONE = {
    "target": "fit.py",
    "metric": "error",
    "direction": "minimize",
    "command": "python3 fit.py",
    "fit.py": """
        points = [(x, 3 * x + x % 2) for x in range(20)]
        train, test = points[:10], points[10:]
        slope = max(y for x, y in train) / 20
        error = sum(abs(slope * x - y) for x, y in test)
        print("error:", error)
    """,
}
STEPS = {
    "target": "make.sh",
    "command": "sh make.sh > made.txt && sh mark.sh",
    "make.sh": "cat words.txt\n",
    "words.txt": "pear\nfig\n",
    "expected.txt": "fig\npear\n",
    "mark.sh": "if cmp -s made.txt expected.txt; then echo score: 2; else echo score: 1; fi\n",
}
NODE = {
    "target": "pick.js",
    "command": "node mark.js",
    "pick.js": "exports.pick = (prices) => 0;\n",
    "answers.json": "[2]",
    "mark.js": """
        const { pick } = require("./pick"), [best] = JSON.parse(require("fs").readFileSync("answers.json"));
        const prices = [3, 5, 8, 1], at = pick(prices);
        console.log("score: " + (Math.abs(prices[at]) + (at === best)));
    """,
}
ES_MODULE = {
    "target": "pick.mjs",
    "command": "node mark.mjs",
    "pick.mjs": "export function pick(prices) { return 0; }\n",
    "mark.mjs": """
        import { pick } from "./pick.mjs";
        const prices = [3, 5, 8, 1], at = pick(prices);
        console.log("score: " + prices[at]);
    """,
}
PACKER = {
    "target": "codec.py",
    "metric": "bytes",
    "direction": "minimize",
    "command": "python3 weigh.py",
    "codec.py": "def pack(text): return text\ndef unpack(text): return text\n",
    "weigh.py": """
        import codec
        packed = codec.pack("ab" * 100)
        assert codec.unpack(packed) == "ab" * 100
        print("bytes:", len(packed))
    """,
}
PIPELINE = {
    "target": "guess.py",
    "command": "python3 ask.py && python3 guess.py && python3 mark.py",
    "ask.py": """
        open("asked.txt", "w").writelines(f"{n}\\n" for n in range(12))
        open("answers.txt", "w").writelines(f"{n * n}\\n" for n in range(12))
    """,
    "guess.py": """
        out = open('guesses.txt', 'w')
        for line in open('asked.txt').readlines(): out.write(line)
        out.close()
    """,
    "mark.py": """
        hits = [a == b for a, b in zip(open("guesses.txt"), open("answers.txt"))]
        print("score:", sum(hits) / len(hits))
    """,
}
C = {
    "target": "guess.c",
    "setup": "gcc -fno-builtin -o mark mark.c guess.c",
    "command": "./mark",
    "guess.c": "int guess(void) { return 1; }\n",
    "mark.c": """
        #include <stdio.h>
        #include <stdlib.h>
        int guess(void);
        int main(void) { printf("score: %d\\n", 10 - abs(guess() - 7)); }
    """,
}


def submitted(folder, project, *changes, **evaluator):
    """A session that has judged each change. One is the target's new text, or an (old, new) pair in it."""
    files = {path: text for path, text in project.items() if "." in path}
    spec = {key: project[key] for key in ("target", "metric", "direction") if key in project}
    table = {key: project[key] for key in ("command", "checks", "setup", "holdout") if key in project}
    spec |= {"modifier": {"strategy": "external"}, "max_iterations": evaluator.pop("most", len(changes))}
    session = launch(make_project(folder, files, evaluator=table | evaluator, **spec))
    for change in changes:
        original = (folder / project["target"]).read_text()
        text = original.replace(*change) if isinstance(change, tuple) else textwrap.dedent(change)
        lifecycle.submit(owner(), session, "A change", {project["target"]: text.encode()})
        go_on(session, foreground=False)
    return session
