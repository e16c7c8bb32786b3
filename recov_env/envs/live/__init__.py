"""A live episode beneath its agent: faults on real tools, the ledger of writes, and the score."""
