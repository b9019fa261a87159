apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: snowbridge
spec:
  maxUnavailable: 1
  # Pods are unready while their target is down, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: snowbridge }
