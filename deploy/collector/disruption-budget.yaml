apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: collector
spec:
  maxUnavailable: 1
  # Pods are unready while their buffer is full, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: collector }
