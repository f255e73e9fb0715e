"""Tiny random Hugging Face models, with tokenisers like those of the real families."""

import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from pipeline.base.files import read_json
from pipeline.coref.annotator import SHIPPED_FOLDER
from pipeline.project.template import more_entries

SIZE, CONTEXT = 330, 160
TEXT = " Zo\u00eb didn\u2019t go.\n\n\u201cWhy?\u201d  \u6771\u4eac \U0001f600 cafe\u0301"
TEXT += "\r\n<|end|> 1984."
PLAIN = "the ferry left at dawn and the miller stayed"
_SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_SHAPE |= {"intermediate_size": 24, "max_position_embeddings": CONTEXT}
CONFIGS = {
    "gpt2": lambda **own: transformers.GPT2Config(
        n_embd=16, n_layer=2, n_head=2, n_positions=CONTEXT, **own
    ),
    "pythia": lambda **own: transformers.GPTNeoXConfig(**_SHAPE, **own),
    "smollm2": lambda **own: transformers.LlamaConfig(**_SHAPE, **own),
    # It scales its logits after the output layer.
    "granite": lambda **own: transformers.GraniteConfig(logits_scaling=3.0, **_SHAPE, **own),
}


def make_tokenizer(family):
    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Digits(individual_digits=True)] * (family == "smollm2")
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False))
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.Sequence(steps),
        decoders.ByteLevel(),
    )
    if family == "pythia":
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.post_processor = processors.ByteLevel(trim_offsets=True)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE - 5,
        initial_alphabet=alphabet,
        special_tokens=["<|end|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT, PLAIN, 'so ." ' * 9, " he she it they" * 2] * 3, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|end|>", eos_token="<|end|>"
    )


def save_causal(family, folder):
    torch.manual_seed(0)
    own = {"vocab_size": SIZE, "initializer_range": 0.4, "bos_token_id": 0, "eos_token_id": 0}
    transformers.AutoModelForCausalLM.from_config(CONFIGS[family](**own)).save_pretrained(folder)
    make_tokenizer(family).save_pretrained(folder)
    return folder


def save_builtin_encoder(root):
    """Random, under the name and in the shape that the shipped resolvers expect."""
    encoder = read_json(SHIPPED_FOLDER / "litbank/resolver.json")["settings"]["encoder"]
    shape = {"num_hidden_layers": max(encoder["layers"]), "max_position_embeddings": 512}
    return save_encoder(root / encoder["name"], hidden_size=768, **shape)


def save_encoder(folder, **shape):
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=SIZE, **_SHAPE | {"hidden_size": 32} | shape)
    encoder = transformers.BertModel(config)
    encoder.embeddings.position_embeddings.weight.data *= 0.1  # so that a word is known anywhere
    encoder.save_pretrained(folder)
    tokenizer = make_tokenizer("gpt2")
    tokenizer.cls_token = tokenizer.sep_token = "<|end|>"
    tokenizer.save_pretrained(folder)
    return folder


def resolver_entry(encoder, epochs=8):
    """For `resolvers` in params.yaml, with passages so short that a story has two."""
    entry = more_entries()["resolvers"]["resolver"]
    entry["encoder"] = {"name": str(encoder), "layers": [1, 2], "window": 48}
    entry["model"] |= {"word_size": 48, "span_size": 24, "pair_size": 20, "longest_mention": 4}
    entry["model"] |= {"spans_per_word": 0.4, "passage": 16, "memory": 12, "input_dropout": 0.0}
    entry["train"] |= {"epochs": epochs, "learning_rate": 0.005}
    return entry
