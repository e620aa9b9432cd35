"""Carries a model's reasoning to its next request. A signature goes back only with the text that it was made for."""

from typing import Any

from agent.llm.replies import Message

Block = dict[str, Any]


def settled(message: Message, *, room_for_one: bool) -> Message:
    """A reply as it is to be stored and sent back, whatever shape a gateway gave its reasoning."""
    message = dict(message)
    extras = dict(message.pop("provider_specific_fields", None) or {})
    copied_blocks = extras.pop("thinking_blocks", None)
    blocks = message.pop("thinking_blocks", None) or copied_blocks or []
    # OpenRouter reads these only at the top level.
    details = extras.pop("reasoning_details", None) or message.pop("reasoning_details", None) or []
    text = message.get("reasoning_content") or ""

    blocks = paired(blocks, text, kind="thinking", field="thinking")
    fits = not room_for_one or (len(blocks) == 1 and text.strip() in ("", text_of(blocks).strip()))
    if fits and any(map(is_signed, blocks)):
        message["thinking_blocks"] = blocks
    elif blocks:
        message["reasoning_content"] = text or text_of(blocks)
    if details:
        message["reasoning_details"] = paired(details, text, kind="reasoning.text", field="text")
    if extras := {
        key: value for key, value in extras.items() if value and key not in ("reasoning", "reasoning_content")
    }:
        message["provider_specific_fields"] = extras
    return message


def paired(blocks: list[Block], loose_text: str, *, kind: str, field: str) -> list[Block]:
    """Joins a signature that came by itself to its text, if there is no doubt which text that is.

    `loose_text` is reasoning that came outside any block. Blocks of another kind, such as encrypted ones, stay.
    """
    thoughts = [block for block in blocks if block.get("type", kind) == kind]
    bare = [block for block in thoughts if block.get("signature") and not block.get(field)]
    written = [block for block in thoughts if block.get(field)]
    others = [block for block in blocks if block not in thoughts]
    if any(block.get("signature") for block in written):
        return [block for block in blocks if block in written or block in others]
    text = "".join(block[field] for block in written) or ("" if others else loose_text)
    if not bare or not text:
        return [block for block in blocks if block in bare or block in written or block in others]
    # The first block gives the place in the reply, and the signature's block gives the signature's type.
    joined = {key: value for key, value in bare[0].items() if key not in ("signature", "text_offset", "index")}
    joined |= {key: value for key, value in (written or [{}])[0].items() if key in ("text_offset", "index")}
    joined |= {"type": kind, field: text}
    if len({block["signature"] for block in bare}) == 1:
        joined["signature"] = bare[0]["signature"]
    return [joined if block is thoughts[0] else block for block in blocks if block is thoughts[0] or block in others]


def is_signed(block: Block) -> bool:
    return bool(block.get("signature") or block.get("data"))


def text_of(blocks: list[Block]) -> str:
    return "".join(block.get("thinking") or "" for block in blocks)


def is_anthropic(block: Block) -> bool:
    """Gateways name a signature's type, if at all, in one of two fields."""
    return "anthropic" in (block.get("signature_type") or block.get("format") or "anthropic")


def has_anthropic_signature(message: Message) -> bool:
    blocks = [*message.get("thinking_blocks", []), *message.get("reasoning_details", [])]
    return any(is_signed(block) and is_anthropic(block) for block in blocks)


def without_anthropic_signatures(message: Message, *, as_text: bool) -> Message:
    """The thinking stays. Claude's own API takes no unsigned thinking block, so there it goes `as_text`."""
    message = dict(message)
    blocks = message.pop("thinking_blocks", [])
    if foreign := [block for block in blocks if not is_anthropic(block)]:
        message["thinking_blocks"] = foreign
    if details := message.get("reasoning_details"):
        message["reasoning_details"] = [
            {key: value for key, value in detail.items() if key != "signature" or not is_anthropic(detail)}
            for detail in details
            if not is_anthropic(detail) or detail.get("text") or detail.get("summary")
        ]
    thinking = message.pop("reasoning_content", "") or text_of(blocks)
    if thinking and as_text:
        message["content"] = f"<thinking>\n{thinking}\n</thinking>\n{message.get('content') or ''}".strip()
    elif thinking:
        message["reasoning_content"] = thinking
    return message
