#!/usr/bin/env bash
# Builds a Dockerfile with buildah, and pushes it to the test cluster's registry. Needs root and Debian.
#
#   image.sh FOLDER TAG    pushes $HANDRAIL_TEST_REGISTRY/handrail:TAG and prints its size in bytes
#
# No container registry is asked. A Debian root with Python, and this machine's micromamba, certificates and
# Hugging Face settings, stand in for the two base images.
set -euo pipefail

: "${LAB_HOME:=${XDG_CACHE_HOME:-$HOME/.cache}/handrail-lab}"
export BUILDAH_ISOLATION=chroot
PYTHON=docker.io/library/python:3.11-slim-bookworm MAMBA=docker.io/mambaorg/micromamba:2
CERTIFICATES=/etc/ssl/certs/ca-certificates.crt

buildah() { command buildah --root "$LAB_HOME/images" --runroot "$LAB_HOME/images-run" "$@"; }

make_bases() {
  local root container name
  root=$(mktemp --suffix .tar)
  mmdebstrap --quiet --variant=minbase --include=python3-venv,python-is-python3,ca-certificates bookworm "$root"
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$root" /
  rm "$root"
  buildah copy --quiet "$container" "$CERTIFICATES" /etc/ssl/build.crt
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin --env PIP_CERT=/etc/ssl/build.crt \
    --env SSL_CERT_FILE=/etc/ssl/build.crt --env MAMBA_SSL_VERIFY=/etc/ssl/build.crt "$container"
  for name in "${!HF_HUB_@}"; do buildah config --env "$name=${!name}" "$container"; done
  buildah commit --quiet "$container" "$PYTHON"
  buildah copy --quiet "$container" "$(command -v micromamba)" /usr/local/bin/
  buildah commit --quiet --rm "$container" "$MAMBA"
}

{
  if ! type -P buildah mmdebstrap >/dev/null; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah mmdebstrap
  fi
  buildah inspect --type image "$MAMBA" >/dev/null 2>&1 || make_bases
  buildah build --pull-never --layers --tag "handrail:$2" "$1"
  buildah push --quiet --tls-verify=false "handrail:$2" "docker://$HANDRAIL_TEST_REGISTRY/handrail:$2"
} >&2
buildah inspect --type image --format '{{printf "%s" .Manifest}}' "handrail:$2" |
  python3 -c 'import json, sys; print(sum(layer["size"] for layer in json.load(sys.stdin)["layers"]))'
