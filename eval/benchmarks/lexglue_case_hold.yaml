format: 1
name: lexglue_case_hold
version: 1
domain: legal
suite: lexglue
kind: choice
metric: accuracy
fields: {question: context}
dataset: coastalcph/lex_glue
config: case_hold
revision: c23fdff1a6bf74e0e1a71cb86f1e781d37da888c
train: train
dev: validation
test: test
licence: CC BY 4.0 as redistributed; the makers' terms also apply.
citation: Zheng, Guha, Anderson, Henderson and Ho, ICAIL 2021. In LexGLUE by Chalkidis et al., ACL 2022.
