"""The codes and names by which a table's header may call a language."""

_SAME_LANGUAGE = (
    "af afr afrikaans", "am amh amharic", "ar ara arb arabic", "as asm assamese",
    "az aze azj azerbaijani", "be bel belarusian", "bg bul bulgarian", "bm bam bambara",
    "bn ben bengali bangla", "bo bod tibetan", "bs bos bosnian", "ca cat catalan", "ceb cebuano",
    "cs ces cze czech", "cy cym welsh", "da dan danish", "de deu ger german deutsch",
    "dz dzo dzongkha", "ee ewe", "el ell greek", "en eng english", "eo epo esperanto",
    "es spa spanish español", "et est estonian", "eu eus basque", "fa fas pes persian farsi",
    "ff ful fula fulfulde", "fi fin finnish", "fr fra fre french français", "ga gle irish",
    "gl glg galician", "gn grn guarani", "gu guj gujarati", "ha hau hausa", "he heb hebrew",
    "hi hin hindi", "hr hrv croatian", "ht hat haitian", "hu hun hungarian", "hy hye armenian",
    "id ind indonesian", "ig ibo igbo", "is isl icelandic", "it ita italian italiano",
    "ja jp jpn japanese 日本語", "jv jav javanese", "ka kat georgian", "kk kaz kazakh",
    "km khm khmer", "kn kan kannada", "ko kor korean 한국어", "ku kur kmr ckb kurdish",
    "ky kir kyrgyz", "la lat latin", "lg lug luganda ganda", "ln lin lingala", "lo lao",
    "lt lit lithuanian", "lv lav lvs latvian", "mg mlg plt malagasy", "mi mri maori",
    "mk mkd macedonian", "ml mal malayalam", "mn mon khk mongolian", "mr mar marathi",
    "ms msa zsm malay", "mt mlt maltese", "my mya burmese", "ne nep npi nepali", "nl nld dutch",
    "no nb nor nob norwegian", "ny nya chichewa nyanja", "om orm gaz oromo",
    "or ori ory odia oriya", "pa pan punjabi", "pl pol polish", "ps pus pbt pashto",
    "pt por portuguese português", "qu que quy quechua", "ro ron romanian",
    "ru rus russian русский", "rw kin kinyarwanda", "sa san sanskrit", "sd snd sindhi",
    "si sin sinhala", "sk slk slovak", "sl slv slovene slovenian", "sn sna shona",
    "so som somali", "sq sqi als albanian", "sr srp serbian", "st sot sotho sesotho",
    "su sun sundanese", "sv swe swedish", "sw swa swh swahili kiswahili", "ta tam tamil",
    "te tel telugu", "tg tgk tajik", "th tha thai", "ti tir tigrinya", "tk tuk turkmen",
    "tl tgl fil tagalog filipino", "tn tsn tswana setswana", "tr tur turkish", "tt tat tatar",
    "tw twi", "ug uig uyghur", "uk ukr ukrainian", "ur urd urdu", "uz uzb uzn uzbek",
    "vi vie vietnamese", "wo wol wolof", "xh xho xhosa isixhosa", "yi yid ydd yiddish",
    "yo yor yoruba", "yue cantonese", "zh zho cmn chinese 中文", "zu zul zulu isizulu",
)  # fmt: skip


def names_of(code: str) -> list[str]:
    """Return them in lower case. A language that is not listed is known by its own code."""
    return next((names for names in map(str.split, _SAME_LANGUAGE) if code in names), [code])
