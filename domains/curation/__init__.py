"""From the documents read to the documents kept: cleaning, dedup, decontamination, selection and the budget."""
