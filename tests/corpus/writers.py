"""Test documents, and their text in each corpus format.

A document is a pair of sentences and clusters. A sentence is a list of words, and a cluster is a
list of `[first, last]` spans, which count words across the document and include their last word.
"""

import json


def _cells(size, clusters, opener="({}", separator="|"):
    """Return the coreference cell of each of `size` words, with entities numbered from 1."""
    cells = [[] for _ in range(size)]
    spans = [
        (first, last, label) for label, cluster in enumerate(clusters, 1) for first, last in cluster
    ]
    for first, last, label in spans:
        if first < last:
            cells[last].insert(0, f"{label})")
    for first, last, label in sorted(spans, key=lambda span: -span[1]):
        cells[first].append(opener.format(label) + (")" if first == last else ""))
    return [separator.join(cell) for cell in cells]


def _rows(document, row, **style):
    """Return the lines `row(index, word, cell)` of all words, and a blank one after a sentence."""
    sentences, clusters = document
    cells = iter(_cells(sum(map(len, sentences)), clusters, **style))
    return "".join(
        "".join(row(index, word, next(cells)) + "\n" for index, word in enumerate(sentence)) + "\n"
        for sentence in sentences
    )


def conll2012(name, document):
    """Return a document as CoNLL-2012 text, with spaces between the columns."""
    rows = _rows(
        document,
        lambda i, word, cell: f"{name}  0  {i}  {word}  NN  *  -  -  -  -  *  {cell or '-'}",
    )
    return f"#begin document ({name}); part 000\n{rows}#end document\n"


def litbank(name, document):
    """Return a document as LitBank writes it: with tabs, and an empty cell for no mention."""
    rows = _rows(
        document, lambda i, word, cell: "\t".join([name, "0", str(i), word, *"_" * 8, cell])
    )
    return f"#begin document ({name}); part 0\n{rows}#end document\n"


def gum(name, document):
    """Return a document in GUM's three columns, with no pipe between brackets."""
    rows = _rows(document, lambda i, word, cell: f"{i}\t{word}\t{cell or '_'}", separator="")
    return f"# begin document {name}\n{rows}# end document\n"


def conllu(name, document):
    """Return a document as CorefUD's CoNLL-U."""

    def row(index, word, cell):
        return f"{index + 1}\t{word}\t_\tX\t_\t_\t0\troot\t_\t{f'Entity={cell}' if cell else '_'}"

    rows = _rows(document, row, opener="({}-person-1", separator="")
    return f"# newdoc id = {name}\n# global.Entity = eid-etype-head\n{rows}"


def jsonlines(name, document):
    """Return a document as one line of JSON, named as part 0 of `name`."""
    record = {"doc_key": f"{name}_0", "sentences": document[0], "clusters": document[1]}
    return json.dumps(record, ensure_ascii=False) + "\n"


WRITERS = (conll2012, litbank, gum, conllu, jsonlines)


def story(tag):
    """Return a small document with two entities. Each `tag` gives it a different text."""
    sentences = [["Ann", "Lee", "fed", "the", "cat", f"w{tag}"], ["She", "liked", "it"]]
    return sentences, [[[0, 1], [6, 6]], [[3, 4], [8, 8]]]


def write(path, text):
    """Write text or bytes to a file, creating its folders, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
