"""The model-written tasks that the drafter's first weights are fitted on. None of them is timed."""

# ruff: noqa: E501

from cfgdecode import Grammar

TEXT, COUNT, NUMBER, FLAG = ({"type": t} for t in ("string", "integer", "number", "boolean"))


def record(**fields):
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    return schema | {"additionalProperties": False}


def several(items):
    return {"type": "array", "items": items, "maxItems": 4}


def one_of(*values):
    return {"enum": [*values]}


FACTS = {
    "Ann Lee, 34, is a nurse in Leeds. Her email is ann@lee.org.": record(name=TEXT, age=COUNT, job=TEXT, email=TEXT),
    "Flight BA117 leaves London Heathrow and lands in New York, at gate 7.": record(origin=TEXT, destination=TEXT, gate=COUNT),
    "Marie Curie met Albert Einstein and Max Planck in Brussels in 1911.": record(people=several(TEXT), year=COUNT),
    "My invoice 4471 was charged twice, please refund me.": record(category=one_of("billing", "bug"), invoice=COUNT, urgent=FLAG),
    "2024-05-01 ERROR disk /dev/sda1 is 97% full on host web-03": record(level=TEXT, host=TEXT, message=TEXT),
    "Pancakes need 2 eggs, 300 ml milk and 100 g flour.": record(title=TEXT, ingredients=several(record(name=TEXT, amount=COUNT))),
    "Ship it to Tom Baker, 221 Elm Street, Springfield, 62704.": record(name=TEXT, address=record(street=TEXT, town=TEXT, zip=TEXT)),
    "The Acme X200 kettle costs 39.99 dollars and holds 1.7 litres.": record(brand=TEXT, price=NUMBER, in_stock=FLAG),
    "Book a table for 6 at Casa Lucia on 2025-11-14, outside if possible.": record(restaurant=TEXT, guests=COUNT, day={"type": "string", "format": "date"}),
    "Play the album 'Blue Train' by John Coltrane at volume 40.": record(album=TEXT, artist=TEXT, volume=COUNT),
    "Set a timer for 25 minutes and call it tea break.": record(minutes=COUNT, label=TEXT),
    "How do I say good morning in Portuguese?": record(phrase=TEXT, target_language=TEXT),
    "Resize photo_0412.png to 1280 by 720 pixels.": record(file_name=TEXT, width=COUNT, height=COUNT),
    "Porto beat Celtic 3 to 2 in Seville.": record(winner=TEXT, loser=TEXT, winner_goals=COUNT, loser_goals=COUNT),
    "Move 850 euros from savings to checking.": record(amount=NUMBER, source_account=TEXT, target_account=TEXT),
    "Remind Priya Nair about the dentist appointment tomorrow.": record(person=TEXT, subject=TEXT, priority=one_of("low", "high")),
    "The patient takes 500 mg of amoxicillin 3 times a day.": record(drug=TEXT, dose_mg=COUNT, times_per_day=COUNT),
    "Find used bicycles under 300 dollars near Austin, Texas.": record(item=TEXT, max_price=COUNT, place=TEXT),
    "Mount Kenya is 5199 metres high and was first climbed in 1899.": record(mountain=TEXT, height=COUNT, first_ascent=COUNT),
    "Open a ticket in the project WEBAPP: the login button does nothing.": record(project=TEXT, summary=TEXT, kind=one_of("bug", "feature")),
    "Ursula Le Guin published The Dispossessed in 1974.": record(author=TEXT, title=TEXT, year=COUNT),
    "Turn the kitchen lights down to 30 percent.": record(room=TEXT, brightness=COUNT, on=FLAG),
    "Rent a van in Lyon for 4 days, with insurance.": record(vehicle=TEXT, pickup=TEXT, days=COUNT, insured=FLAG),
    "Plot temperature against pressure from data/run7.csv.": record(path=TEXT, columns=several(TEXT)),
    "Dr. Okafor teaches organic chemistry to 120 students in room B14.": record(teacher=TEXT, course=TEXT, students=COUNT, room=TEXT),
    "Sell 75 shares of NVDA if the price falls below 410.": record(action=one_of("buy", "sell"), symbol=TEXT, shares=COUNT, limit=NUMBER),
    "We hired Sofia Marquez as a data engineer, starting 2026-02-09.": record(employee=TEXT, role=TEXT, start={"type": "string", "format": "date"}),
    "The soup was cold and the waiter rude.": record(reasoning=TEXT, sentiment=one_of("positive", "negative")),
}  # fmt: skip

OPEN_ENDED = [
    ("Describe Paris in JSON.", record(name=TEXT, country=TEXT)),
    ("List three fruits with their colours as JSON.", several(record(fruit=TEXT, colour=TEXT))),
    ("Write a JSON object that describes a book.", Grammar.builtin("json")),
    ("Convert to JSON.\nhost: db.example.org\nport: 5432\nuser: admin", Grammar.builtin("json")),
    ("Describe the film Alien in JSON.", record(title=TEXT, genres=several(TEXT), rating=NUMBER)),
    ("Tell a story about a fox.", Grammar.from_regex(r"[^\n]+")),
    ("Explain how rain forms.", Grammar.from_regex(r"[A-Za-z ,.]+")),
    ("Fix the spelling: The quick brown fox jumsp over the lazy dog.", record(corrected=TEXT)),
    ("The Nile flows north into the Mediterranean Sea. Where does it end?", record(quote=TEXT)),
]

# An instruction, a grammar, two worked examples, and questions.
REWRITES = [
    (
        "Write SQL.",
        Grammar.builtin("sql"),
        ["all cities", "SELECT * FROM cities;", "name of users with age above 30", "SELECT name FROM users WHERE age > 30;"],
        ["price of products with stock above 250", "all invoices", "title of books with year below 1950", "email of staff with salary above 4200"],
    ),
    (
        "Write each setting as a shell export.",
        Grammar.from_regex(r"(export [a-z_]+=('[^'\n]*'|[0-9]+)\n)+done"),
        ["port: 80\nuser: root", "export port=80\nexport user='root'\ndone", "title: my site\nworkers: 4\nmode: fast", "export title='my site'\nexport workers=4\nexport mode='fast'\ndone"],
        ["retries: 12\nregion: north west\nlevel: debug", "owner: jane doe\nlimit: 2048", "theme: dark blue\nsize: 14\nfont: courier\nmargin: 36", "cache_dir: scratch\ntimeout: 900\nshell: zsh"],
    ),
    (
        "Write the list as XML.",
        Grammar.from_regex(r"<list>\n( *<item n=\"[0-9]+\">[A-Za-z ]+</item>\n)+</list>"),
        ["3 Apples, 12 Green Pears", '<list>\n  <item n="3">Apples</item>\n  <item n="12">Green Pears</item>\n</list>', "40 Nails", '<list>\n  <item n="40">Nails</item>\n</list>'],
        ["7 Spoons, 150 Paper Cups, 2 Trays", "16 Candles, 5 Wool Blankets", "88 Keys, 9 Locks, 31 Brass Hinges"],
    ),
    (
        "Write the sum in symbols.",
        Grammar.builtin("arithmetic"),
        ["3 plus 4", "3+4", "18 times 2 minus 7", "18*2-7"],
        ["1250 minus 375 times 12", "64 plus 1024 plus 9"],
    ),
]  # fmt: skip


def chat(system, *turns):
    roles = ["system", *["user", "assistant"] * len(turns)]
    return [{"role": r, "content": text} for r, text in zip(roles, [system, *turns], strict=False)]


def sessions():
    """Lists of prompts with their grammars. Each list starts without habits."""
    facts = [*FACTS.items()]
    for start in (0, 1):
        yield [(chat("Extract the facts as JSON.", text), s) for text, s in facts[start::2]]
        yield [
            (chat(f"Answer in JSON with the fields {', '.join(s['properties'])}.", text), s)
            for text, s in facts[start::2]
        ]
    yield OPEN_ENDED
    for system, grammar, shown, questions in REWRITES:
        yield [(chat(system, *shown, question), grammar) for question in questions]
