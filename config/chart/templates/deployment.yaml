{{- $several := gt (int .Values.replicas) 1 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubeferry
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "kubeferry.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "kubeferry.selector" "operator" | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: kubeferry
      {{- include "kubeferry.pod" . | nindent 6 }}
      {{- if $several }}
      {{- include "kubeferry.spread" "operator" | nindent 6 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: kubeferry
          {{- include "kubeferry.container" . | nindent 10 }}
          args:
            - run
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- if .Values.rbac.namespaced }}
            - --watch-namespaces=$(POD_NAMESPACE)
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.argocdNamespace | default (ternary "$(POD_NAMESPACE)" "" .Values.rbac.namespaced) }}
            - --argocd-namespace={{ . }}
            {{- end }}
            {{- with .Values.trustedNamespaces }}
            - {{ print "--trusted-namespaces=" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.annotationDialects }}
            - --annotations={{ join "," . }}
            {{- end }}
            {{- with .Values.instanceID }}
            - --instance-id={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: CONTAINER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- if .Values.rbac.namespaced }}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.volumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- if $several }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kubeferry
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
spec: {{- include "kubeferry.budget" "operator" | nindent 2 }}
{{- end }}
