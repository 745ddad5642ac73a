"""From a header to the columns that hold each field."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mrjax.core.checks import InputError
from mrjax.core.columns import plain
from mrjax.gwas import layouts
from mrjax.gwas.layouts import BUILDS, FREQUENCY_OF, NAMES, Layout
from mrjax.gwas.parsing import vcf
from mrjax.gwas.parsing.cells import Column
from mrjax.gwas.parsing.request import Request, listed

_BUILD = "|".join(" ".join(BUILDS.values()).split())
_KNOWN = frozenset(" ".join([*NAMES.values(), *FREQUENCY_OF]).split()) | frozenset(
    " ".join(layout.signature for layout in layouts.LAYOUTS).split()
)
_EFFECTS = f"{NAMES['beta']} {NAMES['odds_ratio']} hmbeta"
_GLOSSED = frozenset(
    " ".join(NAMES[f] for f in ("effect_allele", "other_allele", "eaf", "beta", "se")).split()
)
_EITHER_WAY = ({"beta", "odds_ratio"}, {"p", "neg_log10_p"}, {"se", "ci", "ci_low", "ci_high"})
_FREQUENCY_IN_A_SAMPLE = r"(?i)(eaf|effect.?allele.?freq(uency)?)[._ ](?!se|m[ia][nx]|.*case)"
_NUMBER = r"\d+(?:[.,]\d+)?"
_INTERVAL = r"(?:^|[(\[])\s*{}\s*(?:-|–|—|to|;|,)\s*{}\s*[)\]]?$"
_LIMITS = (f"(?P<part>[-−]?{_NUMBER})", f"[-−]?{_NUMBER}")


@dataclass(frozen=True)
class Header:
    """`fields` lists each field's columns, the most trusted first."""

    layout: Layout
    fields: dict[str, list[Column]]
    titles: list[str]
    study: vcf.Study
    assumption: str  # a note, if the effect allele was taken by convention


def header_score(cells: Sequence[str], request: Request) -> int:
    """How many known column names there are among `cells`, counting beta.exposure as one."""
    known = _KNOWN | {plain(title) for title in request.columns.values()}
    stems = (re.sub(r"[._ ](exposure|outcome)$", "", cell[:200].lower()) for cell in cells[:1000])
    return len({_key(stem) for stem in stems} & known - {""})


def stated_build(words: str) -> str | None:
    """The genome build that `words` name, if they name exactly one."""
    found = {
        build
        for build, names in BUILDS.items()
        if re.search(rf"(?<![a-z\d])({names.replace(' ', '|')})(?!\d)", words.lower())
    }
    return found.pop() if len(found) == 1 else None


def interpret(titles: Sequence[str], preamble: str, request: Request) -> Header:
    columns, study = [Column(title, (at,)) for at, title in enumerate(titles)], vcf.Study()
    if vcf.is_vcf(titles):
        columns, study = vcf.unpack(titles, preamble, request)
    given = {field: _named(title, columns) for field, title in request.columns.items()}
    index = _Index(columns)
    if not {"beta", "odds_ratio", "z"} & given.keys() and (trait := index.focus(request)):
        study = study._replace(trait=trait)
    index.drop_glosses()
    fitting = (x for x in layouts.LAYOUTS if index.has(x.signature) and not index.find(x.without))
    layout = next(fitting, layouts.GENERAL)
    names = NAMES | dict(layout.names)
    if names["effect_allele"] in FREQUENCY_OF and index.find(NAMES["effect_allele"]):
        names |= {field: NAMES[field] for field in ("effect_allele", "other_allele")}

    taken = {column for named in given.values() for column in named}
    replaced = set().union(*(group for group in _EITHER_WAY if any(map(given.get, group))))
    fields = {
        field: [column for column in index.find(own) if column not in taken]
        for field, own in names.items()
        if field not in replaced
    } | given
    _check_rivals(fields, request)
    assumption = _settle_alleles(fields, index, request)
    if "eaf" not in given and not fields["eaf"]:
        _find_frequency(fields, index)
    _split_intervals(fields)
    if "snp" not in given and titles and not plain(titles[0]):  # R's row names
        fields["snp"].append(columns[0].part("row names", r"^(?P<part>rs\d+)$"))
    if index.find(layout.log_odds_with):
        study = study._replace(log_odds=True)
    sizes = re.findall(r"\bFRQ_A_(\d+)\s+FRQ_U_(\d+)\b", " ".join(titles), re.IGNORECASE)
    if sizes:
        cases, controls = map(float, sizes[0])
        study = study._replace(n=cases + controls, n_cases=cases, n_controls=controls)
    return Header(layout, fields, list(titles), study, assumption)


def _key(title: str) -> str:
    return re.sub(rf"({_BUILD})$|(?<=^frq[au])\d\d+$", "", plain(title))


class _Index:
    """The columns by their plain names."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.by_name = self._group((column.title, column) for column in columns)
        for column, (title, parts) in itertools.product(columns, layouts.COMBINED.items()):
            if re.fullmatch(title, column.title, re.IGNORECASE):
                for name, pattern in parts.items():
                    part = column.part(f"{name.split(' in ')[0]} in {column.title}", pattern)
                    self.by_name.setdefault(plain(name), []).append(part)

    @staticmethod
    def _group(named: Iterable[tuple[str, Column]]) -> dict[str, list[Column]]:
        """Of positions in several builds, one is kept: the plain one, or by `BUILDS`."""
        order = [None, *BUILDS]
        groups: dict[str, list[Column]] = {}
        for name, column in named:
            groups.setdefault(_key(name), []).append(column)
        for group in groups.values():
            first = min((stated_build(column.title) for column in group), key=order.index)
            group[:] = [column for column in group if stated_build(column.title) == first]
        return groups

    def find(self, names: str) -> list[Column]:
        found = (column for name in names.split() for column in self.by_name.get(name, []))
        return list(dict.fromkeys(found))

    def has(self, names: str) -> bool:
        return all(name in self.by_name for name in names.split())

    def drop_glosses(self) -> None:
        """Take "Beta (mmol/L)" for "Beta", if no other column has that name."""
        glossed = self._group(
            (column.title.partition("(")[0], column)
            for column in self.columns
            if "(" in column.title and _key(column.title) not in _KNOWN
        )
        for name in glossed.keys() & _GLOSSED - self.by_name.keys():
            if len(glossed[name]) == 1:
                self.by_name[name] = glossed[name]

    def focus(self, request: Request) -> str | None:
        """In a table with beta_EUR, beta.outcome or meta_beta, give one trait the plain names."""
        if self.find(_EFFECTS):
            return None
        patterns = {}
        for column in self.columns:
            if found := re.fullmatch(r"(?i)(?:beta|or|z)[._ ]\(?(.+?)\)?", column.title):
                patterns[found[1]] = rf"(.+)[._ ]\(?{re.escape(found[1])}\)?"
            elif found := re.fullmatch(r"(?i)(.+)[._ ](?:beta|or)", column.title):
                patterns[found[1]] = rf"{re.escape(found[1])}[._ ](.+)"
        traits = {
            name: self._group(
                (found[1], column)
                for column in self.columns
                if (found := re.fullmatch(pattern, column.title, re.IGNORECASE))
            )
            for name, pattern in list(patterns.items())[:1000]
        }
        traits = {name: own for name, own in traits.items() if len(own.keys() & _KNOWN) > 1}
        if not traits:
            return None
        wanted = [n for n in traits if n.lower() == (request.trait or request.role or "").lower()]
        if len(traits) > 1 and not wanted:
            raise request.several("sets of effects", traits)
        name = (wanted or list(traits))[0]
        for statistic in f"{NAMES['se']} {NAMES['p']} {NAMES['neg_log10_p']} {NAMES['z']}".split():
            self.by_name.pop(statistic, None)  # those of some other analysis
        self.by_name |= traits[name]
        if name.lower() in ("exposure", "outcome"):
            self.by_name.pop("outcome" if name.lower() == "exposure" else "exposure", None)
            self.by_name.pop("id", None)
            self.by_name["phenotypeid"] = self.find(f"id{name.lower()}")
            return None
        return name if wanted else None  # a lone set is named for its method, as in meta_beta


def _named(title: str, columns: Sequence[Column]) -> list[Column]:
    if not title:
        return []
    found = [column for column in columns if column.title == title]
    found = found or [column for column in columns if plain(column.title) == plain(title)]
    if len(found) != 1:
        count = "more than one" if found else "no"
        titles = listed(column.title for column in columns)
        raise InputError(f"There is {count} column {title!r}. The columns are: {titles}.")
    return found


def _check_rivals(fields: dict[str, list[Column]], request: Request) -> None:
    for field, columns in fields.items():
        rivals = [
            column.title for column in columns if _key(column.title) == _key(columns[0].title)
        ]
        if len(rivals) > 1 and field not in ("snp", "chrom", "trait"):
            raise InputError(
                f"Columns {listed(rivals)} could each be {field}. Remove all but one, or name one "
                f"with {request.naming(field)}."
            )


def _settle_alleles(fields: dict[str, list[Column]], index: _Index, request: Request) -> str:
    neutral = [c for c in index.find(" ".join(FREQUENCY_OF)) if c not in fields["other_allele"]]
    assumption = ""
    if not fields["effect_allele"] and neutral:
        column, grounds = _conventional(neutral, fields, index, request)
        fields["effect_allele"] = [column]
        assumption = (
            f"{column.title!r} is taken as the effect allele, {grounds}. "
            f"If it is not, use {request.naming('effect_allele')}."
        )
    del fields["effect_allele"][1:]
    if "other_allele" not in request.columns:
        others = fields["other_allele"] or neutral
        if any(column in fields["effect_allele"] for column in others):  # the user swapped them
            others = list(dict.fromkeys(others + neutral + index.find(NAMES["effect_allele"])))
        fields["other_allele"] = [c for c in others if c not in fields["effect_allele"]]
    return assumption


def _conventional(
    neutral: list[Column], fields: dict[str, list[Column]], index: _Index, request: Request
) -> tuple[Column, str]:
    if len(neutral) == 1 and "other_allele" in request.columns:
        return neutral[0], "the other one being named"
    counted = [
        column
        for name in ("a1", "a2", "allele1", "allele2")
        if index.find(FREQUENCY_OF[name])
        for column in index.find(name)
    ]
    start = " ".join(_key(column.title) for column in index.columns[:6])
    if neutral == index.find("riskallele"):
        return neutral[0], "there being no other candidate"
    is_contested = start == layouts.CONTESTED_START or counted == (index.find("a2") or None)
    rivals = [
        column
        for column in index.columns
        if re.fullmatch(layouts.CONTESTING_TITLE, column.title[:200], re.IGNORECASE)
        and column not in fields["other_allele"]
    ]
    if not (is_contested or rivals or index.find("minorallele")):
        for effect, other, grounds in layouts.CONVENTIONS:
            if index.has(effect) and index.find(other):
                return index.find(effect)[0], grounds
        if len(counted) == 1 and counted == index.find("allele1"):
            return counted[0], "since the table gives its frequency"
        if neutral == index.find("a1"):
            return neutral[0], "as in PLINK"
    rivals = [column for column in rivals if not re.match("(?i)beta|or|z", column.title)]
    titles = [column.title for column in dict.fromkeys(neutral + rivals + fields["other_allele"])]
    raise InputError(
        f"It is not clear which of {listed(titles)} is the effect allele: programs differ. Look it "
        f"up in the file's documentation and name it, as in "
        f"{request.naming('effect_allele', titles[0])}."
    )


def _find_frequency(fields: dict[str, list[Column]], index: _Index) -> None:
    """A frequency may belong to either allele; `eaf_allele` then says which."""
    bare = index.find(layouts.BARE_FREQUENCIES)
    claimed = bare if index.find(NAMES["effect_allele"]) else []  # AF is then not ALT's
    owned = {
        name: own
        for name, names in FREQUENCY_OF.items()
        if index.has(name) and (own := [c for c in index.find(names) if c not in claimed])
    }
    if owned:
        owner = min(owned, key=lambda name: index.find(name) != fields["effect_allele"])
        fields["eaf"], fields["eaf_allele"] = owned[owner], index.find(owner)
    else:
        sourced = [c for c in index.columns if re.match(_FREQUENCY_IN_A_SAMPLE, c.title)]
        fields["eaf"] = bare or (sourced if len(sourced) == 1 else [])


def _split_intervals(fields: dict[str, list[Column]]) -> None:
    """Take "1.04 (1.02-1.06)" apart."""
    for column in fields.pop("ci", []):
        for field, limits in (("ci_low", _LIMITS), ("ci_high", _LIMITS[::-1])):
            fields.setdefault(field, []).append(
                column.part(column.title, _INTERVAL.format(*limits))
            )
        for effects in (fields.get("odds_ratio", []), fields.get("beta", [])):
            if column in effects:
                effects[effects.index(column)] = column.part(column.title, f"^{_LIMITS[0]}")
