# How crd-ref-docs writes docs/api.md.
processor:
  ignoreTypes: ["List$"]
  ignoreFields: ["^metadata$"]
render:
  kubernetesVersion: "1.37"
