apiVersion: batch/v1
kind: CronJob
metadata:
  name: compact
spec:
  # A table's partition is closed an hour after its day has ended in UTC.
  schedule: "30 1 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A run that is stopped loses nothing, and the next one does what is left.
      backoffLimit: 2
      activeDeadlineSeconds: 72000 # a run that hangs must not hold up the next day's
      template:
        metadata:
          labels: { app.kubernetes.io/name: compact }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: compact
              image: snowbridge-py
              args: [compact, --config, /etc/snowbridge/config.hcl]
              workingDir: /etc/snowbridge
              envFrom:
                - secretRef: { name: compact-secrets }
              resources:
                requests: { cpu: "1", memory: 1Gi }
                limits: { cpu: "2", memory: 1Gi }
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: scratch, mountPath: /tmp }
                - { name: config, mountPath: /etc/snowbridge, readOnly: true }
          volumes:
            # For the event ids of a partition that has too many for memory.
            - { name: scratch, emptyDir: {} }
            - name: config
              configMap: { name: compact-config }
