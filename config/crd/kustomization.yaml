# The CustomResourceDefinitions alone. `make generate` writes them from api/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubeferry.dev_secretsynchronizers.yaml
  - kubeferry.dev_replicationconfigs.yaml
  - kubeferry.dev_replicationsourceconfigs.yaml
  - kubeferry.dev_replicationtargetconfigs.yaml
  - kubeferry.dev_serviceaccountimports.yaml
  - kubeferry.dev_edgesyncconfigs.yaml
