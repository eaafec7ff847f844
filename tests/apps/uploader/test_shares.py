"""A share that is not mounted, as the machine's tables of mounts show it."""

import pytest
from click.testing import CliRunner

from cytotriage.cli import main
from cytotriage.runtime.storage import mounts


@pytest.fixture
def set_tables(tmp_path, monkeypatch):
    def write(mounted=(), configured=()):
        for name, rows in ("MOUNTED", dict(mounted)), ("CONFIGURED", dict(configured)):
            escaped = {str(point).replace(" ", r"\040"): kind for point, kind in rows.items()}
            lines = ["# a comment", "/dev/a / ext4 rw 0 0", *(f"//s/a {x} {escaped[x]} rw 0 0" for x in escaped)]
            (tmp_path / name).write_text("\n".join(lines))
            monkeypatch.setattr(mounts, name, tmp_path / name)

    return write


def problem_at_start(lab):
    with lab.uploader() as uploader:
        uploader.poll()
        return uploader.problem()


@pytest.mark.parametrize("beneath", [None, "autofs", "ext4"], ids=["host", "automount", "container"])
@pytest.mark.parametrize(("folder", "problem"), [("", "folder_unreadable"), ("scanner 2", "subfolder_unreadable")])
def test_a_share_that_has_gone_is_a_problem_and_an_emptied_one_is_not(lab, set_tables, folder, problem, beneath):
    point, slide = lab.folder / folder, lab.scan(f"./{folder}/a.ndpi")
    set_tables({point: "cifs"})
    assert problem_at_start(lab) is None
    slide.unlink()
    assert problem_at_start(lab) is None
    set_tables({point: beneath} if beneath else {})
    assert [problem_at_start(lab) for _ in range(2)] == [problem] * 2
    slide = lab.scan(f"./{folder}/b.ndpi")  # the scanner saves to this disk from now on
    assert problem_at_start(lab) is None
    slide.unlink()
    assert (problem_at_start(lab), len(lab.manifests())) == (None, 2)


def test_a_configured_share_that_was_never_mounted_is_not_taken_for_an_empty_folder(lab, set_tables):
    set_tables(configured={lab.folder: "nfs"})
    assert problem_at_start(lab) == "folder_unreadable"
    for arguments in ["upload", str(lab.folder), "--dry-run"], ["serve", "--data", str(lab.folder / "data")]:
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code and "not mounted" in result.output
    set_tables({lab.folder: "nfs4"}, {lab.folder: "nfs"})
    assert problem_at_start(lab) is None
