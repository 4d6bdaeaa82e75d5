# The webhook fills this with its CA and its certificate.
apiVersion: v1
kind: Secret
metadata:
  name: kubeferry-webhook
