apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: collector
spec:
  replicas: 2
  serviceName: collector
  podManagementPolicy: Parallel # a replica with a full buffer is unready, which must not keep others from starting
  selector:
    matchLabels: { app.kubernetes.io/name: collector }
  template:
    metadata:
      labels: { app.kubernetes.io/name: collector }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # The pre-termination period has 10 s and the drain 25 s; last reports follow them.
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: collector
          image: snowbridge-py
          envFrom:
            - secretRef: { name: collector-secrets }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: monitoring, containerPort: 9090 }
          livenessProbe:
            httpGet: { path: /health, port: monitoring }
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: { path: /ready, port: monitoring }
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /tmp }
            - { name: config, mountPath: /tmp/config.hcl, subPath: config.hcl, readOnly: true }
      volumes:
        # For the private socket, which `tap`, `status` and `erase` use.
        - { name: scratch, emptyDir: {} }
        - name: config
          configMap: { name: collector-config }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
