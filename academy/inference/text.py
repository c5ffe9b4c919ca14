"""From text to tokens and back, with the model's own tokenizer and chat template."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from academy.course.files import read_bytes
from academy.errors import AcademyError
from academy.inference.checkpoint import require_package
from academy.inference.config import read_json

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"
#: Enough earlier tokens for a tokenizer to tell whether the next one begins with a space.
_LOOK_BACK = 8


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder, path = folder, folder / "tokenizer.json"
        tokenizers = require_package("tokenizers")
        description = read_json(path) | {"truncation": None, "padding": None}
        try:
            loaded = tokenizers.Tokenizer.from_str(json.dumps(description))
            # Release 1 added this step. Where transformers is installed, it holds an earlier one.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # Before release 1, the library raises nothing more specific.
            raise AcademyError(f"{path} is not a tokenizer: {error}.") from error
        self._settings = self._read("tokenizer_config.json")
        self._special = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in self._settings.items()
            if name.endswith("_token")
        }

    @property
    def stop_tokens(self) -> frozenset[int]:
        """Models name them in any of three files, as one or as a list."""
        named = [self._tokenizer.token_to_id(str(self._special.get("eos_token")))]
        for file in ("config.json", "generation_config.json"):
            value = self._read(file).get("eos_token_id")
            named += value if isinstance(value, list) else [value]
        return frozenset(token for token in named if isinstance(token, int))

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise AcademyError("The prompt is not valid UTF-8.") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The conversation, up to where the assistant's next message begins."""
        # Sandboxed, because the template came with the model. The rest is as in transformers.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda x, **how: json.dumps(x, ensure_ascii=False, **how)
        try:
            text = environment.from_string(self._template()).render(
                messages=messages,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.now().strftime,
                **self._special,
            )
        except (TemplateError, TypeError) as error:
            raise AcademyError(f"The model's chat template failed: {error}") from error
        return self.encode(text, add_special_tokens=False)

    def stream(self, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text of `tokens` as they come. A character that spans several waits for all."""
        seen = list(prompt[-_LOOK_BACK:])
        text = self._tokenizer.decode(seen)
        shown = len(text)
        for token in tokens:
            seen.append(token)
            text = self._tokenizer.decode(seen)
            if not text.endswith(_UNFINISHED):
                yield text[shown:]
                shown = len(text)
        yield text[shown:]

    def _template(self) -> str:
        if (path := self._folder / "chat_template.jinja").exists():
            return read_bytes(path).decode("utf-8-sig", errors="replace")
        template = self._settings.get("chat_template")
        if isinstance(template, list):
            named = {each.get("name"): each for each in template if isinstance(each, dict)}
            template = named.get("default", {}).get("template")
        if not isinstance(template, str):
            raise AcademyError(
                "This model has no chat template. `academy generate --raw` continues plain text."
            )
        return template

    def _read(self, name: str) -> dict[str, Any]:
        return read_json(self._folder / name) if (self._folder / name).exists() else {}


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
