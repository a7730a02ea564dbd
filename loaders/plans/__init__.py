"""Which rows make each batch of an epoch: arithmetic on small tables. No torch here."""
