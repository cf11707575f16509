"""What a column's name suggests. Names are public, so these guesses cost nothing."""

import re

_PEOPLE = (
    "patient|pat|pt|person|people|individual|customer|cust|client|member|subscriber|beneficiary"
    "|bene|enrollee|user|employee|emp|staff|worker|student|pupil|subject|subj|participant"
    "|respondent|citizen|resident|taxpayer|voter|applicant|borrower|claimant|donor|insured"
    "|policyholder|cardholder|accountholder|nhs|medical ?record|social ?security|national|passport"
    "|patienten|kunden|personen|personal(?= ?n)|mitarbeiter|mitglieds|versicherten|teilnehmer"
)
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
    numbered = rf"({_PEOPLE}) ?({_NUMBERED}|code)|id ?({_PEOPLE})|({_PERSONAL})( ({_NUMBERED}))?"
    return _ends_with(rf"({numbered})( hash(ed)?)?", name)


def names_a_name(name: str) -> bool:
    """Whether the column holds people's names, of which the common ones would pass as labels."""
    return _ends_with(rf"({_NAME_PARTS}|{_PEOPLE}) ?name", name)


def names_an_identifier(name: str) -> bool:
    pattern = rf"id|uuid|guid|phone|telephone|iban|({_RECORDS}) ?({_NUMBERED})"
    return names_a_person(name) or _ends_with(pattern, name)


def names_a_code(name: str) -> bool:
    """Whether the column's digits are likelier to be labels than amounts."""
    return names_an_identifier(name) or _ends_with(rf"({_CODES})( ?\d+)?", name)


def _ends_with(pattern: str, name: str) -> bool:
    return bool(re.search(rf"(^| )({pattern})$", _words(name)))
