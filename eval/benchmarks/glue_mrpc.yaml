format: 1
name: glue_mrpc
version: 1
domain: general
suite: general
kind: classify
metric: f1
positive: equivalent
fields: {text: sentence1, text_pair: sentence2}
dataset: nyu-mll/glue
config: mrpc
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
train: train
test: validation
caveat: scored on GLUE's validation split, with a tenth of training as dev.
licence: Each of GLUE's tasks keeps its makers' terms.
citation: Dolan and Brockett, IWP 2005. In GLUE by Wang et al., ICLR 2019.
