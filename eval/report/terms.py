"""What the terms of a report mean. A page lists those that it uses."""

import re

TERMS = {
    "accuracy": "The share of examples that are predicted right.",
    "adapted": "The base encoder after pretraining on the domain's text.",
    "base": "The encoder as it was before this run.",
    "baseline": "The model that the others are compared with.",
    "benchmark": "A set of labelled examples, with the rule by which predictions are scored.",
    "bf16": "Arithmetic in 16 bits, which is faster where the hardware has it.",
    "cannot tell": "The difference is small enough to come from the seeds and the choice of test examples.",
    "chance": "The dev score that guessing seldom exceeds.",
    "corpus": "The unlabelled text, after cleaning.",
    "cosine distance": "How far two vectors point apart: 0 if they point the same way.",
    "cut-off": "The probability above which a label is given.",
    "decontaminated": "Cleared of the dev and test examples' text, so that pretraining cannot have seen it.",
    "dev": "Labelled examples that are not trained on. Every choice of epoch, seed and model is made on them.",
    "dictionary": "The floor that marks every entity of the training data wherever it occurs.",
    "discriminator": "In replaced-token detection, the encoder, which tells replaced tokens from original ones.",
    "distil": "Pretraining in which the encoder learns to predict the hidden states of a larger one, its teacher.",
    "encoder": "A model that turns text into vectors, such as BERT.",
    "entit": "A run of words that names something, such as a disease, together with its type.",
    "epoch": "One pass over the training data.",
    "exact match": "The share of answers that equal a right one, but for case, punctuation and articles.",
    "F1": "The harmonic mean of precision and recall.",
    "fine-tun": "Training an encoder, with a new head, on labelled examples.",
    "floor": "The best score of a few simple systems that use no encoder. A model should beat it.",
    "FLOPs": "Arithmetic operations, as a measure of computing cost.",
    "fold": "A part of the labelled examples that is scored by a model trained on the other parts.",
    "fp32": "Arithmetic in 32 bits.",
    "generator": "In replaced-token detection, a small model that proposes the replacements.",
    "gold": "The label that the data gives, and that a prediction is compared with.",
    "gradient": "The signal from which the weights learn.",
    "head": "The layers on top of an encoder that give one task's outputs.",
    "held-out": "Set aside from pretraining, to measure it on.",
    "hidden state": "An encoder's vector for one token.",
    "interval": "The range that holds the true value 95 times in 100, over seeds and test examples.",
    "IOB2": "Tags that mark each word as the beginning of an entity, inside one, or outside any.",
    "large base": "The model that was pretrained first, into large adapted, which then taught adapted.",
    "learning rate": "The size of the steps by which training changes the weights.",
    "loss": "The error that training lowers. Lower is better.",
    "macro": "Averaged over the labels, so that a rare one counts as much as a common one.",
    "majority": "The floor that always gives the commonest label.",
    "masked": "Hidden from the model, which then has to predict it.",
    "matthews": "The correlation of predictions with gold labels: 100 if all are right, and 0 for guessing.",
    "micro": "Counted over all predictions together, so that common labels count most.",
    "mlm": "Masked language modelling: pretraining by predicting hidden tokens.",
    "ndcg": "A score of a ranking, which is 100 if the relevant passages come first.",
    "nearest sentence": "The floor that answers with the sentence that shares most words with the question.",
    "NER": "Named-entity recognition: finding the entities in a text.",
    "objective": "What pretraining asks the model to predict.",
    "paired test": "A significance test that scores two systems on the same samples of the test set.",
    "pearson": "The correlation of predicted and gold numbers: 100 if they lie on a rising line, and 0 for guessing.",
    "precision": "The share of a label's predictions that are right.",
    "pretrain": "Training an encoder on unlabelled text.",
    "probe": "A short fine-tune, scored on dev, by which snapshots are compared.",
    "QA": "Question answering.",
    "rank": "One of the processes that share the training.",
    "recall": "The share of a label's examples that are found.",
    "seed": "The number that fixes a run's random choices. Runs with other seeds show how much is luck.",
    "self-train": "Training a student on unlabelled text that fine-tuned teachers have labelled.",
    "snapshot": "The encoder's weights as they were part of the way through pretraining.",
    "span": "A run of neighbouring tokens or words.",
    "spearman": "The correlation of the ranks of predicted and gold numbers: 100 if they are in the same order.",
    "standard deviation": "How far a typical seed's score lies from the mean.",
    "step": "In training, one update of the weights.",
    "student": "The model that self-training makes.",
    "target": "A token that pretraining asks the model to predict.",
    "teacher": "A model that another learns from: in self-training, a fine-tuned one that labels text.",
    "test": "Labelled examples that are only scored, and used for no choice.",
    "TF-IDF": "The floor that weighs words by how rare they are, and fits a linear model to them.",
    "token": "A word or a piece of one, as the model reads it.",
    "variant": "One of the ways of pretraining that a sweep compares.",
    "verdict": "Whether a difference is larger than luck explains: better, worse, or cannot tell.",
    "whole context": "The floor that answers with the whole passage.",
}
_SHOWN_AS = {
    "entit": "entity",
    "distil": "distillation",
    "fine-tun": "fine-tuning",
    "pretrain": "pretraining",
    "self-train": "self-training",
    "mlm": "MLM",
    "ndcg": "nDCG",
}


def terms_in(text: str) -> dict[str, str]:
    """Returns the terms that start a word of the text, and those that their meanings use in turn."""
    found: dict[str, str] = {}
    while new := {
        term: meaning
        for term, meaning in TERMS.items()
        if term not in found and re.search(rf"(?<![a-z]){re.sub('[ -]', '[ _-]', term)}", text, re.IGNORECASE)
    }:
        found, text = found | new, " ".join(new.values())
    return {_SHOWN_AS.get(term, term): found[term] for term in TERMS if term in found}
