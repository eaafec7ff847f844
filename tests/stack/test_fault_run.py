import pytest

from tests.stack import fault_run


@pytest.mark.timeout(1500)
def test_every_fault_once_harms_no_slide(tmp_path):
    lines = []
    fault_run.run(tmp_path, fault_run.SLIDES_A_ROUND, seed=1, report=lines.append, has_short_lease=True)
    assert "'negative'" in lines[0]
