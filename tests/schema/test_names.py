"""What column names suggest, and the privacy unit that follows from them."""

import pytest

from dpsynth.errors import InputError
from dpsynth.schema.names import names_a_code, names_a_name, names_a_person, names_an_identifier
from dpsynth.schema.unit import Unit, choose_unit


@pytest.mark.parametrize(
    "name",
    [
        *("patient_id", "customer_nbr", "MRN", "PatientID", "PATIENTID", "Patient #", "id_client"),
        *("mrn_number", "NHSNumber", "hashed_member_id", "Medical Record Number", "person.uuid"),
        *("Kundennummer", "Patienten-Nr."),
    ],
)
def test_a_persons_identifier_is_recognised(name: str) -> None:
    assert names_a_person(name)
    assert choose_unit(["age", name], None, None) == Unit(name, guessed=True)


@pytest.mark.parametrize(
    "name",
    [
        *("admission_type_id", "encounter_id", "num_patients", "patient_age", "n_user_ids"),
        *("number_inpatient", "customer_type_id", "dept_no", "paid", "Artikelnummer"),
    ],
)
def test_other_names_leave_each_row_a_person(name: str) -> None:
    assert choose_unit(["age", name], None, None).name == "row"


@pytest.mark.parametrize(
    "name",
    [
        *("staff_id", "EmployeeID", "user.uuid", "PersonalNr", "entered_by_user_id"),
        *("referring_client_id", "id", "ID", "uuid", "account_no", "household_id"),
    ],
)
def test_a_name_that_may_be_someone_elses_or_no_ones_is_asked_about(name: str) -> None:
    with pytest.raises(InputError, match=r"If it does, give --person .* --person none"):
        choose_unit(["age", name], None, None)
    assert choose_unit(["age", name], name, None) == Unit(name)


def test_a_bare_key_raises_no_doubt_beside_a_persons_or_if_it_never_repeats() -> None:
    assert choose_unit(["id", "patient_id"], None, None).column == "patient_id"
    assert choose_unit(["id", "age"], None, None, unique=["id"]) == Unit(None)


def test_identifiers_codes_and_names_are_told_from_amounts() -> None:
    assert all(map(names_an_identifier, ["id", "Invoice No", "home_phone"]))
    assert all(map(names_a_code, ["ZIP", "diag_1", "dx2", "payer_code", "PLZ"]))
    assert all(map(names_a_name, ["Surname", "firstName", "patient name", "Nachname"]))
    for name in ("paid", "number_of_visits", "lipid", "drug_name"):
        assert not names_a_code(name)
        assert not names_a_name(name)


def test_a_short_name_in_the_wrong_case_is_suggested() -> None:
    with pytest.raises(InputError, match="Did you mean 'ID'"):
        choose_unit(["ID", "age"], "id", None)


def test_the_option_overrules_the_names() -> None:
    names = ["patient_id", "MRN", "household"]
    assert choose_unit(names, "household", 3) == Unit("household", 3)
    assert choose_unit(names, "none", None) == Unit(None)


@pytest.mark.parametrize(
    ("person", "max_rows", "message"),
    [
        (None, None, "Several columns could identify a person"),
        ("mrn_", None, "which the table lacks"),
        ("MRN", 0, "whole number from 1"),
        ("MRN", 2.5, "whole number from 1"),
        ("none", 2, "needs --person"),
    ],
)
def test_a_doubtful_unit_is_refused(person: str | None, max_rows: int | None, message: str) -> None:
    with pytest.raises(InputError, match=message):
        choose_unit(["patient_id", "MRN"], person, max_rows)
