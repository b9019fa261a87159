apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: { app.kubernetes.io/name: collector }
  ports:
    - { name: http, port: 80, targetPort: http }
