"""Fine-tunes distilgpt2 for a few steps with Hugging Face's Trainer."""

import tempfile

import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (12, 16))]
arguments = TrainingArguments(
    tempfile.gettempdir(),
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=3,
    per_device_train_batch_size=2,
    optim="sgd",
    learning_rate=0.01,
    save_strategy="no",
    report_to=[],
)
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
trainer = Trainer(model, arguments, train_dataset=rows)
loss = trainer.train().training_loss
if trainer.is_world_process_zero():
    print(f"\nresult: {loss:.6f}")
