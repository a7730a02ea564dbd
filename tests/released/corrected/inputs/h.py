def f(text, lang, split):
    return f"{split} {text}"
