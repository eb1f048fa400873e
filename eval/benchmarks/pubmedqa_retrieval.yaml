format: 1
name: pubmedqa_retrieval
version: 1
domain: medical
kind: retrieve
metric: ndcg_at_10
train: ori_pqal.json
test_ids: test_ground_truth.json
download:
  url: https://raw.githubusercontent.com/pubmedqa/pubmedqa/1cbae8e92f72f20c8d3747cbb3bf5bc53554d997/data
  folder: benchmarks/pubmedqa
  sha256:
    ori_pqal.json: 8b3276be8942ebbd77f3ddcda12c1749bf0e490045a736fd8438ee40cf37a41d
    test_ground_truth.json: 939fe566f09017d13b1ca64d2ddfee0bc2374b366048152997669cccedc44d51
caveat: each question ranks the paragraphs of its split's abstracts, a task of sublang's own with no published scores.
licence: MIT.
citation: Jin, Dhingra, Liu, Cohen and Lu, EMNLP 2019.
