"""Fill a Pydantic model whose sets of non-ASCII labels cannot repeat a value."""

import argparse
from enum import Enum

from pydantic import BaseModel, Field

import cfgdecode


class Flavour(Enum):
    NUMBING = "麻"
    HOT = "辣"
    SOUR = "酸"
    SWEET = "甜"
    SALTY = "咸"


class Ingredient(Enum):
    TOFU = "豆腐"
    BEEF = "牛肉"
    CHICKEN = "鸡肉"
    PEANUT = "花生"
    PEPPERCORN = "花椒"


class Dish(BaseModel):
    name: str = Field(max_length=24)
    flavours: set[Flavour] = Field(min_length=1)
    ingredients: set[Ingredient] = Field(min_length=1, max_length=3)
    minutes: int = Field(ge=5, le=120, multiple_of=5)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    recipe = "Mapo tofu (麻婆豆腐) is 麻 and 辣. It takes 豆腐, 牛肉 and 花椒, and 20 minutes."
    parser.add_argument("recipe", nargs="?", default=recipe)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    request = f"Describe this dish as JSON, with {', '.join(Dish.model_fields)}.\n{options.recipe}"
    messages = [{"role": "user", "content": request}]
    output = cfgdecode.generate(options.model, messages, Dish, on_limit="close")
    print(output.text)
    print(repr(output.value))


if __name__ == "__main__":
    main()
