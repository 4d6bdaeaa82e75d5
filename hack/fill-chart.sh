#!/bin/sh
# Copies the CRDs and the operator's roles into the chart, which cannot read files outside its folder.
set -eu
cd "$(dirname "$0")/../config"

rm -rf chart/generated
mkdir -p chart/generated/crd chart/generated/rbac
cp crd/kubeferry.dev_*.yaml chart/generated/crd
cp rbac/cluster/role.yaml chart/generated/rbac/cluster.yaml
cp rbac/namespaced/role.yaml chart/generated/rbac/namespaced.yaml
