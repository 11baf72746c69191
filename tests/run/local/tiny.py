"""Real architectures with a few random weights, saved as a user's model folder would be."""

from __future__ import annotations

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = "how many dots are there is a red blue square left right of the yes no one two three user assistant"
SPECIAL = ["<pad>", "<s>", "</s>", "<unk>", "<image>", "<video>", "<start>", "<end>"]
# transformers looks for "abcdef" in a tokenizer before it will match stop strings.
VOCABULARY = {token: number for number, token in enumerate([*SPECIAL, *WORDS.split(), "abcdef"])}
PAD, BOS, EOS, _, IMAGE, VIDEO, START, END = range(len(SPECIAL))
TEMPLATE = (
    "<s> {% for message in messages %}{{ message.role }} {% for part in message.content %}"
    "{{ '<start><image><end>' if part.type == 'image' else part.text }} {% endfor %}{% endfor %}assistant"
)
# With the usual small initial weights every prompt would get the same reply, and no test could fail.
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}
TOKENS = {"vocab_size": 40, "pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
TEXT = {**LAYERS, **TOKENS, "num_key_value_heads": 1, "max_position_embeddings": 512}
VISION = {**LAYERS, "image_size": 16, "patch_size": 4}
CLIP_TOKENS = {"patch_size": 4, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
SIZE = {"height": 16, "width": 16}


def tokenizer(**named):
    words = Tokenizer(models.WordLevel(VOCABULARY, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(SPECIAL)
    ends = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    return hf.TokenizersBackend(tokenizer_object=words, **ends, **named)


def _tiled(family, *video):
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
    parts = getattr(hf, f"{family}ImageProcessorPil")(**sizes), tokenizer(), *video
    processor = getattr(hf, f"{family}Processor")(*parts, image_seq_len=4, chat_template=TEMPLATE)
    config = getattr(hf, f"{family}Config")(
        vision_config=VISION, text_config=TEXT, image_token_id=IMAGE, pad_token_id=PAD, initializer_range=0.3
    )
    return getattr(hf, f"{family}ForConditionalGeneration")(config), processor


def idefics3():
    return _tiled("Idefics3")


def smolvlm():
    return _tiled("SmolVLM", hf.SmolVLMVideoProcessor())


def llava(**text):
    images = hf.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=SIZE)
    processor = hf.LlavaProcessor(images, tokenizer(), **CLIP_TOKENS, chat_template=TEMPLATE)
    config = hf.LlavaConfig(
        vision_config={**VISION, "model_type": "clip_vision_model"},
        text_config={**TEXT, "model_type": "llama", **text},
        image_token_index=IMAGE,
    )
    return hf.LlavaForConditionalGeneration(config), processor


def sliding_window():
    return llava(model_type="mistral", sliding_window=12)


def llava_next():
    grids = {"image_grid_pinpoints": [[16, 32], [32, 32]]}
    plain, _ = llava(model_type="qwen2")
    parts = {"vision_config": plain.config.vision_config, "text_config": plain.config.text_config}
    images = hf.LlavaNextImageProcessorPil(size={"shortest_edge": 16}, crop_size=SIZE, **grids)
    model = hf.LlavaNextForConditionalGeneration(
        hf.LlavaNextConfig(**parts, **grids, image_token_index=IMAGE)
    )
    return model, hf.LlavaNextProcessor(images, tokenizer(), **CLIP_TOKENS, chat_template=TEMPLATE)


def _qwen(family, vision):
    images = hf.Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": 64, "longest_edge": 1024})
    named = {"image_token": "<image>", "video_token": "<video>"}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = getattr(hf, f"{family}Config")(
        vision_config={"depth": 2, "num_heads": 2, "hidden_size": 32, "patch_size": 4, **vision},
        text_config={**TEXT, "rope_parameters": rope},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=START,
        vision_end_token_id=END,
    )
    model = getattr(hf, f"{family}ForConditionalGeneration")(config)
    # As the published models have it.
    model.generation_config.update(do_sample=True, temperature=0.1, repetition_penalty=1.3)
    parts = images, tokenizer(extra_special_tokens=named), hf.Qwen2VLVideoProcessor()
    return model, getattr(hf, f"{family}Processor")(*parts, chat_template=TEMPLATE)


def qwen2_vl():
    return _qwen("Qwen2VL", {"embed_dim": 32, "initializer_range": 0.3})


def qwen2_5_vl():
    vision = {"intermediate_size": 32, "out_hidden_size": 32, "window_size": 16, "fullatt_block_indexes": [1]}
    return _qwen("Qwen2_5_VL", {**vision, "initializer_range": 0.3})


def blip():
    text = {**LAYERS, **TOKENS, "sep_token_id": EOS}
    config = hf.BlipConfig(vision_config=VISION, text_config=text, initializer_range=0.3)
    return hf.BlipForQuestionAnswering(config), hf.BlipProcessor(
        hf.BlipImageProcessorPil(size=SIZE), tokenizer()
    )


def _bridge(text):
    qformer = {**LAYERS, "vocab_size": 40}
    parts = {"vision_config": VISION, "qformer_config": qformer, "text_config": {**TOKENS, **text}}
    return {**parts, "num_query_tokens": 4, "image_token_index": IMAGE, "initializer_range": 0.3}


def blip2(text=None):
    opt = {**LAYERS, "model_type": "opt", "ffn_dim": 32, "word_embed_proj_dim": 32, "init_std": 0.3}
    processor = hf.Blip2Processor(hf.BlipImageProcessorPil(size=SIZE), tokenizer(), num_query_tokens=4)
    return hf.Blip2ForConditionalGeneration(hf.Blip2Config(**_bridge(text or opt))), processor


def blip2_t5():
    sizes = {"d_model": 32, "d_ff": 32, "d_kv": 16, "num_layers": 2, "num_heads": 2}
    return blip2({**sizes, "model_type": "t5", "decoder_start_token_id": PAD, "initializer_factor": 3.0})


def instructblip():
    images = hf.BlipImageProcessorPil(size=SIZE)
    processor = hf.InstructBlipProcessor(images, tokenizer(), tokenizer(), num_query_tokens=4)
    config = hf.InstructBlipConfig(**_bridge({**TEXT, "model_type": "llama"}))
    return hf.InstructBlipForConditionalGeneration(config), processor


BUILDERS = {
    build.__name__: build
    for build in (
        idefics3,
        smolvlm,
        llava,
        llava_next,
        sliding_window,
        qwen2_vl,
        qwen2_5_vl,
        blip,
        blip2,
        blip2_t5,
        instructblip,
    )
}


def save(architecture, folder):
    """Build one of `BUILDERS` into `folder`, the same every time, and return the folder's name."""
    torch.manual_seed(0)
    model, processor = BUILDERS[architecture]()
    if architecture == "blip2":  # OPT ties its output to its input, and would repeat one token for ever.
        for layer in model.language_model.model.decoder.layers:
            torch.nn.init.normal_(layer.self_attn.out_proj.weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def loaded(name):
    """A model and its processor, as a user would load them."""
    architecture = hf.AutoConfig.from_pretrained(name).architectures[0]
    images = hf.AutoImageProcessor.from_pretrained(name, backend="pil")
    processor = hf.AutoProcessor.from_pretrained(name, image_processor=images)
    return getattr(hf, architecture).from_pretrained(name, dtype="float32"), processor
