"""Lints the dashboard's JavaScript with Biome, as biome.jsonc configures it."""

import shutil

from tests.deploy.tools import REPOSITORY, run

STATIC = "services/cytotriage/apps/api/dashboard/static"


def test_the_dashboard_passes_the_linter():
    run("biome", "lint", "--error-on-warnings", cwd=REPOSITORY)


def test_the_linter_finds_a_misspelt_name_and_a_missing_export(tmp_path):
    shutil.copy(REPOSITORY / "biome.jsonc", tmp_path)
    shutil.copytree(REPOSITORY / STATIC / "lib", tmp_path / STATIC / "lib")
    (tmp_path / STATIC / "page.js").write_text('import { absent } from "./lib/dom.js";\nabsent(misspelt);\n')
    done = run("biome", "lint", "--error-on-warnings", cwd=tmp_path, check=False)
    assert done.returncode
    assert "noUnresolvedImports" in done.stderr
    assert "noUndeclaredVariables" in done.stderr
