# Argo CD's health checks for kubeferry's kinds. Merge them into argocd-cm.
# Do not apply this file, which could remove Argo CD's other settings.
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  # A key cannot hold a wildcard, so each kind refers to this one script.
  resource.customizations.health.kubeferry.dev_SecretSynchronizer: &check |
    local notReady = {Pending = "Progressing", Suspended = "Suspended"}
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          local health = "Healthy"
          if condition.status ~= "True" then
            health = notReady[condition.reason] or "Degraded"
          end
          return {status = health, message = condition.reason .. ": " .. condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for kubeferry to report on this version of the spec"}
  resource.customizations.health.kubeferry.dev_ReplicationConfig: *check
  resource.customizations.health.kubeferry.dev_ReplicationSourceConfig: *check
  resource.customizations.health.kubeferry.dev_ReplicationTargetConfig: *check
  resource.customizations.health.kubeferry.dev_ServiceAccountImport: *check
  resource.customizations.health.kubeferry.dev_EdgeSyncConfig: *check
