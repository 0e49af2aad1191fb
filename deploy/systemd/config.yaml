# /etc/tokenmill/config.yaml. The keys are the flags of `tokenmill serve`.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
quantization: int8
# Set VLLM_API_KEY in /etc/tokenmill/environment before you listen on other addresses.
host: 127.0.0.1
port: 8000
shutdown-timeout: 60
