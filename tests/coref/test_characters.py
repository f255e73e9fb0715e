"""Names over a whole text, the table of entities, and a text without its pronouns."""

import re
from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

import pipeline
from pipeline.coref import linking
from pipeline.coref.bearers import one_bearer_each, with_short_names_joined
from pipeline.coref.evaluation import calibration_error, link_outcomes, platt_scaling
from pipeline.coref.findings import Findings
from pipeline.coref.names import Name, name_of
from pipeline.coref.spans import dialogue_turns
from pipeline.scoring.annotation import ResolvedText, mention_rows
from pipeline.scoring.characters import entity_table, name_for
from pipeline.scoring.pronouns import her_is_possessive, without_pronouns
from pipeline.text.document import Document
from pipeline.text.raw import marked_text
from tests.marked_books import Style


def grouped(counts, she=(), he=(), together=()):
    """Return the names of `counts` in sorted groups, one for each person whom they are taken for.

    `counts` says how often each name is mentioned, each time in a sentence of its own. The names in
    `together` also share eight sentences. Pronouns refer back to those in `she` and `he`.
    """
    names = {text: name_of(text.split()) for text in counts}
    mentions = [names[text] for text, count in counts.items() for _ in range(count)]
    placed = list(zip(mentions, range(len(mentions)), strict=True))
    placed += [(names[text], -n) for text in together for n in range(1, 9)]
    pronouns = {names[text]: Counter(she=3) for text in she}
    pronouns |= {names[text]: Counter(he=3) for text in he}
    bearers = with_short_names_joined(one_bearer_each(placed, pronouns))
    groups = {}
    for text, name in names.items():
        groups.setdefault(bearers[name], set()).add(text)
    return sorted(map(sorted, groups.values()))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Mr. Bennet", Name("mr", ("bennet",))),
        ("MISTER Bennet 's", Name("mr", ("bennet",))),
        ("Walter Crane , Jr.", Name("", ("walter", "crane"), "jr")),
        ('Robert " Bobby " Tate', Name("", ("robert", "tate"))),
        ("Madame O\u2019Dell", Name("mrs", ("o'dell",))),
        ("Detective Inspector Gault", Name("inspector", ("gault",))),
        ("my dear Emma", Name("", ("emma",))),
        ("Lady Catherine de Bourgh", Name("lady", ("catherine", "bourgh"))),
        *((text, None) for text in ("She", "Father", "The man", "old Jane", "Jane and Tom", "-")),
    ],
)
def test_what_counts_as_a_name(text, name):
    assert name_of(text.split()) == name


def test_titles_first_names_and_surnames_join_and_a_couple_stays_apart():
    counts = {"Mr. Darcy": 50, "Darcy": 40, "Fitzwilliam Darcy": 1, "Miss Darcy": 9}
    counts |= {"Colonel Fitzwilliam": 9, "Mr. Bennet": 30, "Mrs. Bennet": 60}
    assert grouped(counts, he=["Darcy"]) == [
        ["Colonel Fitzwilliam"],
        ["Darcy", "Fitzwilliam Darcy", "Mr. Darcy"],
        ["Miss Darcy"],
        ["Mr. Bennet"],
        ["Mrs. Bennet"],
    ]


@pytest.mark.parametrize(("bare", "titled"), [(1, 1), (1, 20), (20, 1)])
def test_a_bare_surname_is_not_the_wife(bare, titled):
    assert len(grouped({"Hale": bare, "Mrs. Hale": titled})) == 2
    assert len(grouped({"Ann": bare, "Mrs. Ann Hale": titled})) == 1


def test_a_bare_surname_is_the_husband_however_common_the_wife_is():
    counts = {"Ida Roe": 2, "Ida": 200, "Mr. Roe": 20, "Roe": 3}
    assert grouped(counts, she=["Ida"]) == [["Ida", "Ida Roe"], ["Mr. Roe", "Roe"]]


def test_a_name_that_several_may_bear_stays_by_itself():
    counts = {"Jane Bennet": 2, "Jane": 50, "Lydia Bennet": 1, "Lydia": 40, "Miss Bennet": 20}
    assert ["Miss Bennet"] in grouped(counts, she=["Jane", "Lydia"])
    assert len(grouped({"New York": 9, "York": 3})) == 2
    assert len(grouped({"John Dashwood": 9, "Mrs. John Dashwood": 5}, he=["John Dashwood"])) == 2


def test_two_who_share_sentences_are_two():
    counts = {"Miss Marianne Dashwood": 2, "Marianne": 90, "Miss Dashwood": 30}
    assert len(grouped(counts)) == 1
    assert ["Miss Dashwood"] in grouped(counts, together=["Marianne", "Miss Dashwood"])


def test_a_title_that_often_comes_with_a_first_name_marks_a_relative():
    assert len(grouped({"Mr. John Knightley": 30, "Mr. Knightley": 200})) == 2
    assert len(grouped({"Mr. Robert Martin": 3, "Mr. Martin": 40})) == 1


def test_names_overrule_the_resolver_and_pronouns_follow_them():
    mentions = [(name_of([name]), sentence) for sentence, name in enumerate(["Ann", "Eve"] * 3)]
    ann, eve = one_bearer_each(mentions, {}).values()
    linker = linking._Linker(singletons=True)
    offers = [([], ann), ([(0, 0.9)], eve), ([(1, 0.9)], ann), ([(2, 0.5), (1, 0.4)], None)]
    for place, (antecedents, bearer) in enumerate(offers):
        linker.decide(linking.Offer((place, place), 0.8, 0.1, antecedents), bearer)
    assert linker.links.clusters() == [[(0, 0), (2, 2), (3, 3)], [(1, 1)]]
    assert linker.links.confidence[2:] == pytest.approx([0.8, 0.5])


def annotation(marked, confidence=1):
    """Return the text without its marks, and the mention rows of a resolver that found them all."""
    text = marked_text("text", marked, Style, False, "", as_written=True)
    clusters = text.document.clusters()
    findings = Findings(clusters, [[confidence] * len(cluster) for cluster in clusters])
    return text, mention_rows([ResolvedText(text, findings)])


def test_the_table_of_entities():
    _, rows = annotation("[A man]1 met [Ann Lee]2. [Ann]2 liked [him]1, and [she]2 is [Ann]2.")
    columns = ["entity", "name", "other_names", "mentions", "pronouns", "first", "last"]
    assert entity_table(rows)[columns].to_numpy().tolist() == [
        [2, "Ann", "Ann Lee", 4, "she", 3, 13],
        [1, "A man", "", 2, "him", 0, 8],
    ]
    assert entity_table(rows[:0]).empty


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("[Ann]1 lost [her]1 hat.\n\n  [She]1 said so.", "Ann lost Ann's hat.\n\n  Ann said so."),
        ("[Ann]1 came. We left [her]1 with [hers]1.", "Ann came. We left Ann with Ann's."),
        ("[Ann]1 lay ill. Tom found [her]1 asleep, and then saw [her]1 leave.", None),
        ("[The twins]1 came. [They]1're wet, and [they]1 all sneeze.", None),
        ("[The patient]1 rang. [They]1 are better.", None),
        ("[Ann]1 is late, isn't [she]1?", None),
        ("[Al Crane Sr.]1 came. We like [him]1.", "Al Crane Sr. came. We like Al Crane Sr."),
        ("[NORA FINCH]1 came. [She]1 sat.", "NORA FINCH came. Nora Finch sat."),
        ("[The Lees]1 sold [their]1 cow.", "The Lees sold the Lees' cow."),
        ("We saw [the dog]1. [Its]1 ears shook.", "We saw the dog. The dog's ears shook."),
        ("[James]1 didn\u2019t see [his]1 hat.", "James didn\u2019t see James\u2019s hat."),
        ("[Tom]1 hurt [himself]1. [I]1 am [Tom]1.", None),
        ("[A man]1 came, and [he]1 and [she]2 saw [her]2.", None),
    ],
)
def test_pronouns_become_names(marked, wanted):
    if wanted is None:  # The text must stay as it is.
        wanted = re.sub(r"\[|\]\d", "", marked)
    assert without_pronouns(*annotation(marked)) == wanted


def test_a_pronoun_stays_where_its_link_is_in_doubt():
    assert without_pronouns(*annotation("[Ann]1 came. [She]1 sat.", 0.6)) == "Ann came. She sat."


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (["he"] * 40 + ["my master"], "he"),
        (["you", "sir", "sir", "he", "he"], "he"),
        (["the miller", "he", "he"], "the miller"),
        (["NORA", "NORA", "Nora", "she"], "Nora"),
        (["the young American", "the young American", "American", "he"], "the young American"),
        (["Ann, who was late", "she"], "Ann"),
    ],
)
def test_no_entity_is_named_after_a_stray_phrase(texts, name):
    assert name_for(texts) == name


@pytest.mark.parametrize(
    ("text", "is_possessive"),
    [
        *((text, True) for text in ("in her lovely hat", "let her own cat", "on her back .")),
        *(
            (text, False)
            for text in ("kissed her warmly .", "took her aside", "saw her", "to her ,")
        ),
        *((text, None) for text in ("took her home", "gave her money", "heard her sing")),
    ],
)
def test_her_is_possessive_or_an_object_or_in_doubt(text, is_possessive):
    assert her_is_possessive(text.split(), 1) == is_possessive


@pytest.mark.parametrize("other", ["Then Ann lost her hat.", "Ann"])
def test_the_mentions_of_another_text_are_refused(other):
    _, rows = annotation("[Ann]1 lost [her]1 hat.")
    with pytest.raises(pipeline.UserError, match="of another text"):
        without_pronouns(annotation(other)[0], rows)


@pytest.mark.parametrize("marks", ['""', "\u201c\u201d", "\u2018\u2019", "''"])
def test_quotations_in_one_sentence_are_one_turn(marks):
    sentences = ["She sat .", "< I know , > said he , < the boys ' names . >", "< You do ? > Yes"]
    words = " ".join(sentences).translate(str.maketrans("<>", marks)).split()
    word_turns = list(dialogue_turns(Document(None, 1, words, sentence_starts=[0, 3, 18])))
    # Each word has the number of its turn, and whether it is inside a quotation.
    wanted = {
        "sat": (0, False),
        "I": (1, True),
        "he": (1, False),
        "names": (1, True),
        "You": (2, True),
        "Yes": (2, False),
    }
    assert {word: word_turns[words.index(word)] for word in wanted} == wanted


def test_other_rows_are_refused():
    with pytest.raises(pipeline.UserError, match="that `annotate` returned"):
        pipeline.entities("story.txt")


def test_a_bold_confidence_is_scaled_to_how_often_it_is_right():
    generator = np.random.default_rng(0)
    odds = generator.normal(1, 1.5, 20_000)
    is_right = generator.random(len(odds)) < expit(odds)
    bold = expit(2 * odds + 1)
    assert platt_scaling(bold, is_right) == pytest.approx([0.5, -0.5], abs=0.05)
    assert calibration_error(expit(odds), is_right) < 0.02 < 0.1 < calibration_error(bold, is_right)


def test_a_mention_is_right_if_it_starts_or_joins_its_annotated_entity():
    text, _ = annotation("[Ann]1 saw [Eve]2 and [she]1 saw [her]2")
    spans = [(0, 0), (1, 1), (2, 2), (4, 4), (6, 6)]
    links = linking.Links(True, spans, [True] * 5, [-1, -1, -1, 2, 2], confidence=[0.5] * 5)
    assert link_outcomes([(text.document, links)])[1].tolist() == [1, 0, 1, 0, 1]
