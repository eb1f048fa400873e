format: 1
name: openbookqa
version: 1
domain: scientific
kind: choice
metric: accuracy
train: OpenBookQA-V1-Sep2018.zip/OpenBookQA-V1-Sep2018/Data/Main/train.jsonl
dev: OpenBookQA-V1-Sep2018.zip/OpenBookQA-V1-Sep2018/Data/Main/dev.jsonl
test: OpenBookQA-V1-Sep2018.zip/OpenBookQA-V1-Sep2018/Data/Main/test.jsonl
# A third party's copy, with the checksum that others record for the authors' archive.
download:
  url: https://raw.githubusercontent.com/Lazaraaus/CS497_FinalProj_QA/d485d6cd13c5f942e6b8607de03eeac1078eb43b/data
  folder: benchmarks/openbookqa
  sha256:
    OpenBookQA-V1-Sep2018.zip: 82368cf05df2e3b309c17d162e10b888b4d768fad6e171e0a041954c8553be46
caveat: elementary-school science, answered without the book of facts.
licence: Not stated in the archive; the authors' code is Apache-2.0.
citation: Mihaylov, Clark, Khot and Sabharwal, EMNLP 2018.
