"""Running a model on text: scoring under each protocol, sampling, and storing models.

A *protocol* says where an entity model's decisions come from. `gold` takes them from the
annotation, `joint` also pays for them, `greedy` takes the model's best guesses, and `marginal` sums
them out. Losses are in nats.

A *lane* is a row of a batch, and holds one document at a time. In shapes, B counts lanes, T tokens,
N hypotheses (versions of the entity memory), V the vocabulary and H hidden units.
"""
