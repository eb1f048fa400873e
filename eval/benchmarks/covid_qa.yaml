format: 1
name: covid_qa
version: 1
domain: medical
kind: qa
metric: f1
train: 200423_covidQA.json
test_share: 0.2
download:
  url: https://raw.githubusercontent.com/deepset-ai/COVID-QA/fb2eb5e249618457e5359806601086c635c8eb8f/data/question-answering
  folder: benchmarks/covid_qa
  sha256:
    200423_covidQA.json: ab310b4e39f726e087c8fa3d1787c73771dacddc584977204ebe3cc889ee1264
licence: Apache-2.0.
citation: Möller, Reina, Jayakumar and Pietsch, NLP-COVID 2020. The release of 23 April 2020.
