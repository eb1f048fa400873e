name: demo_qa
kind: qa
train: qa.train.jsonl
dev: qa.dev.jsonl
test: qa.test.jsonl
caveat: a tiny model-written, model-labelled sample. Its scores only show that the pipeline works.
