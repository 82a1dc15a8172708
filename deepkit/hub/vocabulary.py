"""Making a tokenizer from the files that a model comes with, old or new."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from deepkit.hub.extra import library
from deepkit.hub.settings import Settings
from deepkit.hub.source import Source
from deepkit.hub.tokenizer import Tokenizer

_MARKS = {
    "bert": {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")},
    "gpt2": {f"{role}_token": "<|endoftext|>" for role in ("unk", "bos", "eos")},
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) not in (Exception, TypeError, OverflowError):  # those of the library
            raise
        raise ValueError(
            f"The tokenizer's files in {source.folder} are damaged ({error}). Get them again."
        ) from None


def read_tokenizer(source: Source, family: str) -> Tokenizer | None:
    """Return None if the model comes without one."""
    kind = "gpt2" if family == "gpt2" else "bert"
    options = source.settings("tokenizer_config.json")
    with _reading(source):
        if (definition := source.text("tokenizer.json")) is not None:
            inner = library("tokenizers").Tokenizer.from_str(definition)
        elif (inner := _from_vocabulary(source, options, kind)) is None:
            return None
        _apply(options, inner)
        marks = _marks(options, kind)
        padding = inner.token_to_id(marks.get("pad_token") or marks["eos_token"])
        return Tokenizer(inner.to_str(), padding or 0, has_types=family == "bert")


def _marks(options: Settings, kind: str) -> dict[str, str]:
    found = {}
    for role in ("pad_token", *_MARKS[kind]):
        given = options.get(role, _MARKS[kind].get(role), (str, dict))
        if given is not None:
            found[role] = given if isinstance(given, str) else options.part(role).get("content")
    return found


def _apply(options: Settings, inner: Any) -> None:
    """As in transformers, tokenizer_config.json has the last word."""
    options.insist({"add_bos_token": False, "add_eos_token": False, "split_special_tokens": False})
    inner.no_padding()
    inner.no_truncation()
    for part, attribute, key in [
        (inner.normalizer, "lowercase", "do_lower_case"),
        (inner.normalizer, "strip_accents", "strip_accents"),
        (inner.normalizer, "handle_chinese_chars", "tokenize_chinese_chars"),
        (inner.pre_tokenizer, "add_prefix_space", "add_prefix_space"),
    ]:
        if options.get(key) is not None and hasattr(part, attribute):
            setattr(part, attribute, options.flag(key, False))


def _from_vocabulary(source: Source, options: Settings, kind: str) -> Any:
    """Before tokenizer.json, the files held only words, and the class knew the rest."""
    if source.find("vocab.json" if kind == "gpt2" else "vocab.txt") is None:
        return None
    stems = ["GPT2"] if kind == "gpt2" else ["Bert", "DistilBert"]
    known = [f"{stem}Tokenizer{end}" for stem in stems for end in ("", "Fast")]
    options.choice("tokenizer_class", known[0], known)
    options.values = source.settings("special_tokens_map.json").values | options.values
    marks = _marks(options, kind)
    inner = _byte_pairs(source) if kind == "gpt2" else _word_pieces(source, options, marks)

    listed = options.part("added_tokens_decoder")
    added = {int(n): listed.part(n) for n in listed.values if n.isdecimal()}
    older = source.settings("added_tokens.json")
    for word in older.values:
        added.setdefault(older.size(word, least=0), Settings({"content": word}, older.origin))
    for number, token in sorted(added.items()):
        flags = {flag: token.flag(flag, False) for flag in _FLAGS if flag in token.values}
        inner.add_tokens([library("tokenizers").AddedToken(token.get("content"), **flags)])
        if inner.token_to_id(token.get("content")) != number:
            raise ValueError(f"{token.origin} numbers a token {number}, unlike the vocabulary.")
    more = [x for x in options.get("additional_special_tokens", [], list) if isinstance(x, str)]
    inner.add_special_tokens([*marks.values(), *more])
    return inner


def _lines(source: Source, file: str) -> list[str]:
    if (text := source.text(file)) is None:
        raise FileNotFoundError(f"The tokenizer of {source.name} lacks {file}. {source.advice}")
    return re.split(r"\r\n?|\n", text.rstrip("\r\n"))  # `splitlines` would cut some tokens in two


def _word_pieces(source: Source, options: Settings, marks: dict[str, str]) -> Any:
    tokenizers, path = library("tokenizers"), source.folder / "vocab.txt"
    words = {word.rstrip(" \t"): n for n, word in enumerate(_lines(source, path.name))}
    for mark in sorted({marks[f"{role}_token"] for role in ("unk", "cls", "sep")} - words.keys()):
        raise ValueError(f"{path} lacks the token {mark}. Get it again.")
    if options.get("do_lower_case") is None and "The" in words:
        raise ValueError(
            f"{path} has capitals, but there is no tokenizer_config.json to say so with "
            f'`"do_lower_case": false`. {source.advice}'
        )
    inner = tokenizers.Tokenizer(tokenizers.models.WordPiece(words, unk_token=marks["unk_token"]))
    inner.normalizer = tokenizers.normalizers.BertNormalizer()
    inner.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    ends = [(marks[role], words[marks[role]]) for role in ("sep_token", "cls_token")]
    inner.post_processor = tokenizers.processors.BertProcessing(*ends)
    inner.decoder = tokenizers.decoders.WordPiece()
    return inner


def _byte_pairs(source: Source) -> Any:
    tokenizers, lines = library("tokenizers"), _lines(source, "merges.txt")
    merges = [tuple(x.split()) for x in lines if x.strip() and not x.startswith("#version")]
    words = source.settings("vocab.json").values
    # Merges make all longer tokens, but for marks such as <|endoftext|> and a few fillers.
    made = {*map("".join, merges)}
    unmade = sum(len(word) > 1 and word[0] != "<" and word not in made for word in words)
    if unmade > len(words) // 100 or any(len(pair) != 2 for pair in merges):
        raise ValueError(f"{source.folder / 'merges.txt'} is damaged or cut off. Get it again.")
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(words, merges))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    return inner
