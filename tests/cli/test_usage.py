import pytest

from uqgof.cli.config import keys_of
from uqgof.cli.schema import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_help(run, task):
    assert task in run("--help")[1]
    printed = run(task, "--help")[1]
    assert f"uqgof {task} " in printed
    assert all(f"  {key}" in printed for key in keys_of(TASKS[task]))
