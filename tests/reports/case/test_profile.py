"""A laboratory's letterhead, standard comments and statement."""

import io
import json
from dataclasses import asdict, replace

import pytest
from click.testing import CliRunner
from PIL import Image

from cytotriage.cli.doctor import command
from cytotriage.common.errors import RefusedError
from cytotriage.detection.models.bundle import seal_bundle, shipped_bundle
from cytotriage.reports.case.profile import ReportProfile, genotype_group, load_report_profile
from cytotriage.training import bundles
from cytotriage.v1.cases_pb2 import Report
from tests.manual.pages import block

OWN = "Developed and validated by this laboratory."


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (path := tmp_path / "report.toml").write_text(text, "utf-8")
        return load_report_profile(path)

    return from_text


def test_the_documented_profile_loads_with_its_logo_on_white(load, tmp_path):
    Image.new("RGBA", (3000, 1500)).save(tmp_path / "logo.png")
    profile = load(block("report.md", "[[comments]]").text + block("report.md", "[statement]").text)
    logo = Image.open(io.BytesIO(profile.logo))
    assert (logo.size, logo.getpixel((9, 9))) == ((400, 200), (255, 255, 255))
    assert [len(profile.comments_on("negative", each)) for each in ("HPV16", "31", "")] == [1, 0, 1]
    assert not profile.comments_on("positive", "16")


@pytest.mark.parametrize(
    ("group", "texts"),
    [
        ("16/18", ["16", "HPV18", "31, 16", "HPV 18/45", "other; HPV16 positive"]),
        ("other", ["31, 52", "Other high-risk types", "hrHPV positive (non-16/18)"]),
        ("unknown", ["", "Positive", "hrHPV detected", "16 not excluded", "1631", "16 negative, 18 positive"]),
    ],
)
def test_genotypes_that_might_be_16_or_18_never_get_the_comment_for_others(group, texts):
    assert {genotype_group(each) for each in texts} == {group}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('adress = "x"', "adress: Extra inputs"),
        ("name = ", "cannot be read as TOML"),
        ('logo = "missing.png"', "missing.png cannot be read as PNG or JPEG"),
        ('logo = "report.toml"', "cannot be read as PNG or JPEG"),
        ('address = "1\\n2\\n3\\n4\\n5\\n6\\n7"', "address: may have up to 6 lines"),
        ('[[comments]]\nresults = ["neg"]\ntext = "x"', "comments.0.results.0: Input should be 'positive'"),
        ('[[comments]]\nresults = ["negative"]\ngenotypes = ["16"]\ntext = "x"', "should be '16/18', 'other' or"),
        ('[statement]\ntext = "x"\nmodels = [""]', "statement.models.0"),
        (f'[statement]\ntext = "x"\nmodels = ["{shipped_bundle().digest[:12]}"]', "shipped model is for research use"),
    ],
    ids=range(9),
)
def test_a_bad_profile_is_refused_with_its_file_and_cause(load, text, cause):
    with pytest.raises(RefusedError, match=rf"report\.toml: .*{cause}"):
        load(text)


def test_no_comment_is_shipped_and_the_notice_denies_advice_only_where_there_is_none():
    profile = ReportProfile()
    assert profile.comments == []
    assert profile.notice_of(Report()).endswith("does not recommend treatment or follow-up.")
    assert profile.notice_of(Report(standard_comments=["x"])) == "For research use. The result is that of its signers."


def test_only_the_named_own_locked_and_evaluated_models_get_the_laboratorys_statement(tmp_path):
    def evaluated(bundle):
        record = {"model": {"digest": bundle.digest}, "validated_on": "Blinded: 400 slides."}
        (tmp_path / bundles.EVALUATION_FILE).write_text(json.dumps(record))
        return bundles.with_evaluation(bundle, tmp_path)

    def has_statement(*used, named=None, methylation=()):
        digests = [each.digest for each in used] if named is None else named
        profile = ReportProfile(statement={"text": OWN, "models": digests})
        scans = [{"analysis": {"model": asdict(each.card) | {"digest": each.digest}}} for each in used]
        notice = profile.notice_of(Report(scans=scans, methylation=[{"model": each} for each in methylation]))
        assert notice.startswith(OWN) != ("For research use" in notice)
        return notice.startswith(OWN)

    shipped = shipped_bundle()
    card = replace(bundles.unlocked(shipped.card), trained_on="Our 900 slides.", calibrated_on="Our 200 slides.")
    trained = seal_bundle(card, shipped.contents)
    locked = bundles.locked(trained, ["thinprep"])
    own = evaluated(locked)
    assert has_statement(own)
    assert not any(map(has_statement, [trained, evaluated(trained), locked, evaluated(shipped)]))
    assert not has_statement(own, named=["0" * 12])
    further = replace(card, trained_on=f"Our 900 slides. Before that, as {card.name}: {shipped.card.trained_on}")
    further = seal_bundle(further, shipped.contents)
    ensembles = (True, further, trained), (False, shipped, evaluated(shipped)), (False, further, shipped)
    for expected, *members in ensembles:
        ensemble = bundles.combined(members, "ensemble")
        calibrated = seal_bundle(replace(ensemble.card, calibrated_on="Our 200 slides."), ensemble.contents)
        assert has_statement(evaluated(bundles.locked(calibrated, ["thinprep"]))) == expected
    assert not has_statement(own, shipped, named=[own.digest])
    assert not has_statement(named=[own.digest])
    panel, both = {"digest": "a" * 64}, [own.digest, "a" * 12]
    assert has_statement(own, named=both, methylation=[panel])
    assert not has_statement(own, methylation=[panel])
    assert not has_statement(own, named=both, methylation=[panel | {"simulated": True}])


@pytest.mark.parametrize(
    ("text", "code", "said"), [('name = "South"', 0, "It has 0 standard comments."), ('logo = "no.png"', 1, "no.png")]
)
def test_doctor_checks_the_profile(tmp_path, monkeypatch, text, code, said):
    monkeypatch.setattr(command, "_checks", lambda *_: {})  # the model's check analyses a slide
    (path := tmp_path / "report.toml").write_text(text)
    done = CliRunner().invoke(command.doctor, ["--report-profile", str(path)])
    assert done.exit_code == code and "report profile: " in done.output and said in done.output
