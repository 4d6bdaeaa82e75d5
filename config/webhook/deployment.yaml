apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubeferry-webhook
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kubeferry
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubeferry
        app.kubernetes.io/component: webhook
    spec:
      serviceAccountName: kubeferry-webhook
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kubeferry
              app.kubernetes.io/component: webhook
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kubeferry
          image: kubeferry
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --namespace=$(POD_NAMESPACE)
            - --cert-dir=/var/run/secrets/kubeferry.dev/webhook
            - --bind-address=:9443
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # kubeferry sets Go's memory limit to 80% of this, unless GOMEMLIMIT is set.
            - name: CONTAINER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          volumeMounts:
            - {name: certificate, mountPath: /var/run/secrets/kubeferry.dev/webhook, readOnly: true}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Serves until the API server stops sending requests to this replica.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: certificate
          secret:
            secretName: kubeferry-webhook
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kubeferry-webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kubeferry
      app.kubernetes.io/component: webhook
