format: 1
name: lexglue_ledgar
version: 1
domain: legal
suite: lexglue
kind: classify
metric: micro_f1
dataset: coastalcph/lex_glue
config: ledgar
revision: c23fdff1a6bf74e0e1a71cb86f1e781d37da888c
train: train
dev: validation
test: test
unseen_labels: score
licence: CC BY 4.0 as redistributed; the makers' terms also apply.
citation: Tuggener, von Däniken, Peetz and Cieliebak, LREC 2020. In LexGLUE by Chalkidis et al., ACL 2022.
