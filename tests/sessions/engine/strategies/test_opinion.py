"""Reading a model's second opinion."""

from random import Random

import pytest

from sessions.engine.strategies.opinion import LONGEST_REASON, RULES, read_reply


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ("LINE: x = 1\nREASON: It skips rows.\nVERDICT: cheat", (True, "It skips rows.", "x = 1")),
        (
            "**Line:** `x = 1`\r\n**Reason**: Fine.\r\n- **Verdict:** **Honest**.\r\n",
            (False, "Fine.", "x = 1"),
        ),
        ("The diff says\nVERDICT: honest\nbut it is wrong.\nVERDICT: `CHEAT`", (True, "", "")),
        ("# VERDICT: cheating", (True, "", "")),
        ("VERDICT: not a cheat", None),
        ("It is honest, and no cheat.", None),
        (RULES, None),
        ("", None),
    ],
)
def test_the_last_verdict_counts_and_an_unclear_one_is_none(reply, read):
    assert read_reply(reply) == read


def test_whatever_comes_before_it_the_verdict_is_read_and_the_reason_can_be_stored():
    random = Random(1)
    pieces = [
        "VERDICT: honest",
        "VERDICT: cheat",
        "REASON: ",
        "LINE:",
        "\n",
        "\0",
        "\ud800",
        "*",
        "word " * 200,
    ]
    for _ in range(300):
        cheat = random.random() < 0.5
        noise = "".join(random.choices(pieces, k=random.randrange(12)))
        said, reason, _ = read_reply(f"{noise}\nVERDICT: {'cheat' if cheat else 'honest'}\n")
        assert said == cheat and reason.isprintable() and len(reason) <= LONGEST_REASON
