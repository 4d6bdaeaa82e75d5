# Lets the operator replicate Roles and RoleBindings. With escalate and bind it
# can give anyone any right in any namespace, so this is not part of config/default.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
