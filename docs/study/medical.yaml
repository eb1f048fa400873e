extends: common.yaml
description: MiniLM adapted to medical text, and a control that gets the same task text with legal text.
domain: medical
corpus:
  sources:
    - path: corpora/medical/*.jsonl.gz
      weight: 3
      licence: Each article's own terms; MedQuAD is CC BY 4.0.
      citation: Lehman et al., 2019; Hou et al., 2022; Ben Abacha and Demner-Fushman, 2019.
    - {benchmark: ncbi_disease, weight: 1}
    - {benchmark: pubmedqa, weight: 1}
    - {benchmark: chemprot, weight: 1}
sweep:
  variants:
    adapted: {}
    control:
      corpus:
        sources:
          - path: corpora/legal/*.jsonl.gz
            weight: 3
            licence: CC BY 4.0 for CUAD, Decision 2011/833/EU for EUR-Lex; none stated for the opinions.
            citation: Harvard's Caselaw Access Project; Savelka and Ashley, 2021; Hendrycks et al., 2021; EUR-Lex.
          - {benchmark: ncbi_disease, weight: 1}
          - {benchmark: pubmedqa, weight: 1}
          - {benchmark: chemprot, weight: 1}
    extended: {tokenizer: {mode: extend, new_tokens: 2000}}
  contrasts: {extended: adapted}
benchmarks: [ncbi_disease, pubmedqa, chemprot]
