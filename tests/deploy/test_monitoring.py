"""The alert rules and the dashboard, by promtool. test_pods.py holds their metrics to the code."""

import json
import re

import yaml

from tests.deploy.tools import REPOSITORY, run

MONITORING = REPOSITORY / "monitoring"
RULE_FILES = sorted(MONITORING.glob("alerts*.yaml"))


def rules():
    groups = (group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"])
    return [rule for group in groups for rule in group["rules"]]


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    recorded = [{"record": f"panel:{index}", "expr": query} for index, query in enumerate(dashboard_queries())]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": recorded}]}))
    run("promtool", "check", "rules", "--lint-fatal", *RULE_FILES, tmp_path / "panels.yaml")


def test_each_alert_fires_in_its_own_trouble_and_none_on_a_good_day(tmp_path):
    """Each trouble is the good day with some series replaced."""
    cases = yaml.load((REPOSITORY / "tests/deploy/troubles.yaml").read_text(), yaml.BaseLoader)  # 0x9 is no number
    assert {name for trouble in cases["troubles"] for name in trouble["fires"]} == {rule["alert"] for rule in rules()}
    tests = []
    for trouble in cases["troubles"]:
        series = cases["good day"] | trouble.get("series", {})
        firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in trouble["fires"]]
        query = 'group by (alertname) (ALERTS{alertstate="firing"})'
        tests.append(
            {
                "name": trouble["name"],
                "interval": "5m",
                "input_series": [{"series": name, "values": values} for name, values in series.items() if values],
                "promql_expr_test": [{"expr": query, "eval_time": trouble.get("at", "6h"), "exp_samples": firing}],
            }
        )
    suite = {"rule_files": list(map(str, RULE_FILES)), "evaluation_interval": "5m", "tests": tests}
    (tmp_path / "tests.yaml").write_text(json.dumps(suite))
    run("promtool", "test", "rules", tmp_path / "tests.yaml")


def test_each_alert_has_its_runbook_and_its_policy(sites):
    names = [rule["alert"] for rule in rules()]
    assert sorted(re.findall("^## (.*)", (REPOSITORY / "docs/runbooks.md").read_text(), re.MULTILINE)) == sorted(names)
    assert [rule["annotations"]["runbook"] for rule in rules()] == [f"docs/runbooks.md#{x.lower()}" for x in names]
    assert {each["display_name"] for each in sites["cpu"].resources("google_monitoring_alert_policy")} == set(names)
