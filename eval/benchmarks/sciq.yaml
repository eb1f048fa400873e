format: 1
name: sciq
version: 1
domain: scientific
kind: choice
metric: accuracy
fields:
  context: support
  choices: [correct_answer, distractor1, distractor2, distractor3]
  answer: correct_answer
dataset: allenai/sciq
revision: 2c94ad3e1aafab77146f384e23536f97a4849815
train: train
dev: validation
test: test
caveat: read with the supporting passage, where a question has one.
licence: CC BY-NC 3.0.
citation: Welbl, Liu and Gardner, W-NUT 2017.
