# Targets: `services` (the default: `serve`, every `run` service and all commands), `gpu` and `uploader`.
# docs/deploy.md says how to build them. Give BASE with a digest to pin it.
ARG BASE=python:3.11-slim-bookworm

# Empty, unless --build-context models=FOLDER puts a laboratory's own in its place.
FROM scratch AS models
WORKDIR /

FROM ${BASE} AS build
ENV PATH=/opt/cytotriage/bin:$PATH \
    PIP_CONSTRAINT=/source/requirements.lock \
    PIP_BUILD_CONSTRAINT=/source/requirements.lock \
    PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/cytotriage
WORKDIR /source
# Just enough to install the dependencies, whose large layers then outlast a change of the code.
COPY pyproject.toml requirements.lock README.md LICENSE NOTICE ./
COPY services/cytotriage/common/version.py services/cytotriage/

FROM build AS program
COPY proto proto
COPY services services
RUN pip install --no-deps --prefix /program .

FROM build AS uploader-packages
COPY infra/uploader/pyproject.toml infra/uploader/
COPY services services
RUN pip install ./infra/uploader && pip uninstall --yes pip setuptools

FROM build AS gpu-packages
RUN pip install ".[cluster,gpu]" && pip uninstall --yes cytotriage pip

FROM build AS services-packages
RUN pip install ".[cluster,methylation]" && pip uninstall --yes cytotriage pip setuptools

# Nothing is written outside /data and /tmp, so the root can be read-only.
FROM ${BASE} AS runtime
RUN groupadd --gid 10001 cytotriage \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --shell /usr/sbin/nologin cytotriage \
    && install --directory --owner 10001 --group 10001 --mode 0700 /data
ENV PATH=/opt/cytotriage/bin:$PATH HOME=/tmp
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["cytotriage"]

FROM runtime AS uploader
COPY --from=uploader-packages /opt/cytotriage /opt/cytotriage
ENV CYTOTRIAGE_JOURNAL=/data/uploads.sqlite
CMD ["upload", "/scans"]

# CUDA comes as Python packages. GKE mounts the node's driver under /usr/local/nvidia.
FROM runtime AS gpu
COPY --from=gpu-packages /opt/cytotriage /opt/cytotriage
COPY --from=program /program /opt/cytotriage
COPY --from=models / /models/
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
CMD ["run", "inference", "--device", "gpu"]

FROM runtime AS services
COPY --from=services-packages /opt/cytotriage /opt/cytotriage
COPY --from=program /program /opt/cytotriage
COPY --from=models / /models/
CMD ["--help"]
