apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tokenmill
  labels:
    opendatahub.io/dashboard: "true"
  annotations:
    openshift.io/display-name: tokenmill (CPU)
    opendatahub.io/apiProtocol: REST
spec:
  annotations:
    prometheus.io/port: "8080"
    prometheus.io/path: /metrics
  multiModel: false
  supportedModelFormats:
    # It serves only the InferenceServices that name it, so a vLLM runtime can stay beside it.
    - name: vLLM
      autoSelect: false
  containers:
    - name: kserve-container
      # Built from deploy/Dockerfile. Put your registry's name for it here.
      image: tokenmill:latest
      imagePullPolicy: IfNotPresent
      # An InferenceService's args are added after these, and the last repeat of a flag wins.
      args:
        - --port=8080
        - --model=/mnt/models
        - --served-model-name={{.Name}}
        # These two fit the default grace period of 30 s.
        - --shutdown-delay=5
        - --shutdown-timeout=22
      ports:
        - containerPort: 8080
          protocol: TCP
      readinessProbe:
        httpGet:
          path: /health
          port: 8080
        periodSeconds: 5
        timeoutSeconds: 3
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
