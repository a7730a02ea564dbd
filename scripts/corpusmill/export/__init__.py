"""`corpusmill export`: an artifact in the formats of fairseq, Megatron and Parquet."""
