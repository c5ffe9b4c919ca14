import pytest

from academy.errors import AcademyError
from academy.inference.text import Tokenizer
from tests.inference.support import TEMPLATE, save_tokenizer

END = 256
HELLO = [{"role": "user", "content": "{{ 1 + 1 }} é"}]


@pytest.fixture
def tokenizer(tmp_path):
    return Tokenizer(save_tokenizer(tmp_path))


@pytest.mark.parametrize("template", [TEMPLATE, [{"name": "default", "template": TEMPLATE}]])
def test_the_template_wraps_the_message_which_stays_text(tmp_path, template):
    tokenizer = Tokenizer(save_tokenizer(tmp_path, chat_template=template))
    expected = [*tokenizer.encode("u:{{ 1 + 1 }} é"), END, *tokenizer.encode("a:")]
    assert tokenizer.encode_chat(HELLO) == expected


def test_a_template_in_its_own_file_comes_first(tokenizer, tmp_path):
    (tmp_path / "chat_template.jinja").write_text("[{{ messages[0].role }}]\r\n", "utf-8-sig")
    assert tokenizer.encode_chat(HELLO) == tokenizer.encode("[user]")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template.*--raw"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% for", "template failed"),
        ("{{ messages.clear() }}", "unsafe"),
    ],
)
def test_a_template_that_cannot_be_used_says_why(tmp_path, template, message):
    with pytest.raises(AcademyError, match=message):
        Tokenizer(save_tokenizer(tmp_path, chat_template=template)).encode_chat(HELLO)


def test_a_character_is_streamed_when_it_is_whole(tokenizer):
    pieces = tokenizer.stream(tokenizer.encode("€€€"), tokenizer.encode("a€ 🙂"))
    assert [piece for piece in pieces if piece] == ["a", "€", " ", "🙂"]


def test_a_character_that_is_cut_off_still_shows(tokenizer):
    assert "".join(tokenizer.stream([], tokenizer.encode("a€")[:-1])) == "a\ufffd"


def test_stop_tokens_come_from_every_file_that_names_one(tokenizer, tmp_path):
    (tmp_path / "config.json").write_text('{"eos_token_id": 3}')
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [4, 5]}')
    assert tokenizer.stop_tokens == {END, 3, 4, 5}


def test_an_argument_that_was_not_utf_8_is_refused(tokenizer):
    with pytest.raises(AcademyError, match="not valid UTF-8"):
        tokenizer.encode("caf\udce9")


def test_a_damaged_tokenizer_is_named(tmp_path):
    (save_tokenizer(tmp_path) / "tokenizer.json").write_text('{"model": 3}')
    with pytest.raises(AcademyError, match=r"tokenizer\.json is not a tokenizer"):
        Tokenizer(tmp_path)
