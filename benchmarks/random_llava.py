"""LLaVA-1.5-7B's architecture with random weights, for timing where the real weights cannot be had.

    python benchmarks/random_llava.py FOLDER [--tiny]

It has no end token, so every reply runs to the token limit. A word of a prompt is one token.
"""

from __future__ import annotations

import sys

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

VOCABULARY = 32_064
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>", "<image>"]
TEMPLATE = "USER: <image>\n{{ messages[0].content[1].text }} ASSISTANT:"
VISION = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
TEXT = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32}
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def processor() -> hf.LlavaProcessor:
    names = [*SPECIAL, *(f"w{number}" for number in range(len(SPECIAL), VOCABULARY))]
    words = Tokenizer(models.WordLevel({name: number for number, name in enumerate(names)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(SPECIAL)
    return hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": 336}, crop_size={"height": 336, "width": 336}),
        hf.TokenizersBackend(tokenizer_object=words, eos_token="</s>", pad_token="<pad>"),
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )


def main(folder: str, tiny: bool) -> None:
    vision, text = (TINY, TINY) if tiny else (VISION, TEXT)
    config = hf.LlavaConfig(
        vision_config={**vision, "model_type": "clip_vision_model", "image_size": 336, "patch_size": 14},
        text_config={**text, "model_type": "llama", "vocab_size": VOCABULARY, "eos_token_id": None},
        image_token_index=SPECIAL.index("<image>"),
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = hf.AutoModelForImageTextToText.from_config(config, dtype="float16")
    model.save_pretrained(folder, max_shard_size="5GB")
    processor().save_pretrained(folder)


if __name__ == "__main__":
    main(sys.argv[1], "--tiny" in sys.argv)
