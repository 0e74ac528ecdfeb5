# From the repository's root: docker build -f contrib/image/Dockerfile -t nodegroups .
# Any image with Python 3.11 or later as `python`, and its venv module, will do.
ARG BASE=python:3.11-slim
FROM ${BASE} AS build
# Fewer extras make a smaller image, as with --build-arg EXTRAS=aws.
ARG EXTRAS=aws,azure,gcp,openstack,grpc,dra
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY nodegroups nodegroups
COPY providers providers
COPY autoscaler autoscaler
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/venv /opt/venv
# The Cluster Autoscaler's manifests call it as ./cluster-autoscaler, /cluster-autoscaler or cluster-autoscaler.
RUN ln -s /opt/venv/bin/autoscaler /cluster-autoscaler
RUN ln -s /opt/venv/bin/autoscaler /opt/venv/bin/cluster-autoscaler
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp
WORKDIR /
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/cluster-autoscaler"]
