"""The coreference resolver, and the measures of coreference.

A *mention* is a phrase such as "Ann" or "she", and an *entity* is whatever some mentions refer to.
A *resolver* finds both. A text goes through these files in order:

1. encoder.py gives each word a vector of states. roberta.py is its usual network.
2. spans.py keeps the spans of words that are likely to be mentions.
3. resolver.py gives a probability to each link from a span to an earlier one.
4. linking.py, or else the folder book/, decides on entities from those probabilities.
5. findings.py puts the result of either into one form.

annotator.py runs the first three steps on new text, and workers.py shares the first among the
cores. measures.py and scoring.py compare any two annotations, and need no torch.
"""
