"""The three ways in which `holdout` chooses rows, and the decision that moves them."""
