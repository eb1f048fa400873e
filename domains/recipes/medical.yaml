format: 1
# Estimated, not measured: 20 GB to download, 41 GB of disk, and 2.6 hours on one H100 (1.8 to pretrain, 0.8 to
# fine-tune). README.md, beside this file, has the arithmetic.
description: ModernBERT-base on 2.6B tokens of PubMed abstracts and PubMed Central articles. Needs GPUs.
domain: medical
model: answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8
corpus:
  sources:
    - dataset: common-pile/pubmed_filtered
      revision: c156f0569a92d8f2edc33cebe1f72f7d3e1cae84
      max_documents: 250_000
      weight: 50
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: MedRAG/pubmed
      revision: 33da3593d5756bc04c8909f170003c0b14197957
      # Three in every ten of the first 800 files, which run from old to new. Newer abstracts have inline tags, and
      # the makers' reader leaves those half cut.
      data_files: chunk/pubmed23n0[0-7]?[258].jsonl
      text_field: [title, content]
      id_field: PMID
      weight: 50
      licence: None is declared. The abstracts are PubMed's, and their publishers or authors may hold copyright.
      citation: PubMed, US National Library of Medicine; MedRAG, Xiong et al., 2024.
  # No star_pagination: it would take the allele out of `CYP2C19 *2`.
  clean:
    markdown: true
    hyphenation: true
    references: true
    copyright: true
    page_furniture: true
    whitespace: true
    min_characters: 100
  heldout: 0.001
pretrain:
  steps: 10_000
  batch_tokens: 262_144
  max_length: 1024
  mask_rate: 0.3  # as in ModernBERT's own pretraining
  learning_rate: 2.0e-4
  zero_stage: 2
  heldout_tokens: 1_000_000
  heldout_every: 500
# `medical-distilled` goes on with a phase of `objective: distil`, which makes a small, fast student of this model.
benchmarks: [ncbi_disease, bc5cdr, pubmedqa, covid_qa, chemprot, hoc]
finetune: {seeds: 5, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
