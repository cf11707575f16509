"""What a column's name suggests. Names are public, so these guesses cost nothing.

The word lists, in English and German, are written by hand.
"""

import re

_SUBJECTS = (
    "patient|pat|pt|person|people|individual|customer|cust|client|member|subscriber|beneficiary"
    "|bene|enrollee|student|pupil|subject|subj|participant|respondent|citizen|taxpayer|voter"
    "|applicant|borrower|claimant|donor|insured|policyholder|cardholder|accountholder|nhs"
    "|medical ?record|social ?security|national|passport"
    "|patienten|kunden|personen|mitglieds|versicherten|teilnehmer"
)
_STAFF = "user|employee|emp|staff|worker|resident|personal(?= ?n)|mitarbeiter"
"""Whom a table may be about, or who may only have entered its rows."""
_PEOPLE = f"{_SUBJECTS}|{_STAFF}"
_BARE_KEY = "id|identifier|uid|pid|uuid|guid"
_OWNED = "account|acct|policy|card|household|hh|family"
_QUALIFIERS = "by|referring|attending|treating|team|family|parent|related|next|previous"
_NUMBERED = "id|identifier|number|nummer|nbr|num|no|nr|key|uuid|guid|ref"
_PERSONAL = "mrn|ssn|nino|empi|mpi|usubjid"
_NAME_PARTS = "first|last|middle|given|family|full|maiden|sur|fore|nick|vor|nach|familien"
_RECORDS = (
    "record|account|acct|claim|case|policy|invoice|order|encounter|visit|transaction|card"
    "|serial|reference|phone|telephone|mobile"
)
_CODES = (
    "id|code|cd|zip|zipcode|postcode|postal|plz|postleitzahl|fips|icd|icd9|icd10|diag|dx|cpt|drg"
    "|ndc|naics"
)


def _words(name: str) -> str:
    """`PatientID`, `patient_id` and `Patient #` all become `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " id")
    return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def names_a_person(name: str) -> bool:
    """Whether the column is likely to identify a person, as `patient_id` or `MRN` does."""
    numbered = rf"({_PEOPLE}) ?({_NUMBERED}|code)|id ?({_PEOPLE})|({_PERSONAL})( ({_NUMBERED}))?"
    return _ends_with(rf"({numbered})( hash(ed)?)?", name)


def names_the_subject(name: str) -> bool:
    """Whether there is no doubt that the column identifies the people whom the table is about."""
    is_another = re.search(rf"(^| )({_STAFF}|{_QUALIFIERS})", _words(name))
    return names_a_person(name) and not is_another


def may_name_a_person(name: str) -> bool:
    """Whether the column is a bare `id`, or the key of something that one person holds."""
    return bool(re.fullmatch(rf"{_BARE_KEY}|({_OWNED}) ?({_NUMBERED})", _words(name)))


def names_a_name(name: str) -> bool:
    """Whether the column holds people's names, of which the common ones would pass as labels."""
    return _ends_with(rf"({_NAME_PARTS}|{_PEOPLE}) ?name", name)


def names_an_identifier(name: str) -> bool:
    """Whether the column is likely to identify a person or a record, as `invoice_no` does."""
    pattern = rf"id|uuid|guid|phone|telephone|iban|({_RECORDS}) ?({_NUMBERED})"
    return names_a_person(name) or _ends_with(pattern, name)


def names_a_code(name: str) -> bool:
    """Whether the column's digits are likelier to be labels than amounts."""
    return names_an_identifier(name) or _ends_with(rf"({_CODES})( ?\d+)?", name)


def names_a_date(name: str) -> bool:
    """Whether a word of the name says that the column holds dates."""
    return bool(re.search(r"\b(\w*date|\w*datum|dt|dob)\b", _words(name)))


def names_a_birth(name: str) -> bool:
    """Whether the column holds dates of birth, which are never in the future."""
    return bool(re.search(r"birth|geburt|\b(born|dob|bday|geboren)\b", _words(name)))


def _ends_with(pattern: str, name: str) -> bool:
    return bool(re.search(rf"(^| )({pattern})$", _words(name)))
