apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokenmill
  labels:
    app.kubernetes.io/name: tokenmill
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tokenmill
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tokenmill
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # At least --shutdown-delay, --shutdown-timeout and 3 s for the last replies to leave.
      terminationGracePeriodSeconds: 70
      securityContext:
        # No user id is set: the image has one, and runs under any that OpenShift gives it.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tokenmill
          # Built from deploy/Dockerfile. Put your registry's name for it here.
          image: tokenmill:latest
          imagePullPolicy: IfNotPresent
          args:
            - --model=HuggingFaceTB/SmolLM2-1.7B-Instruct
            - --quantization=int8
            - --port=8000
            - --log-format=json
            # Requests still arrive for a moment after SIGTERM, until the Service has dropped the pod.
            - --shutdown-delay=5
            - --shutdown-timeout=60
          env:
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef:
                  name: tokenmill
                  key: api-key
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tokenmill
                  key: hf-token
                  optional: true
          ports:
            - name: http
              containerPort: 8000
          # The thread count follows the CPU limit, and the KV cache's size the memory limit.
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
            limits:
              cpu: "4"
              memory: 8Gi
          # The port opens once the model has loaded. This allows 30 minutes for its download.
          startupProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /var/cache/tokenmill
            - name: tmp
              mountPath: /tmp
      volumes:
        # Downloads and packed weights. With a PersistentVolumeClaim, a new pod finds them ready.
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
