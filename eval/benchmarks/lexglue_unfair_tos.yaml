format: 1
name: lexglue_unfair_tos
version: 1
domain: legal
suite: lexglue
kind: classify
metric: micro_f1
multilabel: true
no_label: true
dataset: coastalcph/lex_glue
config: unfair_tos
revision: c23fdff1a6bf74e0e1a71cb86f1e781d37da888c
train: train
dev: validation
test: test
unseen_labels: score
licence: CC BY 4.0 as redistributed; the makers' terms also apply.
citation: Lippi et al., Artif Intell Law 2019. In LexGLUE by Chalkidis et al., ACL 2022.
