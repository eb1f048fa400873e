format: 1
name: glue_mnli
version: 1
domain: general
suite: general
kind: classify
metric: accuracy
fields: {text: premise, text_pair: hypothesis}
dataset: nyu-mll/glue
config: mnli
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation_matched
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: Williams, Nangia and Bowman, NAACL 2018. In GLUE by Wang et al., ICLR 2019.
