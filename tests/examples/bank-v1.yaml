version: 1
exemplars:
  - class: partial_execution
    advice: Check first.
    recovery: [verify, call]
    failures: [the ledger is busy]
