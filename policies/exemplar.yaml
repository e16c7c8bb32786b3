# Follows the recovery of the nearest exemplar, with no language model.
agent: exemplar
retrieval: embeddings
