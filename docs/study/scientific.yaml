extends: common.yaml
description: MiniLM adapted to scientific text, and a control that gets the same task text with legal text.
domain: scientific
corpus:
  sources:
    - path: corpora/scientific/*.jsonl.gz
      weight: 3
      licence: CC BY, and Apache-2.0 for SciTLDR.
      citation: The ACL Anthology; Cachola et al., 2020; Elsevier Labs' OA-STM corpus.
    - {benchmark: scierc_ner, weight: 1}
    - {benchmark: openbookqa, weight: 1}
    - {benchmark: scicite, weight: 1}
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
          - {benchmark: scierc_ner, weight: 1}
          - {benchmark: openbookqa, weight: 1}
          - {benchmark: scicite, weight: 1}
benchmarks: [scierc_ner, openbookqa, scicite]
