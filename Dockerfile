# These are the versions that the tests run.
FROM mambaorg/micromamba:2 AS renderers
RUN micromamba create --yes --prefix /tmp/renderers --channel conda-forge kubernetes-helm=4.2.0 kustomize=5.8.1

FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY --from=renderers --chown=0:0 --chmod=755 /tmp/renderers/bin/helm /tmp/renderers/bin/kustomize /renderers/
RUN strip /renderers/kustomize
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
# The libraries have a step of their own, so that a change to the source does not fetch them again.
RUN python -m venv /opt/handrail \
 && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >libraries.txt \
 && /opt/handrail/bin/pip install --no-cache-dir --no-compile --constraint constraints.txt --requirement libraries.txt
COPY backends backends
COPY bot bot
RUN /opt/handrail/bin/pip install --no-cache-dir --no-compile --no-deps .
# The embedded model goes into the image, so that a pod needs no access to the model hub.
RUN /opt/handrail/bin/python -I -B -c "import pathlib, bot.language; bot.language.download_embedded_model(pathlib.Path('/opt/handrail/model'), False)"
COPY manifests/image/shrink.py ./
RUN /opt/handrail/bin/python -I -B shrink.py

FROM python:3.11-slim-bookworm AS system
# git, ssh, helm and kustomize are for services that are changed through a GitOps repository.
COPY --from=build /renderers /usr/local/bin
# Debian's git brings Perl for commands that Handrail never runs. perl-base stays, because apt needs it.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git openssh-client \
 && groupadd --gid 10001 handrail \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home handrail \
 && install -d -o 10001 -g 10001 /data \
 && ln -sf /usr/bin/git /usr/lib/git-core/git \
 && find /usr/share/doc -type f ! -name copyright -delete \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/cache/debconf/*-old /var/log/* \
      /usr/share/man/* /usr/share/info /usr/share/locale /usr/lib/*/gconv \
      /usr/share/zoneinfo /usr/share/python-wheels \
      $(python -c "import os; print(*(os.path.dirname(os.__file__) + '/' + name for name in 'distutils ensurepip idlelib lib2to3 pydoc_data site-packages/*'.split()))") \
      /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl.so* \
      /usr/bin/git-shell /usr/bin/scalar /usr/lib/git-core/scalar \
      /usr/lib/git-core/git-daemon /usr/lib/git-core/git-http-* /usr/lib/git-core/git-imap-send \
      /usr/lib/git-core/git-shell /usr/lib/git-core/git-sh-i18n--envsubst
COPY --from=build /opt/handrail /opt/handrail
COPY manifests/image/warm_up.py /tmp/
RUN HOME=/tmp /opt/handrail/bin/python -I /tmp/warm_up.py && find /tmp -mindepth 1 -delete

# A file that a later layer deletes would still be shipped, so there is only one.
FROM scratch
COPY --from=system / /
# Only /data and /tmp are written to, so the root may be read-only.
ENV PATH=/opt/handrail/bin:/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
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
