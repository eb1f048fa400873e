format: 1
name: glue_sst2
version: 1
domain: general
suite: general
kind: classify
metric: accuracy
fields: {text: sentence}
dataset: nyu-mll/glue
config: sst2
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: Socher et al., EMNLP 2013. In GLUE by Wang et al., ICLR 2019.
