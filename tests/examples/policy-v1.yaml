version: 1
backend: openai
model: m
mode: decision
agent: paladin
retrieval: lexical
bank: bank-v1.yaml
