# Any OpenAI-compatible server, with native tool calls.
backend: openai
base_url: http://127.0.0.1:8000/v1
model: your-model
api_key_env: OPENAI_API_KEY # the variable that holds the key, if the server needs one
mode: native
concurrency: 32
