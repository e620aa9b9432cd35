import base64
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.masking import Masker
from agent.sandbox import CommandResult, Output, observe, observe_output, observe_text
from agent.sandbox.guest.logs import EDGE, excerpt

PLAIN = Masker({})
PIECES = [b"\n", b"\r", b"\x1b[31m", b"\x1b[2A", b"\x1b", b"\b", b"\0", b"\xff", "😀".encode(), b"error: 1\n", b"word "]
outputs = st.lists(
    st.tuples(st.sampled_from(PIECES) | st.binary(max_size=30), st.sampled_from([1, 1, 3, 400, 12_000])), max_size=6
).map(lambda runs: b"".join(piece * times for piece, times in runs))


def shown(data, mask=PLAIN, limit=10_000):
    return observe_output(Output(tuple(excerpt(io.BytesIO(data))), len(data), "/out/1.log"), mask, limit)


def unlike_lines(count):
    return [f"{'ab'[number % 2]} line {number} of the log" for number in range(count)]


@given(outputs, st.sampled_from([200, 1000, 10_000]))
def test_any_output_becomes_bounded_plain_text(data, limit):
    text = shown(data, limit=limit)
    assert len(text.encode()) <= limit
    assert not re.search("[\0\r\b\x1b]", text)


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters="\n\t")))
def test_short_plain_text_is_untouched(text):
    assert observe_text(text, PLAIN) == text.removesuffix("\n")


@given(st.integers(600, 3000), st.floats(0, 1), st.sampled_from([2000, 10_000]))
def test_long_output_keeps_both_ends_and_a_failure_wherever_it_is(count, where, limit):
    lines = unlike_lines(count)
    lines.insert(int(where * count), "E   assert 1 == 2")
    text = shown("\n".join(lines).encode(), limit=limit)
    kept = [line for line in text.split("\n") if not line.startswith("[…")]
    assert (kept[0], kept[-1]) == (lines[0], lines[-1]) and "E   assert 1 == 2" in kept
    assert kept == [line for line in lines if line in set(kept)]
    share = 0.4 if len("\n".join(lines)) > 1.5 * limit else 1
    assert len(text.encode()) <= limit * share and "full text: /out/1.log" in text


def test_ten_kilobytes_arrive_whole():
    assert shown(b"same\n" * 2000) == ("same\n" * 2000).strip()
    assert "[… 1,997 similar lines]" in shown(b"same\n" * 2001)


def test_a_rare_failure_outranks_a_common_warning():
    noise = [f"{line}: retried after a failure" for line in unlike_lines(30_000)]
    assert "KeyError: 'total'" in shown("\n".join([*noise, "KeyError: 'total'", *noise]).encode())


def test_numbered_failures_are_not_folded():
    failures = [f"FAILED test_{number}" for number in range(20)]
    assert "\n".join(failures) in shown("\n".join([*unlike_lines(900), *failures]).encode())


@pytest.mark.parametrize("secret", ["QZXJ-KVWQ-ZZJX-QKVW", "QZXJKVWQ\nQZXJ FAIL KVWQ\nZZJXQKVW"])
@pytest.mark.parametrize("filler", [b".", b"\x1b[m", b".\n"], ids=["one line", "colour", "lines"])
def test_no_part_of_a_secret_survives_any_cut(secret, filler):
    def padding(size):
        return b"." * (size % len(filler)) + filler * (size // len(filler))

    mask = Masker({"KEY": secret})
    for spelling in (secret.encode(), base64.b64encode(secret.encode())):
        fragments = {spelling[start : start + 4].decode() for start in range(len(spelling) - 3)} - {" FAI", "AIL "}
        for split in (5, len(spelling) - 5):
            at_guests_cuts = padding(EDGE - split) + spelling + padding(9000) + spelling + padding(EDGE - split)
            assert not [part for part in fragments if part in shown(at_guests_cuts, mask)]
        text = shown((spelling + filler) * 3000, mask, limit=1000)
        assert "[secret:KEY]" in text and not [part for part in fragments if part in text]


@pytest.mark.parametrize(
    ("raw", "seen"),
    [
        ("a\r\nb\r\n", "a\nb"),
        ("10%\r100%\r\n", "100%"),
        ("old\x1b[2K\x1b[1Gnew", "new"),
        ("keep\none 1\ntwo 1\n\x1b[2Aone 2\ntwo 2\n", "keep\none 2\ntwo 2"),
        ("work |\b/\b-\bdone", "work done"),
        ("\x1b]0;title\x07\x1b(B\x1b[1;31mred\x1b[m", "red"),
        ("a\0b\ud800", "a\ufffdb\ufffd"),
    ],
)
def test_terminal_noise_is_stripped(raw, seen):
    assert observe_text(raw, PLAIN) == seen


def test_colour_does_not_hide_a_secret():
    assert observe_text("hunter\x1b[31m22\x1b[0m", Masker({"KEY": "hunter22"})) == "[secret:KEY]"


def test_fields_come_before_the_text():
    assert observe(CommandResult(1, Output((b"exit_code: 0\n",))), PLAIN) == "exit_code: 1\nexit_code: 0"
