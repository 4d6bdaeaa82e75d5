# Kept out of templates/, since Prometheus uses Helm's braces too.
- alert: KubeferryDown
  expr: absent(leader_election_master_status{OPERATOR} == 1)
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: No kubeferry replica holds the lease, so nothing is registered, copied or renewed.
    description: Look at the pods of the Deployment kubeferry, and at their logs.
- alert: KubeferryWatchSilent
  expr: max by (namespace, kind) (kubeferry_watch_silence_seconds{OPERATOR, cluster="in-cluster"}) > 600
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: kubeferry has received no {{ $labels.kind }} watch data from its own cluster for ten minutes.
    description: Its outputs may be out of date. The operator's log has the cause.
- alert: KubeferryRegistrationFailing
  expr: >-
    max by (namespace, synchronizer, reason)
    (kubeferry_registrations{OPERATOR, reason!~"Registered|Pending|DuplicateServer|Unreachable"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: SecretSynchronizer {{ $labels.synchronizer }} reports {{ $labels.reason }}.
    description: kubeferry status gives the cause and the remedy.
# This one has no delay, so that it fires within the grace period.
- alert: KubeferryDeletionPending
  expr: max by (namespace, rule) (kubeferry_pending_deletions{OPERATOR}) > 0
  labels: {severity: warning}
  annotations:
    summary: kubeferry is about to delete {{ $value }} outputs of {{ $labels.rule }}.
    description: kubeferry status names them. To keep them, restore their rule or source before the grace period ends.
- alert: KubeferryDeletionHeld
  expr: max by (namespace, rule) (kubeferry_held_deletions{OPERATOR}) > 0
  labels: {severity: warning}
  annotations:
    summary: The deletion limit of {{ $labels.rule }} holds {{ $value }} deletions.
    description: Undo the change, or approve them with the command in the DeletionHeld Event.
- alert: KubeferryClusterUnreachable
  expr: max by (namespace, cluster, secret) (kubeferry_cluster_reachable{OPERATOR}) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Cluster {{ $labels.cluster }} does not answer, or refuses its credential.
    description: kubeferry explain {{ $labels.secret }} gives the cause.
# A credential that was renewed within the last day is short-lived by design.
- alert: KubeferryCredentialExpiring
  expr: >-
    (max by (namespace, cluster, secret) (kubeferry_credentials_expiration_timestamp_seconds{OPERATOR})
    == max by (namespace, cluster, secret) (kubeferry_credentials_expiration_timestamp_seconds{OPERATOR} offset 1d))
    - time() < 7 * 86400
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The credential of cluster {{ $labels.cluster }} has less than a week left.
    description: Renew the kubeconfig that Secret {{ $labels.secret }} is made from.
# The shortest token is renewed with five minutes left.
- alert: KubeferryImportExpiring
  expr: max by (namespace, import) (kubeferry_import_expiration_timestamp_seconds{OPERATOR}) - time() < 180
  for: 1m
  labels: {severity: warning}
  annotations:
    summary: The token of ServiceAccountImport {{ $labels.import }} has not been renewed, and is running out.
    description: The import's Ready condition gives the cause.
