"""Times plates and an array sample through the methylation service: inside `serve`, and alone on PostgreSQL."""

import argparse
import base64
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import grpc
import numpy as np

from cytotriage.cases import people
from cytotriage.cases.database import Database
from cytotriage.cloud.settings import DataFolder
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model import CellReference, Imputation, Leaf, Model
from cytotriage.methylation.model_files import save_model
from cytotriage.methylation.qmsp.simulated_plate import capacity, made_up_delta_cts, plate_export
from cytotriage.methylation_service.models import DEMO_MODEL, load_models
from cytotriage.v1 import methylation_pb2 as pb
from tests.api.lab import METHODS, Client
from tests.stack.cluster import Stack
from tests.stack.processes import ServiceProcess

(PANEL,) = load_models([])
EPIC_V2_PROBES, INDEX_CPGS, REFERENCE_CPGS = 937_000, 819, 716
PLATE, ARRAY = "384 wells, ScoreFile", "One array sample, ScoreFile"
UPLOAD = "384 wells, UploadPlate as JSON"
TARGETS_MS = {f"{what} {how}": ms for what, ms in ((PLATE, 100), (ARRAY, 2000)) for how in ("as JSON", "as gRPC")}
TARGETS_MS[UPLOAD] = 100


def full_plate(number):
    samples = [f"DEMO-{number}-{index}" for index in range(capacity(len(PANEL.markers)))]
    return samples, plate_export(made_up_delta_cts(samples, PANEL.markers, number), seed=number)


def ten_plates():
    """As one table, with a column that tells them apart."""
    tables = [full_plate(number)[1].partition("[Results]\n")[2].splitlines() for number in range(10)]
    rows = [f"{number}\t{line}" for number, table in enumerate(tables) for line in table[1:]]
    return "\n".join([f"Plate\t{tables[0][0]}", *rows]).encode()


def array_sample():
    """An index with immune terms, and a table that has every probe of an EPICv2."""
    rng = np.random.default_rng(0)
    betas, cpgs = rng.beta(0.5, 0.5, EPIC_V2_PROBES), [f"cg{number:08}" for number in range(EPIC_V2_PROBES)]
    chosen = rng.choice(EPIC_V2_PROBES, INDEX_CPGS + REFERENCE_CPGS, replace=False)
    reference = rng.random((REFERENCE_CPGS, 3))
    betas[chosen[INDEX_CPGS:]] = (reference @ [0.5, 0.1, 0.4] + rng.normal(0, 0.02, REFERENCE_CPGS)).clip(0, 1)
    weights = {cpgs[index]: float(rng.normal()) for index in chosen[:INDEX_CPGS]}
    by_cpg = {cpgs[index]: row for index, row in zip(chosen[INDEX_CPGS:], reference.tolist(), strict=True)}
    model = Model(
        name="Index",
        outcome="Nothing",
        assay="array",
        scale="beta",
        link="identity",
        provenance=PANEL.provenance,
        tree=Leaf(intercept=0, coefficients=weights, immune_interactions=weights),
        imputation=Imputation(means=dict.fromkeys(weights, 0.5)),
        cell_reference=CellReference(cell_types=["Epi", "Fib", "IC"], immune=["IC"], betas=by_cpg),
    )
    lines = (f"{cpg}_TC21,{beta:.15f}\n" for cpg, beta in zip(cpgs, betas.tolist(), strict=True))
    return model, ("ID_REF,sample\n" + "".join(lines)).encode()


@contextmanager
def in_serve(folder, models):
    data = DataFolder(folder / "data")
    with ServiceProcess(["serve", "--data", data.root, *models], {}, folder / "serve.log") as serve:
        serve.wait_ready()
        serve.sign_in_link()  # printed once the API listens
        with closing(Database(data.database)) as database:
            yield serve, database


@contextmanager
def alone(folder, models):
    with Stack(folder / "stack") as stack:
        service = stack.add("methylation", *models)
        stack.wait_ready()
        yield service, stack.database


def measure(service, database, index, betas, runs):
    """By row, each run's wall time and the CPU time of the process that did the work, in ms."""
    url = service.url
    server = next(each for each in service.family if any(c.laddr.port == service.port for c in each.net_connections()))
    with database.writing() as session:
        people.set_user(session, "benchmark", "reviewer-1", ["reviewer"])
        _, token = people.create_token(session, "benchmark", "reviewer-1", "", 1)
    client, times_ms = Client(url, "reviewer-1", token), defaultdict(list)
    channel = grpc.insecure_channel(url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)])
    over_grpc = channel.unary_unary(
        METHODS["ScoreFile"].path, pb.ScoreFileRequest.SerializeToString, pb.ScoreFileResponse.FromString
    )

    def timed(row, call, *arguments, **fields):
        cpu_s = time.process_time if call is score_file else lambda: sum(server.cpu_times()[:2])
        cpu_before_s, started = cpu_s(), time.perf_counter()
        reply = call(*arguments, **fields)
        times_ms[row].append((1000 * (time.perf_counter() - started), 1000 * (cpu_s() - cpu_before_s)))
        return reply

    def score(what, model, content):
        expected = timed(f"{what.partition(',')[0]}, in the library", score_file, model, content).samples
        file = {"content": base64.b64encode(content).decode()}
        as_json = timed(f"{what} as JSON", client.ScoreFile, model=model.name, file=file)["scores"]
        request = pb.ScoreFileRequest(model=model.name, file={"content": content})
        as_grpc = timed(f"{what} as gRPC", over_grpc, request, metadata=[("authorization", f"Bearer {token}")]).scores
        assert [each.score for each in expected] == [each["score"] for each in as_json] == [s.score for s in as_grpc]
        return file

    for number in range(runs):
        samples, text = full_plate(number)
        file = score(PLATE, PANEL, text.encode())
        plate_id = timed(UPLOAD, client.UploadPlate, model=PANEL.name, file=file)["plate_id"]
        attaching = f"AttachPlate, opening {len(samples)} cases"
        assert timed(attaching, client.AttachPlate, plate_id=plate_id, self_collected=samples)["attached"]
        timed("GetPlate", client.GetPlate, plate_id=plate_id)
    for _ in range(max(runs // 8, 1)):
        score("3840 wells, ScoreFile", PANEL, ten_plates())
        score(ARRAY, index, betas)
    channel.close()
    return times_ms


def main():
    settings = {"`serve`, SQLite": in_serve, "`run methylation`, PostgreSQL": alone}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40, help="of a plate; the larger files get an eighth as many")
    runs, (index, betas), columns = parser.parse_args().runs, array_sample(), {}
    with tempfile.TemporaryDirectory() as folder:
        save_model(index, path := Path(folder) / "index.json")
        for name, start in settings.items():
            with start(Path(folder), [f"--methylation-models={each}" for each in (DEMO_MODEL, path)]) as running:
                columns[name] = measure(*running, index, betas, runs)
    print(f"The array sample: {EPIC_V2_PROBES:,} probes in {len(betas) / 1e6:.0f} MB.\n")
    print(
        f"| Median / 95th percentile (mean CPU), ms | Target | {' | '.join(columns)} |\n"
        + "|---" * (len(columns) + 2)
        + "|"
    )
    missed = []
    for row in next(iter(columns.values())):
        cells = []
        for name, times in columns.items():
            wall, cpu = np.transpose(times[row])
            median, slow = np.percentile(wall, [50, 95])
            missed += [f"{row} ({name})"] * int(slow > TARGETS_MS.get(row, np.inf))
            cells.append(f"{median:.0f} / {slow:.0f} ({cpu.mean():.0f})")
        print(f"| {row} | {TARGETS_MS.get(row, '')} | {' | '.join(cells)} |")
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
