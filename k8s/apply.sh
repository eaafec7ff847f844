#!/usr/bin/env bash
# Applies the overlay that infra/ gives for its project, to that project's cluster and no other. Arguments go to
# `kubectl apply`.
set -euo pipefail
cd "$(dirname "$0")"

context=$(tofu -chdir=../infra output -raw kubectl_context)
site=$(mktemp -d site.XXXXXX) # it holds passwords
trap 'rm -r "$site"' EXIT
tofu -chdir=../infra output -raw kustomization >"$site/kustomization.yaml"
manifests=$(kubectl kustomize "$site")

kubectl=(kubectl --context "$context" --namespace cytotriage)
"${kubectl[@]}" delete job migrate --ignore-not-found # a Job cannot be changed
"${kubectl[@]}" apply --server-side --force-conflicts --filename - "$@" <<<"$manifests"
