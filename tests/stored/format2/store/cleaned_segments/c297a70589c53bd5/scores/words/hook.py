def words(table):
    return [len(text.split()) for text in table["target"].to_pylist()]
