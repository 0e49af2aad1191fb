apiVersion: v1
kind: Service
metadata:
  name: tokenmill
  labels:
    app.kubernetes.io/name: tokenmill
spec:
  selector:
    app.kubernetes.io/name: tokenmill
  ports:
    - name: http
      port: 8000
      targetPort: http
