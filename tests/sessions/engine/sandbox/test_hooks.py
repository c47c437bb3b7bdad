"""Shell text that sets the variables through which the hooks load."""

import os
import subprocess

import pytest

from sessions.engine.sandbox.hooks import keep_hooks


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("PYTHONPATH=src printenv PYTHONPATH", "/hooks:src"),
        ('export PYTHONPATH="a b"; printenv PYTHONPATH', "/hooks:a b"),
        ('sh -c "PYTHONPATH=src printenv PYTHONPATH"', "/hooks:src"),
        ('# One " here\nenv NODE_OPTIONS=--own printenv NODE_OPTIONS # "', "--require /hooks --own"),
        ('sh -c "NODE_OPTIONS=--own printenv NODE_OPTIONS"', "--own"),
        (
            "cat <<'END'\nPYTHONPATH='src'\nEND\nPYTHONPATH=b printenv PYTHONPATH",
            "PYTHONPATH='src'\n/hooks:b",
        ),
        ("echo 'dict(PYTHONPATH=1)'", "dict(PYTHONPATH=1)"),
    ],
)
def test_the_hooks_stay_where_they_can_and_the_text_still_works(text, printed):
    variables = os.environ | {"AUTORESEARCH_HOOKS": "/hooks", "AUTORESEARCH_PRELOAD": "--require /hooks "}
    assert subprocess.check_output(["sh", "-c", keep_hooks(text)], env=variables, text=True) == printed + "\n"
