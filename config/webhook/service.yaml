apiVersion: v1
kind: Service
metadata:
  name: kubeferry-webhook
spec:
  selector:
    app.kubernetes.io/name: kubeferry
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: webhook}
