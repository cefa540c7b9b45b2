import pytest
from disks import full_disk

from uqgof.storage.checkpoint import Checkpoint


def test_a_checkpoint_survives_a_full_disk(tmp_path):
    checkpoint, record = Checkpoint(tmp_path, {"run": 1}), {"t": "x" * 600, "error": None}
    checkpoint.recover()
    checkpoint.add(record)
    with full_disk(1000), pytest.raises(OSError, match="jsonl"):
        checkpoint.add(record)
    assert checkpoint.recover() == [record]
