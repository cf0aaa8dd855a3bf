FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY backends backends
COPY bot bot
RUN python -m venv /opt/handrail \
 && /opt/handrail/bin/pip install --no-cache-dir --constraint constraints.txt .
# The embedded model goes into the image, so that a pod needs no access to the model hub.
RUN /opt/handrail/bin/python -I -c "import pathlib, bot.language; bot.language.download_embedded_model(pathlib.Path('/opt/handrail/model'), False)"

# Both are static programs. These are the versions that the tests run.
FROM mambaorg/micromamba:2 AS renderers
RUN micromamba create --yes --prefix /tmp/renderers --channel conda-forge kubernetes-helm=4.2.0 kustomize=5.8.1

FROM python:3.11-slim-bookworm
# git, ssh, helm and kustomize are for services that are changed through a GitOps repository.
COPY --from=renderers --chown=0:0 --chmod=755 /tmp/renderers/bin/helm /tmp/renderers/bin/kustomize /usr/local/bin/
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 handrail \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home handrail \
 && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/handrail /opt/handrail
# Only /data and /tmp are written to, so the root may be read-only.
ENV PATH=/opt/handrail/bin:$PATH \
    HOME=/tmp \
    HANDRAIL_MODEL_DIR=/opt/handrail/model \
    HANDRAIL_LISTEN=0.0.0.0:8080 \
    HANDRAIL_DATABASE_URL=sqlite:////data/handrail.db
# Every command finds handrail.yaml here.
WORKDIR /etc/handrail
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["handrail"]
CMD ["serve"]
