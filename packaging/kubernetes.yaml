# UNTESTED: this has not run on a cluster.
# Measures RDMA writes between two nodes. In both pods, set:
#   image             to where you pushed the image of packaging/Containerfile
#   rdma/hca_shared   to the resource that your RDMA device plugin advertises (kubectl describe node)
# On RoCE and iWARP a pod also needs an address on the RDMA network: give both the annotation
# k8s.v1.cni.cncf.io/networks, or hostNetwork: true with dnsPolicy: ClusterFirstWithHostNet.
#
#   kubectl create secret generic stride --from-literal=token="$(head -c 24 /dev/urandom | base64)"
#   kubectl apply -f kubernetes.yaml
#   kubectl logs -f stride-client
apiVersion: v1
kind: Service
metadata:
  name: stride-server
spec:
  clusterIP: None
  selector: {app: stride, role: server}
  ports:
    - {name: control, port: 18515}
---
apiVersion: v1
kind: Pod
metadata:
  name: stride-server
  labels: {app: stride, role: server}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app: stride, role: client}
  containers:
    - name: stride
      image: stride
      imagePullPolicy: IfNotPresent
      args: [serve, --max-memory, 1G]
      env:
        - name: STRIDE_TOKEN
          valueFrom:
            secretKeyRef: {name: stride, key: token}
      securityContext:
        capabilities: {drop: [ALL], add: [IPC_LOCK]}
      resources:
        limits: {rdma/hca_shared: 1, cpu: 2, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: stride-client
  labels: {app: stride, role: client}
spec:
  # It fails, and is run again, until the server's name resolves.
  restartPolicy: OnFailure
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app: stride, role: server}
  containers:
    - name: stride
      image: stride
      imagePullPolicy: IfNotPresent
      args: [write, bw, stride-server, --all]
      env:
        - name: STRIDE_TOKEN
          valueFrom:
            secretKeyRef: {name: stride, key: token}
      securityContext:
        capabilities: {drop: [ALL], add: [IPC_LOCK]}
      resources:
        limits: {rdma/hca_shared: 1, cpu: 2, memory: 2Gi}
