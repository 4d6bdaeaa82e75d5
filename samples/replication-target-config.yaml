# Pulls what replication-source-config.yaml grants, with one key renamed.
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationTargetConfig
metadata:
  name: database
  namespace: team-b
spec:
  source: {namespace: platform, name: database}
  targets:
    - keys:
        - from: host
        - {from: reader-password, to: password}
