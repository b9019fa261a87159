apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: snowbridge
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: snowbridge }
  minReplicas: 2
  maxReplicas: 6 # the topic's partitions; further replicas would be idle
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 80 }
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600 # each change is a rebalance
