"""GRPO on live episodes, in a TRL script of your own. `recov grpo --tools` does this and more.

python examples/trl/train.py ibm-granite/granite-4.0-350m 100
"""

import sys

from peft import LoraConfig
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from recov_env.integrations.trl import add_call_parser, trainer_arguments

model, steps = sys.argv[1], int(sys.argv[2])
config = GRPOConfig(
    "runs/trl",
    max_steps=steps,
    num_generations=4,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=4,
    max_completion_length=256,
    bf16=False,
    logging_steps=1,
    report_to="none",
)
trainer = GRPOTrainer(
    model,
    args=config,
    processing_class=add_call_parser(AutoTokenizer.from_pretrained(model)),
    peft_config=LoraConfig(target_modules="all-linear"),
    **trainer_arguments("operations-easy", count=steps),
)
trainer.train()
