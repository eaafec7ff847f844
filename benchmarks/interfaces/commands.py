"""The commands, as whole processes. A name in braces is an attribute of `Bench` or of `Size`."""

import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.files import EVERYTHING, THREE_TESTS
from benchmarks.interfaces.rows import Elsewhere, Row
from benchmarks.interfaces.server import cpu_s, peak_mib, start_serve
from benchmarks.processes import Run, timed
from tests.stack.servers import wait_until


@dataclass(frozen=True)
class Command(Row):
    arguments: str = ""
    statuses: tuple[int, ...] = (0,)

    def measure(self, bench: Bench) -> Run:
        words = []
        for word in (each.format_map(bench) for each in self.arguments.split()):
            words += sorted(Path(word).parent.iterdir()) if word.endswith("/*") else [word]
        command = "-m", "cytotriage", *self.name.split(), *words
        return timed(*command, repeats=1, environment=bench.environment, statuses=self.statuses)


class Serve(Row):
    def measure(self, bench: Bench) -> Run:
        """From its start until every slide has a result. The peak is the sum of its processes'."""
        (folder := bench.out).mkdir()
        watching = "--watch", bench.full_slides, "--quiet-s=0.2", r"--accession-pattern=^[^.]+"
        started = time.perf_counter()
        with start_serve(bench, folder, *watching) as serve:
            wait_until(
                lambda: time.sleep(0.1) or len(serve.events("scan analysed")) == bench.size.scale, 600, "results"
            )
            family = serve.family
            return Run(time.perf_counter() - started, sum(map(cpu_s, family)), sum(map(peak_mib, family)))


def _command(line: str, about: str = "", **details: object) -> Command:
    """The command's name ends at two spaces."""
    name, _, arguments = line.partition("  ")
    return Command(name, about, arguments=arguments, **details)


def _on_laboratory(line: str, about: str = "", **details: object) -> Command:
    return _command(f"{line}  --data={{data}}", about, **details)


_IDATS = "{idats}/idats --manifest={idats}/manifest.csv --sample-sheet={idats}/sheet.csv"
COMMANDS = [
    _command("--help", only="small", target_s=0.2),
    _command("demo  --out={out}", only="small"),
    _command("simulate  {out}.ndpi --diameter-mm={scale} --seed=5", "a deposit of {scale} mm"),
    _command("analyze  {full_slides} --out={out}", "{scale} full slides, with reports", has_one_peak=True),
    Serve("serve", "from its start to the results of {scale} full slides", has_one_peak=True),
    Elsewhere("run", benchmark="bench-pipeline"),
    _command("upload  {tiny_slides} --dry-run", "`--dry-run` on {cases_a_day} tiny slides"),
    _command(
        "upload  {full_slides} --once --quiet-s=0.1 --poll-s=0.1 --bucket={bucket} --journal={out}",
        "{scale} full slides, to the emulator",
        has_one_peak=True,
    ),
    _command("model show", only="small"),
    _command("model combine  {bundles}/* --out={out}", "2 / 16 bundles"),
    _command("model lock  {bundles}/0 --preparation=thinprep --out={out}", only="small"),
    *(Elsewhere(f"model {each}", benchmark="bench-new-lab") for each in ("mine", "train", "calibrate", "evaluate")),
    Elsewhere("model pretrain", benchmark="model"),
    _command(f"study accuracy  {{cohort}} {EVERYTHING} --out={{out}}", "{patients} patients, with the report"),
    _command(f"study accuracy  {{million_rows}} {THREE_TESTS}", "a million, three tests", only="large", target_s=5),
    _command(f"study accuracy  {{million_rows}} {EVERYTHING}", "also a score, weights and subgroups", only="large"),
    _command("methylation wells  {plates}", "{scale} plates of 384 wells"),
    _command("methylation levels  {plates}", "{scale} plates"),
    _command("methylation score  {plates} --model={panel}", "{scale} plates"),
    _command("methylation score  {epic}/betas.csv --model={epic}/index.json", "{scale} EPICv2 samples", target_s=2),
    _command("methylation show  {epic}/index.json", "30,000 CpGs", only="small"),
    _command("methylation cell-types  {epic}/betas.csv --reference={epic}/reference.csv", "{scale} EPICv2 samples"),
    _command(f"methylation preprocess  {_IDATS} --across-samples --out={{out}}", "{arrays} arrays of 20,000 probes"),
    _command("methylation tree  {panel_cohort} --outcome=histology --predictors=LHX8,EPB41L3", "{samples} samples"),
    Elsewhere("methylation discover panel", benchmark="bench-panel"),
    Elsewhere("methylation discover index", benchmark="bench-arrays"),
    Elsewhere("methylation discover response", benchmark="bench-response"),
    _command("methylation simulate plate  {out}.txt", only="small"),
    _command("methylation simulate panel  {out}.csv --samples={samples}", "{samples} samples"),
    _command("methylation simulate index  {out} --samples={samples}", "{samples} samples"),
    _command("methylation simulate response  {out}", only="small"),
    _on_laboratory("migrate", "with nothing to do"),
    _on_laboratory("doctor", statuses=(0, 1)),
    _on_laboratory("access list"),
    _on_laboratory("access set  reader-{serial} --role=reviewer"),
    _on_laboratory("access link  pathologist@laboratory.example --url=http://127.0.0.1:8080"),
    _on_laboratory("access token  pathologist@laboratory.example"),
    _on_laboratory("access revoke  {token_id}"),
    _on_laboratory("results  --accession={signed_accession}", "one case"),
    _on_laboratory("results  --since={last_day}", "a day's"),
    _on_laboratory("results  --csv={out}", "every scan as CSV"),
    _on_laboratory("audit  {out}", "every event"),
    _on_laboratory("tally  --day={last_day}"),
    _on_laboratory("study quality  --until={last_day} --out={out}", "with the report"),
    _on_laboratory("assign  {open_scan_id} ANOTHER-{serial}"),
    _on_laboratory("cases find  anna müller"),
    _on_laboratory("cases import  {case_sheet}", "{cases_a_day} patients"),
    _on_laboratory("retry  --failed", "{failed_scans} scans"),
    _on_laboratory(
        "export  {out} --cases={export_list} --no-slides --no-tiles --patient-key={out}",
        "tables of {exported_cases} cases",
    ),
    _on_laboratory("backup  {backups}"),
    _command("backup  {backed_up} --verify", "`--verify`"),
    _command("restore  {backed_up} --data={out}"),
    _on_laboratory("erase  {signed_accession} --reason=Asked --yes"),
    _on_laboratory("expire  --keep-cases={first_day_age}", "about a day's cases"),
]
