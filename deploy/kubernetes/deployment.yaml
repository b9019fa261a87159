apiVersion: apps/v1
kind: Deployment
metadata:
  name: snowbridge
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: { app.kubernetes.io/name: snowbridge }
  template:
    metadata:
      labels: { app.kubernetes.io/name: snowbridge }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # The drain has 25 s; commits and last reports follow it.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: snowbridge
          image: snowbridge-py
          envFrom:
            - secretRef: { name: snowbridge-secrets }
          ports:
            - { name: monitoring, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /health, port: monitoring }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health, port: monitoring }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: monitoring }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 512Mi }
            # The CPU limit sets the number of workers. Without one, there is a worker for each CPU of the node.
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
            - { name: config, mountPath: /tmp/config.hcl, subPath: config.hcl, readOnly: true }
      volumes:
        # For data files that `enrich` fetches. It does not outlive the pod, so it is no place for a buffer.
        - { name: scratch, emptyDir: {} }
        - name: config
          configMap: { name: snowbridge-config }
