format: 1
name: policyqa_dev
version: 1
domain: legal
kind: qa
metric: f1
train: dev.json
test: test.json
download:
  url: https://raw.githubusercontent.com/wasiahmad/PolicyQA/775538bc6d932e9d0dd16975d4373659cf8964fe/data
  folder: benchmarks/policyqa
  sha256:
    dev.json: 5ced8cbe6617c132999a57b3ab910fc242501357fc99cbc5a1802f0a1b9ce4bf
    test.json: 92929068b7dffa1843f81d661f23da86a64f4a35ffae59fa8d78878277ab9a7f
caveat: trained on PolicyQA's dev file, so not comparable with published scores.
licence: MIT.
citation: Ahmad, Chi, Tian and Chang, Findings of EMNLP 2020.
