format: 1
name: glue_qnli
version: 1
domain: general
suite: general
kind: classify
metric: accuracy
fields: {text: question, text_pair: sentence}
dataset: nyu-mll/glue
config: qnli
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: From SQuAD, by Rajpurkar, Zhang, Lopyrev and Liang, EMNLP 2016. In GLUE by Wang et al., ICLR 2019.
