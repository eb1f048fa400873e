name: demo_classify
kind: classify
train: classify.train.jsonl
dev: classify.dev.jsonl
test: classify.test.jsonl
caveat: a tiny model-written, model-labelled sample. Its scores only show that the pipeline works.
