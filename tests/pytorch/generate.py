"""An ordinary script, which knows nothing of keyway."""

from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
prompt = tokenizer("A profiler should", return_tensors="pt")
tokens = model.generate(**prompt, max_new_tokens=8, min_new_tokens=8, do_sample=False)
print(tokenizer.decode(tokens[0]))
