"""SECURITY.md names every file that a privacy reviewer must trust, and no other reaches the rows.

These checks read the source, so they catch mistakes and not malice.
"""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SECURITY = (ROOT / "SECURITY.md").read_text(encoding="utf-8")
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for package in ("accounting", "audits", "dpsynth")
    for path in sorted((ROOT / package).rglob("*.py"))
}
MOST_LINES = 6000
WHOLLY_TRUSTED = ("dpsynth/private/", "dpsynth/io/reading/")
# Before adding a file, read it to see that it never receives a real cell, and tell SECURITY.md.
GIVEN_NO_CELLS = {
    "accounting/__init__.py",  # only names
    "accounting/location.py",  # the ledger's address
    "accounting/naming.py",  # column names and balances
    "accounting/reports.py",  # balances
    "dpsynth/arrays.py",  # only its type aliases are used
    "dpsynth/errors.py",  # messages
    "dpsynth/io/catalog.py",  # a connection, on which it asks only for columns and types
    "dpsynth/io/cluster.py",  # a client, but no task's input or result
    "dpsynth/io/limits.py",  # sizes, and the place of a cell that is too long
    "dpsynth/io/sources.py",  # paths and encodings
    "dpsynth/schema/fields.py",  # declarations and stored types
    "dpsynth/schema/notation.py",  # patterns, and a query's labels
    "dpsynth/schema/numerals.py",  # only its regular expressions are used
}
READERS = {
    "dpsynth/synthesizer.py": {"open_parts"},  # straight into a `Source`
    "dpsynth/auditing/auditor.py": {"open_parts", "read_table"},
    "dpsynth/releasing/reference.py": {"read_table"},  # of the synthetic table
    "dpsynth/cli/synthesize.py": {"column_names"},
}
GUARDED_CLASSES = {"PrivateTable", "Accountant"}
GUARDED_ATTRIBUTES = {"_parts", "_sides", "_accountant"}


def trusted_files(security):
    """The files in the table, whose last two columns are a folder and some files in it."""
    section = security.partition("## How it is enforced")[2].partition("\n## ")[0]
    rows = re.findall(r"^\|.*\| `(\S+/)` \|(.*)\|$", section, re.MULTILINE)
    return [folder + name for folder, names in rows for name in re.findall(r"`(.*?)`", names)]


def file_of(module, sources):
    stem = module.replace(".", "/")
    return next((path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in sources), None)


def imports(path, sources):
    """Each of our files that `path` imports, even in a function, and the name taken from it."""
    for node in ast.walk(ast.parse(sources[path])):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level = getattr(node, "level", 0)
            above = [*path.split("/")[:-level], getattr(node, "module", None)]
            for alias in node.names:
                whole = ".".join(filter(None, [*above, alias.name]))
                if file := file_of(whole, sources) or file_of(whole.rpartition(".")[0], sources):
                    yield file, alias.name


def intrusions(path, sources):
    """What a file that is not trusted does, that only a trusted one may."""
    for file, name in imports(path, sources):
        is_reader = file.startswith("dpsynth/io/reading/") and not file.endswith("/spelling.py")
        if is_reader and name not in READERS.get(path, ()):
            yield f"imports the reader {name}"
    for node in ast.walk(ast.parse(sources[path])):
        match node:
            case ast.Call(func=maker) if last_name(maker) in GUARDED_CLASSES:
                yield f"constructs {last_name(maker)}"
            case ast.ClassDef(bases=bases) if GUARDED_CLASSES & set(map(last_name, bases)):
                yield f"derives {node.name} from a guarded class"
            case ast.alias(name=name, asname=str()) if name in GUARDED_CLASSES:
                yield f"renames {name}"
            case ast.Attribute(value=ast.Name(id="self")):
                pass  # its own attribute, whatever that is called
            case ast.Attribute(attr=name) | ast.Constant(value=name) if name in GUARDED_ATTRIBUTES:
                yield f"touches {name}"
            case ast.Call(func=ast.Attribute(value=owner, attr="audit")):
                is_package = last_name(owner) in ("audits", "auditing", "dpsynth")
                if not is_package and not path.startswith("dpsynth/auditing/"):
                    yield "audits a session"


def last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def faults(security, sources):
    trusted = trusted_files(security)
    found = [f"{path} does not exist" for path in trusted if path not in sources]
    if (lines := sum(sources.get(path, "").count("\n") for path in trusted)) > MOST_LINES:
        found.append(f"the trusted files have too many lines: {lines}")
    for path in sources:
        if path in trusted:
            others = {file for file, _ in imports(path, sources)} - {*trusted, *GIVEN_NO_CELLS}
            found += [f"{path} imports {file}" for file in sorted(others)]
        elif path.startswith(WHOLLY_TRUSTED):
            found.append(f"{path} is not named")
        else:
            found += [f"{path} {deed}" for deed in intrusions(path, sources)]
    return found


def test_the_code_is_as_security_md_says():
    assert faults(SECURITY, SOURCES) == []


def test_the_other_imports_are_all_in_use_and_named_in_security_md():
    trusted = trusted_files(SECURITY)
    imported = {file for path in trusted for file, _ in imports(path, SOURCES)}
    assert imported - set(trusted) == GIVEN_NO_CELLS
    sentence = SECURITY.partition("never receives a real cell")[2].partition("`. ")[0] + "`"
    groups = re.findall(r"(.*?)\sin\s`(\S+/)`", sentence, re.DOTALL)
    named = {folder + name for names, folder in groups for name in re.findall(r"`(.*?)`", names)}
    assert named == GIVEN_NO_CELLS


TRUSTED, OUTSIDE = "dpsynth/private/table.py", "dpsynth/methods/new.py"


@pytest.mark.parametrize(
    ("path", "code", "fault"),
    [
        ("dpsynth/private/new.py", "", "is not named"),
        ("dpsynth/io/reading/new.py", "", "is not named"),
        pytest.param(TRUSTED, "\n" * (MOST_LINES + 1), "too many lines", id="long"),
        (TRUSTED, "from dpsynth import progress", "imports dpsynth/progress.py"),
        (TRUSTED, "from ..progress import anything", "imports dpsynth/progress.py"),
        (TRUSTED, "def late():\n    import audits.tables", "imports audits/tables.py"),
        (OUTSIDE, "PrivateTable(parts, view, accountant)", "constructs PrivateTable"),
        (OUTSIDE, "mechanisms.Accountant(budget)", "constructs Accountant"),
        (OUTSIDE, "from dpsynth.private.table import PrivateTable as Table", "renames"),
        (OUTSIDE, "class Open(PrivateTable): ...", "derives Open"),
        (OUTSIDE, "len(self.table._parts)", "touches _parts"),
        (OUTSIDE, "getattr(session, '_sides')", "touches _sides"),
        (OUTSIDE, "session.audit(print)", "audits a session"),
        (OUTSIDE, "from dpsynth.io.reading import read_table", "imports the reader"),
    ],
)
def test_a_planted_fault_is_found(path, code, fault):
    # Other files are left empty, so that each case has little to parse.
    sources = dict.fromkeys(SOURCES, "") | {path: code}
    [found] = faults(SECURITY, sources)
    assert fault in found


def test_a_named_file_that_is_gone_is_found():
    sources = {path: "" for path in SOURCES if path != "accounting/prv.py"}
    assert faults(SECURITY, sources) == ["accounting/prv.py does not exist"]
