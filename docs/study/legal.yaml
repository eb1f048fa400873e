extends: common.yaml
description: MiniLM adapted to legal text, and a control that gets the same task text with medical text.
domain: legal
corpus:
  sources:
    - path: corpora/legal/*.jsonl.gz
      weight: 3
      licence: CC BY 4.0 for CUAD, Decision 2011/833/EU for EUR-Lex; none stated for the opinions.
      citation: Harvard's Caselaw Access Project; Savelka and Ashley, 2021; Hendrycks et al., 2021; EUR-Lex.
    - {benchmark: e_ner, weight: 1}
    - {benchmark: policyqa_dev, weight: 1}
    - {benchmark: unfair_tos, weight: 1}
sweep:
  variants:
    adapted: {}
    control:
      corpus:
        sources:
          - path: corpora/medical/*.jsonl.gz
            weight: 3
            licence: Each article's own terms; MedQuAD is CC BY 4.0.
            citation: Lehman et al., 2019; Hou et al., 2022; Ben Abacha and Demner-Fushman, 2019.
          - {benchmark: e_ner, weight: 1}
          - {benchmark: policyqa_dev, weight: 1}
          - {benchmark: unfair_tos, weight: 1}
benchmarks: [e_ner, policyqa_dev, unfair_tos]
