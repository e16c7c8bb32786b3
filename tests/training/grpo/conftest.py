import huggingface_hub.constants
import pytest
import tokenizers
import torch
import transformers

from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.settings import Settings
from recov_env.policies.llm.decision import CHOICES
from recov_env.policies.llm.requests import Prompting
from recov_env.training.grpo.decisions import replayed

TEMPLATE = (
    "{% if tools %}Tools: {{ tools | map(attribute='function.name') | join(' ') }}\n{% endif %}"
    "{% for message in messages %}<start>{{ message.role }}\n{{ message.content }}"
    "{{ message.tool_calls | tojson if message.tool_calls else '' }}<end>{{ '\n' }}{% endfor %}"
    "{{ '<start>assistant\n' if add_generation_prompt else '' }}"
)


@pytest.fixture(autouse=True)
def _trl_is_quiet(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")


@pytest.fixture(scope="session")
def chat():
    return ChatConfig(Settings.of(tasks="workflows"))


@pytest.fixture(scope="session")
def tokenizer(chat):
    """A real byte-level BPE, fitted on one prompt, so that nothing is downloaded."""
    bytewise = tokenizers.ByteLevelBPETokenizer()
    texts = [
        each["content"] for each in Prompting("prompted").request(replayed(chat, 0, 0)).messages
    ]
    bytewise.train_from_iterator(
        [*texts, *CHOICES * 50], 1000, 1, show_progress=False, special_tokens=["<start>", "<end>"]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bytewise.to_str()),
        eos_token="<end>",
        pad_token="<end>",
        chat_template=TEMPLATE,
    )


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tokenizer):
    """The folder of a real Llama with random weights."""
    folder = tmp_path_factory.mktemp("tiny-model")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.2,
        max_position_embeddings=4096,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
