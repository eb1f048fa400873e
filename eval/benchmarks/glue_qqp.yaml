format: 1
name: glue_qqp
version: 1
domain: general
suite: general
kind: classify
metric: f1
positive: duplicate
fields: {text: question1, text_pair: question2}
dataset: nyu-mll/glue
config: qqp
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: Quora, 2017. In GLUE by Wang et al., ICLR 2019.
