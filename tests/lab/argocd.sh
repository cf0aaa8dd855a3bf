#!/usr/bin/env bash
# Real Argo CD beside a running lab cluster, from conda-forge. Prints exports for the tests:
#
#   tests/lab/cluster.sh up && eval "$(tests/lab/cluster.sh env)" && eval "$(tests/lab/argocd.sh)"
#
# It also installs Flux's own resource definitions, with no controller, and fetches OpenSSH's server.
# It takes the LAB_* settings of cluster.sh, whose `down` ends every process. ARGO_POLL is the seconds between
# looks at Git; without it, Argo CD keeps its own default.
# All of it runs in the lab's unlinked network namespace: the controller's metrics port cannot be bound to loopback.
# Applications may use repoURL file:///PATH/ops.git and server https://kubernetes.default.svc.
set -euo pipefail
LAB=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/cluster.sh
ARGO_VERSION=3.4.3 FLUX_VERSION=2.8.8
: "${LAB_HOME:=${XDG_CACHE_HOME:-$HOME/.cache}/handrail-lab}" "${LAB_TOOLS:=$LAB_HOME/tools}"
tools=$LAB_TOOLS/gitops
eval "$("$LAB" env)"
export KUBECONFIG=$HANDRAIL_TEST_KUBECONFIG
dir=${KUBECONFIG%/*}/argocd

install_tools() {
  [[ ! -e $tools/.done-$ARGO_VERSION-$FLUX_VERSION ]] || return 0
  rm -rf "$tools"
  MAMBA_ROOT_PREFIX=$LAB_TOOLS/mamba micromamba create -y -q -p "$tools" -c conda-forge \
    "argocd-cli=$ARGO_VERSION" "flux=$FLUX_VERSION" redis-server openssh
  rm -rf "$LAB_TOOLS/mamba"
  touch "$tools/.done-$ARGO_VERSION-$FLUX_VERSION"
}

crd() { # kind, plural, subresources. No schema. An Application must not have a status subresource.
  cat <<END
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: $2.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: $1, plural: $2}
  versions:
  - {name: v1alpha1, served: true, storage: true, subresources: $3,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
END
}

configure() {
  mkdir -p "$dir"/{tmp,ssh,tls,plugins}
  { crd Application applications {}; crd AppProject appprojects {}; crd ApplicationSet applicationsets '{status: {}}'; } |
    kubectl apply -f -
  "$tools/bin/flux" install --export --components-extra image-reflector-controller,image-automation-controller |
    python3 -c 'import sys; print(*(d for d in sys.stdin.read().split("\n---\n") if "\nkind: CustomResourceDefinition" in d), sep="\n---\n")' |
    kubectl apply --server-side --force-conflicts -f -
  kubectl wait --for condition=Established crd/{applications,appprojects,applicationsets}.argoproj.io
  kubectl apply -f - <<END
{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: v1, kind: Secret, stringData: {server.secretkey: lab},
 metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default, namespace: argocd},
 spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}]}}
END
  cp "$KUBECONFIG" "$dir/kubeconfig"
  kubectl --kubeconfig "$dir/kubeconfig" config set-context --current --namespace argocd
}

start() { # name, command
  "$LAB" exec env -i -C "$dir" GOGC=400 PATH="$tools/bin:$PATH" HOME="$dir" TMPDIR="$dir/tmp" KUBECONFIG="$dir/kubeconfig" \
    ARGOCD_BINARY_NAME="argocd-$1" ARGOCD_FAKE_IN_CLUSTER=true ARGOCD_GPG_ENABLED=false \
    ARGOCD_SSH_DATA_PATH="$dir/ssh" ARGOCD_TLS_DATA_PATH="$dir/tls" ARGOCD_PLUGINSOCKFILEPATH="$dir/plugins" \
    ARGOCD_ASK_PASS_SOCK="$dir/askpass.sock" setsid -f "${@:2}" </dev/null >"$dir/$1.log" 2>&1
}

up() {
  local cache=() poll=()
  if [[ -n ${ARGO_POLL:-} ]]; then
    cache=(--revision-cache-expiration 1s) poll=(--app-resync "$ARGO_POLL" --app-resync-jitter 0)
  fi
  start redis redis-server --bind 127.0.0.1 --port 6379 --save ''
  start repo-server argocd --address 127.0.0.1 --metrics-address 127.0.0.1 --disable-tls \
    --redis 127.0.0.1:6379 "${cache[@]}"
  start application-controller argocd --redis 127.0.0.1:6379 --repo-server 127.0.0.1:8081 --repo-server-plaintext \
    --commit-server 127.0.0.1:8086 "${poll[@]}"
  start applicationset-controller argocd --argocd-repo-server 127.0.0.1:8081 --repo-server-plaintext \
    --metrics-addr 127.0.0.1:8090 --probe-addr 127.0.0.1:8091 --webhook-addr 127.0.0.1:8092
}

{
  install_tools
  # Started by root, sshd drops its rights to this user, in this folder.
  id -u sshd &>/dev/null || useradd --system --no-create-home --shell /usr/sbin/nologin sshd
  mkdir -p /var/empty
  if [[ ! -e $dir/applicationset-controller.log ]]; then
    configure
    up
  fi
} >&2
printf 'export HANDRAIL_TEST_ARGOCD=argocd HANDRAIL_TEST_GITOPS_TOOLS=%q\n' "$tools/bin"
