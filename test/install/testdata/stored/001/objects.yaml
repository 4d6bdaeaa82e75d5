# Recorded by TestRecording. Never change it.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: argocd
    scenario: "true"
  name: argocd
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: platform
    scenario: "true"
  name: platform
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: remote
    scenario: "true"
  name: remote
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: team
    scenario: "true"
    tier: apps
  name: team
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    kubeferry.dev/granted-for: '{"clusterRole":"cluster-admin","namespaces":["remote"],"holders":["stored/argocd/minted"]}'
  labels:
    app.kubernetes.io/managed-by: kubeferry
  name: kubeferry-manager
  namespace: remote
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reader
  namespace: remote
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeferry
    kubeferry.dev/account: de2c513369b3245eaa8ba2818f45c56f
  name: kubeferry:remote:kubeferry-manager
  namespace: remote
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- kind: ServiceAccount
  name: kubeferry-manager
  namespace: remote
---
apiVersion: v1
data:
  port: "3128"
kind: ConfigMap
metadata:
  labels:
    purpose: egress
  name: proxy
  namespace: platform
---
apiVersion: v1
data:
  port: "3128"
kind: ConfigMap
metadata:
  annotations:
    kubeferry.dev/owner: ReplicationConfig/platform/proxy
    kubeferry.dev/source: platform/proxy
    kubeferry.dev/written: '{"as":"remote/proxy","via":"demo","at":"${NOW -2s}","labels":["purpose"],"keys":["port"]}'
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: copy
    purpose: egress
  name: proxy
  namespace: remote
---
apiVersion: v1
data:
  port: "3128"
kind: ConfigMap
metadata:
  annotations:
    kubeferry.dev/owner: ReplicationConfig/platform/proxy
    kubeferry.dev/source: platform/proxy
    kubeferry.dev/written: '{"as":"team/proxy","at":"${NOW -2s}","labels":["purpose"],"keys":["port"]}'
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: copy
    purpose: egress
  name: proxy
  namespace: team
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/allow-imports: team=remote/reader
    kubeferry.dev/incarnation: "1"
    kubeferry.dev/owner: SecretSynchronizer/platform/copied
    kubeferry.dev/registration: '{"name":"demo","context":"demo","server":"https://127.0.0.1:${PORT}","ca":["${CA_FINGERPRINT}"],"uid":"${UID}","derived":{"region":null}}'
    kubeferry.dev/source: platform/demo-kubeconfig
    kubeferry.dev/written: '{"as":"argocd/cluster-demo","at":"${NOW -2s}","labels":["argocd.argoproj.io/secret-type","env","region"],"annotations":["kubeferry.dev/allow-imports","kubeferry.dev/incarnation","kubeferry.dev/registration"],"keys":["config","name","server"]}'
  labels:
    argocd.argoproj.io/secret-type: cluster
    env: prod
    kubeferry.dev/installation: stored
    kubeferry.dev/output: cluster
    region: north
  name: cluster-demo
  namespace: argocd
stringData:
  config: '{"tlsClientConfig":{"insecure":false,"certData":"${CERT_BASE64}","keyData":"${KEY_BASE64}","caData":"${CA_BASE64}"}}'
  name: demo
  server: https://127.0.0.1:${PORT}
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/incarnation: "1"
    kubeferry.dev/owner: SecretSynchronizer/platform/minted
    kubeferry.dev/registration: '{"name":"minted","context":"minted","server":"https://localhost:${PORT}","ca":["${CA_FINGERPRINT}"],"uid":"${UID}","token":{"namespace":"remote","name":"kubeferry-manager","clusterRole":"cluster-admin","namespaces":["remote"],"lifetime":"720h0m0s","expires":"${NOW
      719h59m58s}","renewAt":"${NOW 359h59m58s}"}}'
    kubeferry.dev/source: platform/minted-kubeconfig
    kubeferry.dev/written: '{"as":"argocd/cluster-minted","at":"${NOW -2s}","labels":["argocd.argoproj.io/secret-type"],"annotations":["kubeferry.dev/incarnation","kubeferry.dev/registration"],"keys":["config","name","namespaces","server"],"retain":true,"grace":"5m0s"}'
  labels:
    argocd.argoproj.io/secret-type: cluster
    kubeferry.dev/installation: stored
    kubeferry.dev/output: cluster
  name: cluster-minted
  namespace: argocd
stringData:
  config: '{"bearerToken":"${JWT remote kubeferry-manager}","tlsClientConfig":{"insecure":false,"caData":"${CA_BASE64}"}}'
  name: minted
  namespaces: remote
  server: https://localhost:${PORT}
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: platform
stringData:
  admin: dummy-admin
  host: db
  reader: dummy-reader
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    region: north
  name: demo-kubeconfig
  namespace: platform
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: demo
    contexts: [{name: demo, context: {cluster: demo, user: demo}}]
    clusters: [{name: demo, cluster: {server: "https://127.0.0.1:${PORT}", certificate-authority-data: "${CA_BASE64}"}}]
    users: [{name: demo, user: {client-certificate-data: "${CERT_BASE64}", client-key-data: "${KEY_BASE64}"}}]
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
  name: licence
  namespace: platform
stringData:
  licence: dummy-licence
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: minted-kubeconfig
  namespace: platform
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: minted
    contexts: [{name: minted, context: {cluster: minted, user: minted}}]
    clusters: [{name: minted, cluster: {server: "https://localhost:${PORT}", certificate-authority-data: "${CA_BASE64}"}}]
    users: [{name: minted, user: {token: "${TOKEN}"}}]
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    replicator.v1.mittwald.de/replicate-to: team
  name: pushed
  namespace: platform
stringData:
  key: dummy-key
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/imported-by: installation stored, through "demo", for team/reader
  labels:
    app.kubernetes.io/managed-by: kubeferry
  name: kubeferry-import-67482c5c5457feb2537dadd1ba0da836
  namespace: remote
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/owner: SecretSynchronizer/platform/copied
    kubeferry.dev/source: argocd/cluster-demo
    kubeferry.dev/written: '{"as":"team/cluster-demo","at":"${NOW -2s}","labels":["argocd.argoproj.io/secret-type","env","region"],"keys":["config","name","server"]}'
  labels:
    argocd.argoproj.io/secret-type: cluster
    env: prod
    kubeferry.dev/installation: stored
    kubeferry.dev/output: copy
    region: north
  name: cluster-demo
  namespace: team
stringData:
  config: '{"tlsClientConfig":{"insecure":false,"certData":"${CERT_BASE64}","keyData":"${KEY_BASE64}","caData":"${CA_BASE64}"}}'
  name: demo
  server: https://127.0.0.1:${PORT}
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/owner: ReplicationTargetConfig/team/database
    kubeferry.dev/source: platform/database
    kubeferry.dev/written: '{"as":"team/database","at":"${NOW -2s}","keys":["host","password"],"reads":["host","reader"]}'
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: copy
  name: database
  namespace: team
stringData:
  host: db
  password: dummy-reader
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/owner: PlaceholderSecret/team/licence
    kubeferry.dev/source: platform/licence
    kubeferry.dev/written: '{"as":"team/licence","at":"${NOW -2s}","keys":["licence"],"reads":["licence"],"retain":true}'
    reflector.v1.k8s.emberstack.com/reflects: platform/licence
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: placeholder
  name: licence
  namespace: team
stringData:
  licence: dummy-licence
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/owner: Secret/platform/pushed
    kubeferry.dev/source: platform/pushed
    kubeferry.dev/written: '{"as":"team/pushed","at":"${NOW -2s}","keys":["key"],"grace":"30s"}'
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: copy
  name: pushed
  namespace: team
stringData:
  key: dummy-key
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubeferry.dev/import: '{"token":{"cluster":"demo","namespace":"remote","name":"reader","lifetime":"12h0m0s","expires":"${NOW
      11h59m58s}","renewAt":"${NOW 5h59m58s}","identity":{"server":"https://127.0.0.1:${PORT}","ca":["${CA_FINGERPRINT}"],"uid":"${UID}"}}}'
    kubeferry.dev/owner: ServiceAccountImport/team/reader
    kubeferry.dev/source: team/reader
    kubeferry.dev/written: '{"as":"team/reader-token","at":"${NOW -2s}","labels":["multicluster.admiralty.io/service-account-import.name"],"annotations":["kubeferry.dev/import"],"keys":["ca.crt","config","namespace","server","token"]}'
  labels:
    kubeferry.dev/installation: stored
    kubeferry.dev/output: token
    multicluster.admiralty.io/service-account-import.name: reader
  name: reader-token
  namespace: team
stringData:
  ca.crt: ${CA}
  config: |
    apiVersion: v1
    clusters:
    - cluster:
        certificate-authority-data: ${CA_BASE64}
        server: https://127.0.0.1:${PORT}
      name: reader
    contexts:
    - context:
        cluster: reader
        namespace: remote
        user: reader
      name: reader
    current-context: reader
    kind: Config
    users:
    - name: reader
      user:
        token: ${JWT remote reader}
        tokenFile: /var/run/secrets/admiralty.io/serviceaccountimports/reader/token
  namespace: remote
  server: https://127.0.0.1:${PORT}
  token: ${JWT remote reader}
type: Opaque
---
apiVersion: kubeferry.dev/v1alpha1
kind: SecretSynchronizer
metadata:
  name: copied
  namespace: platform
spec:
  cluster:
    annotations:
      kubeferry.dev/allow-imports: team=remote/reader
    copyLabels:
    - region
    labels:
      env: prod
  deletion:
    gracePeriod: 0s
  replicateTo:
  - namespace: team
  source:
    secrets:
      names:
      - demo-kubeconfig
---
apiVersion: kubeferry.dev/v1alpha1
kind: SecretSynchronizer
metadata:
  name: minted
  namespace: platform
spec:
  argocd:
    namespaces:
    - remote
  credentials:
    mode: ServiceAccount
    serviceAccount:
      namespace: remote
  deletion:
    policy: Retain
  source:
    secrets:
      names:
      - minted-kubeconfig
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationConfig
metadata:
  name: proxy
  namespace: platform
spec:
  deletion:
    gracePeriod: 0s
  source:
    kind: ConfigMap
    name: proxy
  targets:
  - namespaces:
      matchLabels:
        tier: apps
  - clusters:
      names:
      - demo
    namespace: remote
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationSourceConfig
metadata:
  name: database
  namespace: platform
spec:
  allowedNamespaces:
  - name: team
  sources:
  - keys:
    - host
    - reader
    kind: Secret
    name: database
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationTargetConfig
metadata:
  name: database
  namespace: team
spec:
  deletion:
    gracePeriod: 0s
  source:
    kind: Secret
    name: database
    namespace: platform
  targets:
  - keys:
    - from: host
    - from: reader
      to: password
---
apiVersion: kubeferry.dev/v1alpha1
kind: ServiceAccountImport
metadata:
  name: reader
  namespace: team
spec:
  clusterName: demo
  name: reader
  namespace: remote
