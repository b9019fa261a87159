apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cron-job.yaml]
images:
  - name: snowbridge-py
    newName: snowbridge-py # where you pushed the image, built with EXTRAS=iceberg
    newTag: 0.1.0
configMapGenerator:
  - name: compact-config
    files: [config.hcl, resolver.json]
secretGenerator:
  - name: compact-secrets
    envs: [secrets.env] # copy secrets.env.example
