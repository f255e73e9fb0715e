"""Who is mentioned next, from the wordings that a causal language model expects."""
