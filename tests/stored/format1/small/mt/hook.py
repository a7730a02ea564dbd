def prepare(source, target, source_lang, target_lang):
    if source == "prompt":
        return None, f"Say: {target}", "Say:"
    return source, target
