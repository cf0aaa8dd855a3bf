#!/usr/bin/env bash
# Builds this checkout's image and the released one, and tests them in pods. Arguments are the test command.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
RELEASED=$(<tests/released/latest.txt)

tests/lab/postgres.sh
# `up` replaces a cluster that is slow to answer, so one that is in use is left alone.
[[ -n ${HANDRAIL_TEST_KUBECONFIG:-} ]] || tests/lab/cluster.sh up >/dev/null
eval "$(tests/lab/cluster.sh env)"
HANDRAIL_TEST_RELEASED=$(mktemp -d)
export HANDRAIL_TEST_RELEASED
trap 'rm -rf "$HANDRAIL_TEST_RELEASED"' EXIT
git archive "$RELEASED" | tar -x -C "$HANDRAIL_TEST_RELEASED"

released=$(tests/lab/image.sh "$HANDRAIL_TEST_RELEASED" released)
current=$(tests/lab/image.sh . current)
tests/lab/cluster.sh exec env --chdir "$PWD" "$@"
echo "The image is $((current / 1000000)) MB. That of $RELEASED is $((released / 1000000)) MB."
((current * 10 <= released * 11)) || { echo "It should be at most a tenth larger." >&2; exit 1; }
