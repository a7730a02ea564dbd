def prepare(source, target, source_lang, target_lang):
    if source.startswith("With"):
        return None
    return (None if source == "Allein" else source), target
