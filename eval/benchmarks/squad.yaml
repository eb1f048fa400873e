format: 1
name: squad
version: 1
domain: general
suite: general
kind: qa
metric: f1
fields: {group: title}
dataset: rajpurkar/squad
revision: 7b6d24c440a36b6815f21b70d25016731768db1f
train: train
test: validation
caveat: scored on SQuAD's validation split, with a tenth of training as dev.
licence: CC BY-SA 4.0.
citation: Rajpurkar, Zhang, Lopyrev and Liang, EMNLP 2016.
