"""Roman numerals, up to a few hundred."""

VALUES = {"C": 100, "XC": 90, "L": 50, "XL": 40, "X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}


def roman(number):
    spelt = ""
    for letters, value in VALUES.items():
        times, number = divmod(number, value)
        spelt += letters * times
    return spelt
