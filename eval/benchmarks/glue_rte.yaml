format: 1
name: glue_rte
version: 1
domain: general
suite: general
kind: classify
metric: accuracy
fields: {text: sentence1, text_pair: sentence2}
dataset: nyu-mll/glue
config: rte
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: The RTE challenges 1, 2, 3 and 5, from Dagan, Glickman and Magnini, 2005. In GLUE by Wang et al., ICLR 2019.
