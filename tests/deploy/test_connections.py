"""The database's connections suffice for all the pods at once, in the middle of a rollout."""

import math

from cytotriage.cases.db.case_tables import Queue
from cytotriage.launch.cluster import max_connections

# PostgreSQL keeps 3 for superusers, and Cloud SQL's own agents use some.
RESERVED = 10
# The migration, the nightly `expire` and three people's commands. None has threads that use the database.
COMMANDS, CONNECTIONS_A_COMMAND = 5, 3


def limit(site):
    [instance] = site.resources("google_sql_database_instance")
    flags = {flag["name"]: flag["value"] for flag in instance["settings"][0]["database_flags"]}
    return int(flags["max_connections"])


def needed(site, **replicas):
    scalers = {each["spec"]["scaleTargetRef"]["name"]: each["spec"] for each in site.named("ScaledObject").values()}
    total = RESERVED + COMMANDS * CONNECTIONS_A_COMMAND + sum(len(each["triggers"]) for each in scalers.values())
    for name, deployment in site.named("Deployment").items():
        pods = replicas.get(name) or (
            scalers[name]["maxReplicaCount"] if name in scalers else deployment["spec"]["replicas"]
        )
        surge = deployment["spec"].get("strategy", {}).get("rollingUpdate", {}).get("maxSurge", math.ceil(pods / 4))
        # A web pod drains for over a minute, so every old one may still run beside the new ones.
        [container] = site.pods[name]["containers"]
        pods += pods if "preStop" in container.get("lifecycle", {}) else surge
        total += pods * max_connections(container["args"][1], int(site.environment(name)["CYTOTRIAGE_THREADS"]))
    return total


def test_the_most_pods_that_the_manifests_allow_fit(site):
    assert needed(site) <= limit(site), "raise max_connections in infra/databases.tf, or allow fewer pods"


def test_a_hundred_workers_fit(site):
    assert needed(site, **dict(zip(Queue, (60, 36, 4), strict=True))) <= limit(site)
