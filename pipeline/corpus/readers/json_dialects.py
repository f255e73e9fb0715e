"""Other tools' JSON records, rewritten as the usual `sentences` and `clusters`."""

import re
from itertools import accumulate, groupby
from typing import Any

from pipeline.base.errors import quoted
from pipeline.corpus.readers.json_values import MalformedError, is_list_of, listed, numbers

Record = dict[str, Any]
KNOWN_KEY = re.compile(r'"(sentences|\w*clusters(_token_offsets)?|cased_words)"\s*:')

_PREDICTIONS = re.compile(r"(pred|sys|response)\w*_clusters|clusters_pred\w*")
_GOLD = ("mention_clusters", "span_clusters", "clusters_token_offsets")


def in_usual_form(record: Record, predicted: bool) -> list[Record]:
    """A record per document. With `predicted`, a tool's clusters go before its copy of the gold."""
    if predicted and (own := next(filter(_PREDICTIONS.fullmatch, record), None)):
        gold = next((name for name in _GOLD if name in record), "clusters")
        record = record | {gold: record[own]}
    sentences = record.get("sentences")
    if sentences and is_list_of(sentences, dict):
        return _hugging_face_ontonotes(record)
    if "mention_clusters" in record:
        return [_preco(record)]
    if "cased_words" in record:
        return [_wl_coref(record)]
    if "clusters_token_offsets" in record:  # maverick
        words = listed(record, "tokens", str, "words")
        return [record | {"sentences": [words], "clusters": record["clusters_token_offsets"]}]
    if sentences is None and "text" in record and "clusters" in record:
        raise MalformedError(
            "this looks like fastcoref's output, with character offsets into raw text and no words"
        )
    gold = record.get("clusters", [])
    if "predicted_clusters" in record and is_list_of(gold, list) and not any(gold):
        return [record | {"clusters": record["predicted_clusters"]}]
    if "clusters" not in record:
        raise MalformedError("there is no coreference: the record has no `clusters`")
    return [record]


def _in_sentence(span: object, first: int, last: int, words: list[str], offset: int) -> list[int]:
    if not 0 <= first <= last < len(words):
        raise MalformedError(f"the span {quoted(span)} does not lie within its sentence")
    return [offset + first, offset + last]


def _hugging_face_ontonotes(record: Record) -> list[Record]:
    """A sentence has `coref_spans` of [entity, first, last]. Entities are local to a part."""
    documents = []
    for part, rows in groupby(record["sentences"], lambda row: row.get("part_id", 0)):
        sentences: list[list[str]] = []
        speakers, offset = [], 0
        clusters: dict[int, list[list[int]]] = {}
        for row in rows:
            sentences.append(words := listed(row, "words", str, "words"))
            speakers += [row.get("speaker") or ""] * len(words)
            for span in listed(row, "coref_spans", list, "spans"):
                entity, first, last = numbers(span, 3)
                found = _in_sentence(span, first, last, words, offset)
                clusters.setdefault(entity, []).append(found)
            offset += len(words)
        name = f"{record['document_id']}_{part}" if "document_id" in record else None
        own = {"doc_key": name, "sentences": sentences, "speakers": speakers}
        documents.append(own | {"clusters": list(clusters.values())})
    return documents


def _preco(record: Record) -> Record:
    """A span is [sentence, first, end). A sentence of one space marks a paragraph's end."""
    sentences: list[list[str]] = [
        [] if each == [" "] else each for each in listed(record, "sentences", list, "lists")
    ]
    offsets = [0, *accumulate(map(len, sentences))]

    def in_document(span: object) -> list[int]:
        sentence, first, end = numbers(span, 3)
        if not 0 <= sentence < len(sentences):
            raise MalformedError(f"the span {quoted(span)} names no sentence")
        return _in_sentence(span, first, end - 1, sentences[sentence], offsets[sentence])

    clusters = listed(record, "mention_clusters", list, "lists of spans")
    spans = [list(map(in_document, cluster)) for cluster in clusters]
    return {"doc_key": record.get("id"), "sentences": sentences, "clusters": spans}


def _wl_coref(record: Record) -> Record:
    """A span is [first, end). The tool's own input has them as `clusters`."""
    words = listed(record, "cased_words", str, "words")
    sentence_of = listed(record, "sent_id", int, "numbers")
    if len(words) != len(sentence_of):
        raise MalformedError("`sent_id` does not hold one number per word")
    runs = groupby(zip(sentence_of, words, strict=True), lambda pair: pair[0])
    key = "clusters" if "span_clusters" not in record and "clusters" in record else "span_clusters"
    clusters = [
        [[first, end - 1] for first, end in (numbers(span, 2) for span in cluster)]
        for cluster in listed(record, key, list, "lists of spans")
    ]
    name = record.get("document_id")
    return {
        "doc_key": f"{name}_{record['part_id']}" if "part_id" in record else name,
        "sentences": [[word for _, word in run] for _, run in runs],
        "speakers": record.get("speaker"),
        "pos": record.get("pos"),
        "clusters": clusters,
    }
