apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: my-model-server
  labels:
    opendatahub.io/dashboard: "true"
spec:
  predictor:
    minReplicas: 1
    model:
      runtime: tokenmill
      modelFormat:
        name: vLLM
      storageUri: hf://ibm-granite/granite-3.3-2b-instruct
      args:
        - --max-model-len=10000
        - --quantization=int8
        - --enable-auto-tool-choice
        - --tool-call-parser=granite
        - --chat-template=/app/data/template/tool_chat_template_granite.jinja
      # The thread count follows the CPU limit, and the KV cache's size the memory limit.
      resources:
        requests:
          cpu: "8"
          memory: 12Gi
        limits:
          cpu: "8"
          memory: 12Gi
