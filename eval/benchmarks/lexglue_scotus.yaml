format: 1
name: lexglue_scotus
version: 1
domain: legal
suite: lexglue
kind: classify
metric: micro_f1
dataset: coastalcph/lex_glue
config: scotus
revision: c23fdff1a6bf74e0e1a71cb86f1e781d37da888c
train: train
dev: validation
test: test
unseen_labels: score
licence: CC BY 4.0 as redistributed; the makers' terms also apply.
citation: Spaeth et al., the Supreme Court Database, 2020. In LexGLUE by Chalkidis et al., ACL 2022.
