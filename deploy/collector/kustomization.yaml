apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [stateful-set.yaml, service.yaml, disruption-budget.yaml]
images:
  - name: snowbridge-py
    newName: snowbridge-py # where you pushed the image
    newTag: 0.1.0
# A generated name changes with its content, so a new config or secret rolls the pods.
configMapGenerator:
  - name: collector-config
    files: [config.hcl]
secretGenerator:
  - name: collector-secrets
    envs: [secrets.env] # copy secrets.env.example
