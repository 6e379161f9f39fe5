# Watches the fabric all the time: a server on each node, and one monitor that probes through them.
# Before you apply this, set each of these wherever it stands:
#   image: stride       to where you pushed the image of packaging/Containerfile
#   rdma/hca_shared     to the resource that your RDMA device plugin offers
#   pool and rdma       to a label of the nodes to watch, in nodeSelector and in --selector
# On RoCE and iWARP the servers also need an address on the RDMA network; see the annotation below.
#
#   kubectl apply -f monitor.yaml
#   head -c 24 /dev/urandom | base64 | kubectl -n stride-monitor create secret generic stride --from-file=token=/dev/stdin
#   kubectl -n stride-monitor logs -f deployment/stride-monitor
apiVersion: v1
kind: Namespace
metadata:
  name: stride-monitor
  # The servers need IPC_LOCK, which the baseline level forbids.
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: stride-serve, namespace: stride-monitor}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: stride-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stride-serve}
      # annotations: {k8s.v1.cni.cncf.io/networks: rdma-net}
    spec:
      nodeSelector: {pool: rdma}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      containers:
        - name: stride
          image: stride
          args: [serve, --max-memory, 256M]
          env:
            - name: STRIDE_TOKEN
              valueFrom:
                secretKeyRef: {name: stride, key: token}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [IPC_LOCK]}
          # A limit on CPU would delay the probes.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {rdma/hca_shared: 1, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stride-monitor, namespace: stride-monitor}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: stride-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stride-monitor}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      serviceAccountName: stride-monitor
      containers:
        - name: stride
          image: stride
          args:
            - fabric
            - monitor
            - --launch=serve
            - --daemonset=stride-serve
            - --selector=pool=rdma
            - --metrics=0.0.0.0:9464
          env:
            - name: STRIDE_TOKEN
              valueFrom:
                secretKeyRef: {name: stride, key: token}
          ports:
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            tcpSocket: {port: metrics}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
---
# The monitor only looks for the nodes and for the servers' addresses.
apiVersion: v1
kind: ServiceAccount
metadata: {name: stride-monitor, namespace: stride-monitor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stride-monitor, namespace: stride-monitor}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stride-monitor, namespace: stride-monitor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stride-monitor}
subjects:
  - {kind: ServiceAccount, name: stride-monitor, namespace: stride-monitor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stride-monitor}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stride-monitor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stride-monitor}
subjects:
  - {kind: ServiceAccount, name: stride-monitor, namespace: stride-monitor}
