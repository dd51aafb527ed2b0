import numpy as np
import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import assert_same
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import repscope as rs
from repscope._extract import pairing, spool
from repscope._extract.inputs.text import TextStyle
from repscope._extract.inputs.words import find_words, joined
from repscope._extract.table import extract_table

pytestmark = pytest.mark.filterwarnings("ignore::repscope.DataWarning")

TEXTS = ["a cat, a dog", "the mat.", "cat", "a cat, a dog", "(red) tree"]


def words_of(features):
    return [name.split(":", 3)[3] for name in features.ids]


def in_pieces(merges=(), splitter=None, normalizer=None):
    """A tokenizer of single letters and these merges. Others are unknown, but keep their offsets."""
    names = ["?", " ", "Ġ", "▁", *"acdgot", *("".join(pair) for pair in merges)]
    core = Tokenizer(
        models.BPE({name: place for place, name in enumerate(names)}, list(merges), unk_token="?")
    )
    if splitter is not None:
        core.pre_tokenizer = splitter
    if normalizer is not None:
        core.normalizer = normalizer
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core, model_input_names=["input_ids", "attention_mask"]
    )


@pytest.fixture(scope="module")
def gpt2():
    return tiny.build("gpt2")[0]


def by_hand(model, tokenizer, texts, positions):
    """Each text alone through transformers, with the mean over the listed positions of each word."""
    rows = []
    for text, words in zip(texts, positions, strict=True):
        states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        rows += [torch.stack([state[0, word].mean(dim=0) for state in states]) for word in words]
    return list(torch.stack(rows, dim=1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” she said—twice.", "Don’t she said twice"),
        ("the U.S. paid $1,000.50, in 1990's co-ops", "the U.S paid 1,000.50 in 1990's co ops"),
        ("'tis dogs' 🙂 ...", "tis dogs"),
        ("cafe\u0301 हिन्दी भाषा", "cafe\u0301 हिन्दी भाषा"),
        ("我爱GPT2。น้ำ", "我 爱 GPT2 น้ ำ"),
    ],
)
def test_words_come_from_the_text(text, words):
    assert [text[start:end] for start, end in find_words(text)] == words.split()


def test_a_word_is_the_mean_of_its_tokens_under_ids_that_no_tokenizer_changes(gpt2):
    bert, whole = tiny.build("bert")
    first = rs.extract(bert, TEXTS, processor=whole, pool="word", ids=list("vwxyz"), batch_size=3)
    places = [[[1], [2], [4], [5]], [[1], [2]], [[1]], [[1], [2], [4], [5]], [[2], [4]]]
    assert_same(first, by_hand(bert, whole, TEXTS, places))
    assert words_of(first) == [
        "a",
        "cat",
        "a",
        "dog",
        "the",
        "mat",
        "cat",
        "a",
        "cat",
        "a",
        "dog",
        "red",
        "tree",
    ]
    assert first.groups == tuple("vvvvwwxyyyyzz") and len(set(first.ids)) == 13 and not first.notes
    assert np.array_equal(first["layer2"][:4], first["layer2"][7:11])

    pieces = in_pieces([("Ġ", "c"), ("a", "t")], pre_tokenizers.ByteLevel(add_prefix_space=False))
    second = rs.extract(gpt2, TEXTS, processor=pieces, pool="word", ids=list("vwxyz"))
    assert (second.ids, second.groups) == (first.ids, first.groups)
    # a, Ġc, at, comma, Ġ, a, Ġ, d, o, g: a space alone belongs to no word
    assert_same(second.take(slice(4)), by_hand(gpt2, pieces, TEXTS[:1], [[[0], [1, 2], [5], [7, 8, 9]]]))


def test_odd_tokens(gpt2):
    def extract(tokenizer, text, places):
        features = rs.extract(gpt2, [text], processor=tokenizer, pool="word")
        assert_same(features, by_hand(gpt2, tokenizer, [text], [places]))
        return features

    assert not extract(in_pieces(splitter=pre_tokenizers.Metaspace()), "a cat", [[1], [3, 4, 5]]).notes
    spanning = extract(in_pieces([("a", " "), ("a ", "c")]), "a cat", [[0], [0, 1, 2]])
    assert "1 words share a token" in spanning.notes[0]
    dropped = extract(in_pieces(normalizer=normalizers.Replace("cat", "")), "a cat dog", [[0], [3, 4, 5]])
    assert "1 words have no row" in dropped.notes[0]
    assert [name.split(":", 2)[2] for name in dropped.ids] == ["0:a", "2:dog"]
    assert extract(in_pieces(), "我爱", [[0], [1]]).notes[0].code == "unspaced-script"


@pytest.mark.parametrize(("side", "kept"), [("right", ["a", "cat"]), ("left", ["dog"])])
def test_a_word_that_is_cut_has_no_row_and_the_others_keep_their_ids(gpt2, side, kept):
    tokenizer = in_pieces()
    whole = rs.extract(gpt2, ["a cat dog", "?!"], processor=tokenizer, pool="word")
    assert "1 texts have no row" in whole.notes[0]
    tokenizer.truncation_side = side
    cut = rs.extract(gpt2, ["a cat dog"], processor=tokenizer, pool="word", max_length=7 - (side == "left"))
    assert words_of(cut) == kept and set(cut.ids) < set(whole.ids)
    assert f"{3 - len(kept)} words lie wholly or partly beyond" in cut.notes[1]


def test_a_prompt_and_lower_case_move_the_tokens_but_not_the_ids(gpt2, monkeypatch):
    plain = rs.extract(gpt2, ["İa Cat"], processor=in_pieces(), pool="word")
    monkeypatch.setattr(pairing, "TextStyle", lambda: TextStyle(lower_case=True, prompt="Go "))
    styled = rs.extract(gpt2, ["İa Cat"], processor=in_pieces(), pool="word")
    assert styled.ids == plain.ids
    assert_same(styled, by_hand(gpt2, in_pieces(), ["go İa cat".lower()], [[[3, 4, 5], [7, 8, 9]]]))


def test_lists_of_words_are_taken_as_they_are(gpt2):
    texts = [["a cat", "."], ["a", "cat ."], ["a", "cat"]]
    features = rs.extract(gpt2, texts, processor=in_pieces(), pool="word")
    assert words_of(features) == ["a cat", ".", "a", "cat .", "a", "cat"]
    places = [[[0, 1, 2, 3, 4], [6]], [[0], [2, 3, 4, 5, 6]]]
    assert_same(features.take(slice(4)), by_hand(gpt2, in_pieces(), ["a cat ."] * 2, places))
    assert joined([["我们", "爱", "。"]]) == (["我们爱。"], {0: [(0, 2), (2, 3), (3, 4)]})


def test_words_of_other_texts_never_line_up(gpt2):
    english, other = (
        rs.extract(gpt2, texts, processor=tiny.tokenizer(), pool="word", ids=["s1", "s2"])
        for texts in (["a red cat sat", "the dog ran"], ["a red cat ran", "the dog sat"])
    )
    with pytest.raises(rs.InputError, match=r"no id in common.*only the words of the same texts"):
        rs.compare(english, other)


def test_the_command_resumes_a_run_of_words(saved, tmp_path, monkeypatch, cli):
    (tmp_path / "t.tsv").write_text("id\ttext\n" + "".join(f"s{n}\t{t}\n" for n, t in enumerate(TEXTS)))
    out, written, write = tmp_path / "words.safetensors", [], spool.Spool.write

    def write_once_stopping(self, rows, layers):
        written.append(len(rows))
        if len(written) == 3:
            raise KeyboardInterrupt
        write(self, rows, layers)

    options = {"pool": "word", "skip_first": True, "ids": [f"s{n}" for n in range(5)]}
    expected = rs.extract(saved("gpt2"), TEXTS, **options)
    monkeypatch.setattr(spool.Spool, "write", write_once_stopping)
    command = ["extract", saved("gpt2"), tmp_path / "t.tsv", "--column", "text", "-o", out]
    with pytest.raises(KeyboardInterrupt):
        extract_table(
            saved("gpt2"), tmp_path / "t.tsv", "text", out, pool="word", skip_first=True, batch_size=1
        )
    assert "Wrote 8 rows" in cli(*command, "--pool", "word", "--skip-first").out
    assert written == [3, 1, 1, 1]
    found = rs.load(out)
    assert (found.ids, found.groups) == (expected.ids, expected.groups)
    assert words_of(found) == ["cat", "a", "dog", "mat", "cat", "a", "dog", "tree"]
    assert_same(found, expected)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([[{"role": "user", "content": "a cat"}]], {}, "chat messages"),
        (tiny.images(2), {}, "inputs are image"),
        ({"input_ids": torch.ones(2, 3, dtype=int)}, {}, "inputs are tensors"),
        (["...", "?"], {}, "no word is left"),
        ([["a", " "]], {}, "Word 1 of row 0"),
        ([["a"], []], {}, "it is empty"),
        (["a", "cat"], {"ids": [1, 1]}, "these repeat: '1'"),
        (["a cat"], {"layers": "pooler"}, "not one vector for each token"),
        (["a cat"], {"processor": tf.ByT5Tokenizer()}, "does not say which characters"),
        (["a cat"], {"skip_first": True}, "skip_first has no effect"),
    ],
)
def test_what_has_no_words_is_refused(inputs, options, message):
    model, tokenizer = tiny.build("roberta")
    with pytest.raises(rs.InputError, match=message):
        rs.extract(model, inputs, **{"pool": "word", "processor": tokenizer, **options})


def test_virtual_tokens_are_not_taken_for_words():
    peft = pytest.importorskip("peft")
    model, tokenizer = tiny.build("gpt2")
    tuned = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(rs.InputError, match="4 positions for 2 tokens"):
        rs.extract(tuned, ["a cat"], processor=tokenizer, pool="word")
