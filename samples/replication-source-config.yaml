# Lets the teams' namespaces pull a database's address and read-only password, and not
# its admin password. This copies nothing: replication-target-config.yaml does.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: platform
stringData:
  host: db.example
  reader-password: change-me
  admin-password: change-me-too
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationSourceConfig
metadata:
  name: database
  namespace: platform
spec:
  sources:
    - name: database
      keys: [host, reader-password]
  allowedNamespaces:
    - name: team-.*
