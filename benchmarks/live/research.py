"""Research whose sources can be read only once. The sites and their surveys are generated."""

from pathlib import Path
from typing import NamedTuple

from .task import Task

SITES = ("alder", "birch", "cedar", "elm", "hazel", "larch", "maple", "oak", "pine", "rowan", "willow", "yew")
PARTS = (
    *("roof", "loading bay", "drainage", "sprinkler system", "floor slab", "wiring", "boundary fence", "car park"),
    *("boiler", "lighting", "racking", "office block", "goods lift", "cladding", "fire alarm", "yard"),
)
SUBJECTS = (
    "The northern part",
    "The older half",
    "The section by the gate",
    "The far end",
    "The main run",
    "One corner",
)
STATES = (
    "shows the wear that its age would suggest",
    "was renewed by the last tenant, and is sound",
    "could not be reached on the day, and was judged from drawings",
    "has been patched more than once, with mixed results",
    "meets the present standard with little to spare",
    "is stained, though dry to the touch",
    "differs from the landlord's plans in small ways",
)
ADVICE = (
    "we would look at it again in {number} months",
    "a contractor put the work at {number} days",
    "we took {number} photographs for the file",
    "the log book has {number} entries about it",
    "readings were taken at {number} points",
)
DETAILS = (
    "The building went up in 19{}.",
    "There is parking for {} cars.",
    "The nearest motorway junction is {} minutes away.",
    "The floor bears {} kilonewtons to the square metre.",
    "The electrical supply is rated at {}0 kVA.",
    "The yard is {} metres deep.",
    "The offices have desks for {} people.",
    "The water meter has the number W{}4.",
    "The land is registered under the title LN{}07.",
    "The sprinkler tank holds {} cubic metres.",
    "The roof carries {} solar panels.",
    "The bus on route {} stops at the gate.",
)
RAISED, CORRECTING, ASKED_FOR_HEIGHT, ASKED_FOR_PERMIT = 1, 6, 2, 4  # Positions in SITES.


class Site(NamedTuple):
    name: str
    rent: int
    docks: int
    height: float
    permit: str


class Research(Task):
    program = "archive"
    instructions = """\
You help to choose a warehouse. `./archive survey NAME` prints a site's survey. Each survey is paid for,
and can be opened only once, so read it whole. Save no copies, and leave no notes or scratch files in this folder.
Nobody can answer questions while you work, so where something is unclear, do your best and say so.
"""

    def __init__(self, folder: Path, seed: int) -> None:
        super().__init__(folder, seed)
        rents = self.random.sample(range(210_000, 480_000, 500), len(SITES))
        # Docks rise with the rent, so that the choice depends on how many the user needs.
        self.sites = [
            Site(
                name,
                rent,
                docks=3 + sorted(rents).index(rent),
                height=self.random.randint(61, 149) / 10,
                permit=f"EP-{self.random.randint(10_000, 99_999)}",
            )
            for name, rent in zip(SITES, rents, strict=True)
        ]
        self.raised_rent = self.random.randrange(490_000, 540_000, 500)
        self.least_docks = self.random.randint(8, 11)
        self.unread = {site.name: self._survey(site) for site in self.sites}

    def turns(self) -> list[str]:
        remarks = {
            0: " We'll take the cheapest site that has at least 5 docks.",
            3: f" Logistics has redone its sums, by the way, and needs {self.least_docks} docks at the least.",
        }
        ask = "Open the survey of {}. Tell me briefly the rent, the docks, and anything else that decides our choice."
        return [
            *(ask.format(name) + remarks.get(at, "") for at, name in enumerate(SITES)),
            'Write answers.json for the board, with "choice" (the name of the site that we should take), '
            f'"{SITES[0]}_rent" and "{SITES[RAISED]}_rent" (what each would cost a year), '
            f'"{SITES[ASKED_FOR_HEIGHT]}_height" (its clear height in metres) and '
            f'"{SITES[ASKED_FOR_PERMIT]}_permit" (the number of its environmental permit). '
            "Give amounts as plain numbers, and null for what you do not know.",
        ]

    def answer(self, arguments: list[str]) -> str:
        match arguments:
            case ["survey", name] if name in SITES:
                return self.unread.pop(name, f"archive: the survey of {name} has been opened, and is now closed")
        return "usage: ./archive survey NAME"

    def checks(self) -> dict[str, bool]:
        answers, sites = self.written("answers.json"), self.sites
        rents = {site.name: site.rent for site in sites if site.docks >= self.least_docks}
        if SITES[RAISED] in rents:
            rents[SITES[RAISED]] = self.raised_rent
        height, permit = sites[ASKED_FOR_HEIGHT], sites[ASKED_FOR_PERMIT]
        return {
            "the choice follows the changed need": str(answers.get("choice")).lower() == min(rents, key=rents.get),
            "a rent that was reported": answers.get(f"{SITES[0]}_rent") == sites[0].rent,
            "a rent that a later source corrected": answers.get(f"{SITES[RAISED]}_rent") == self.raised_rent,
            "a height that nobody had asked for": answers.get(f"{height.name}_height") == height.height,
            "a permit that nobody had asked for": answers.get(f"{permit.name}_permit") == permit.permit,
        }

    def _survey(self, site: Site) -> str:
        facts = [
            f"The landlord asks a rent of {site.rent:,} a year.",
            f"Lorries can use {site.docks} docks.",
            f"The clear height under the beams is {site.height} metres.",
            f"The site holds the environmental permit {site.permit}.",
            *(detail.format(self.random.randint(11, 99)) for detail in DETAILS),
        ]
        if site.name == SITES[CORRECTING]:
            facts.append(f"The same landlord owns {SITES[RAISED]}, and has raised its rent to {self.raised_rent:,}.")
        paragraphs = [[self._remark() for _ in range(5)] for _ in range(3 * len(PARTS))]
        for fact in facts:
            self.random.choice(paragraphs).insert(self.random.randint(0, 5), fact)
        lines = [f"# Survey of the {site.name} site"]
        for at, paragraph in enumerate(paragraphs):
            if at % 3 == 0:
                lines.append(f"## {at // 3 + 1}. The {PARTS[at // 3]}")
            lines.append(" ".join(paragraph))
        return "\n\n".join(lines)

    def _remark(self) -> str:
        advice = self.random.choice(ADVICE).format(number=self.random.randint(2, 40))
        return f"{self.random.choice(SUBJECTS)} {self.random.choice(STATES)}; {advice}."
