"""Who is mentioned next, from the wordings that a causal language model expects.

A plain language model predicts words, and knows nothing of entities. After "[Mary]1 met [the
miller]2 because" it gives probabilities to "she", "he", "Mary" and "the miller". Fitted weights
say whom each of those would mean, and the sum over them is a probability for each entity.

The files share these terms:

- A *place* is the index of the word at which a mention starts, or would start.
- A *row* is one possible referent at a place. Row 0 stands for a new entity, and the known
  entities follow in the order in which their first mentions ended.
- A *wording* is the words of a mention. Its *core* runs from after the determiner to the head,
  and its *opening* is its kind of determiner. `text/forms.py` finds both.
- An *alias* is a word or a core by which an entity has been mentioned, such as "miller".
- A *form* is one way for a mention to start. It is a pronoun, or else an opening together with
  a *noun form*, which is either the first tokens of an alias or "any other content word".
- A form's *mass* is the probability that the language model gives it.
- A *link* joins a noun form to an entity that has an alias with those first tokens.

They are best read in this order:

    discourse.py   how salient each entity is, from the mentions so far
    reader.py      asks the language model for next-token probabilities
    steps.py       how the reader divides that work, and what each part costs
    aliases.py     the entities' aliases, and how two noun phrases compare
    entities.py    each entity's gender, number and aliases, as a text is read
    noun_forms.py  the likely noun forms at one place, with their masses and links
    features.py    describes each row, form and link by numbers
    candidates.py  gathers all of that into arrays of rows, forms and links
    terms.py       which weight multiplies which feature, and the file of weights
    equations.py   turns the arrays into probabilities, and fits the weights
    referents.py   answers a `Model`'s questions with all of the above
    salience.py    a baseline that uses discourse.py alone
"""
