name: demo_ner
kind: ner
train: ner.train.conll
dev: ner.dev.conll
test: ner.test.conll
caveat: a tiny model-written, model-labelled sample. Its scores only show that the pipeline works.
