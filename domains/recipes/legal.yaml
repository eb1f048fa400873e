format: 1
# Estimated, not measured: 8 GB to download, 32 GB of disk, and 3.5 hours on one H100 (1.8 to pretrain, 1.7 to
# fine-tune). README.md, beside this file, has the arithmetic.
description: ModernBERT-base on 2.6B tokens of US case law, regulations, filings and contracts. Needs GPUs.
domain: legal
model: answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8
corpus:
  sources:
    - dataset: common-pile/caselaw_access_project_filtered
      revision: 50e1961a5ed8fdddcee64c9e66e1338de8953b63
      max_documents: 600_000
      weight: 50
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: common-pile/regulations_filtered
      revision: 3327364490dfc7929009226ad667eceb2441d93a
      max_documents: 100_000
      weight: 23
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: eloukas/edgar-corpus
      revision: 7e90f0f342569b35213445f809cfaf3b91f9964f
      # Annual reports. Years apart, since a company repeats itself, and later than those that e_ner speaks of.
      data_files: 201[468]/train.jsonl
      # The items that are prose, without the financial statements and the list of exhibits.
      text_field: [section_1, section_1A, section_2, section_3, section_5, section_7, section_9A, section_10, section_13]
      id_field: filename
      weight: 25
      licence: Apache 2.0. The reports are public filings with the SEC.
      citation: EDGAR-CORPUS; Loukas et al., 2021.
    # Each line of these contracts is a document. The rest are small, and their weights repeat them several times.
    - dataset: theatticusproject/maud
      revision: 37d5c3b95d18dcd8404cc5ce3fd5069be062392f
      data_files: MAUD_v1/contracts/*.txt
      weight: 1.4
      licence: CC BY 4.0.
      citation: MAUD; The Atticus Project, 2023.
    - dataset: theatticusproject/cuad
      revision: a3c393f5d103fd0c516374e4fdff676c8176dcb1
      data_files: CUAD_v1/full_contract_txt/*/*.txt
      weight: 0.4
      licence: CC BY 4.0.
      citation: CUAD; Hendrycks et al., 2021.
    # Terms of service and privacy policies: the training splits' text, without its labels.
    - {benchmark: unfair_tos, weight: 0.1}
    - {benchmark: policyqa, weight: 0.1}
  # No latex, copyright or references: `$`, copyright and citations are the subject matter here.
  clean:
    hyphenation: true
    page_furniture: true
    star_pagination: true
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
# `legal-distilled` goes on with a phase of `objective: distil`, which makes a small, fast student of this model.
benchmarks: [e_ner, policyqa, unfair_tos]
finetune: {seeds: 5, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
