"""What pretraining optimises. An objective returns a summed loss; the loop divides by the global count."""
