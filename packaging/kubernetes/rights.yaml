# A namespace for --launch kubernetes, and the least rights that it needs. They go to the service account
# "stride"; add your users or groups to both bindings.
#
#   kubectl apply -f rights.yaml
#
# Whoever may create pods in a privileged namespace can become root on any node, so grant this with care.
apiVersion: v1
kind: Namespace
metadata:
  name: stride
  # The pods need IPC_LOCK, which the baseline level forbids.
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stride, namespace: stride}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stride, namespace: stride}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create, get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stride, namespace: stride}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stride}
subjects:
  - {kind: ServiceAccount, name: stride, namespace: stride}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stride}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stride}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stride}
subjects:
  - {kind: ServiceAccount, name: stride, namespace: stride}
